"""What can be undone, and what the history and the question say about it."""

import random

import pandas as pd
import pytest

from jupyter_mcp import ToolError
from jupyter_mcp.data.changes.reports import inverse
from jupyter_mcp.data.changes.wording import with_samples
from jupyter_mcp.data.sql.rows import json_length
from support.data import Notebook, refused


def shop():
    return Notebook(orders=pd.DataFrame({"id": [1], "n": [5]}), stock=pd.DataFrame({"n": [1]}))


def undoable(book):
    return [entry["undoable"] for entry in book.data.history()]


def test_an_edit_to_one_table_leaves_the_change_to_another_undoable():
    book = shop()
    orders, stock = book.change("UPDATE orders SET n = 6"), book.change("UPDATE stock SET n = 2")
    book.names["stock"].loc[0, "n"] = 9
    assert undoable(book) == [False, True]
    with refused("STALE_PLAN", "discard"):
        book.undo(stock)
    book.undo(orders)
    assert book.rows("SELECT orders.n, stock.n FROM orders, stock") == [[5, 9]]


def test_a_diff_counts_the_later_undo_of_an_earlier_change():
    book = shop()
    orders, stock = book.change("DELETE FROM orders"), book.change("DELETE FROM stock")
    book.undo(orders)
    tables = book.workspace.diff(stock["change_id"])["tables"]
    assert [(t["table"], t["rows_added"]) for t in tables] == [("orders", 1), ("stock", 0)]


def test_a_table_with_a_column_that_sql_cannot_read_is_compared_and_restored():
    book = Notebook(t=pd.DataFrame({"n": [1, 2], "model": [object(), object()]}))
    receipt = book.change("DELETE FROM t WHERE n = 1")
    assert book.workspace.diff(receipt["change_id"])["tables"][0]["rows_removed"] == 1
    dropped = book.change("ALTER TABLE t DROP model")
    assert undoable(book) == [True, True]
    book.undo(dropped)
    book.undo(receipt)
    assert book.names["t"].shape == (2, 2)


@pytest.mark.parametrize("seed", range(12))
def test_exactly_the_changes_that_the_history_calls_undoable_can_be_undone(seed):
    chance, book = random.Random(seed), shop()
    for step in range(6):
        tables = chance.sample(["orders", "stock"], chance.choice([1, 1, 2]))
        if chance.random() < 0.25:
            book.names[tables[0]].loc[0, "n"] = 100 + step
        else:
            book.change(";".join(f"UPDATE {table} SET n = {10 + step}" for table in tables))
    for entry in book.data.history():
        if "undo_first" in entry:
            with refused("STALE_PLAN", entry["undo_first"]):
                book.undo(entry)
    for entry in book.data.history():
        try:
            book.undo(entry)
        except ToolError:
            assert not entry["undoable"]
        else:
            assert entry["undoable"]


@pytest.mark.parametrize(
    ("sql", "change", "undo"),
    [
        ("DELETE FROM orders", "1 row removed.\n  removed  id: 1", "1 row added.\n  added  id: 1"),
        ("INSERT INTO orders VALUES (2, 7)", "added  id: 2, n: 7", "removed  id: 2, n: 7"),
        ("DROP TABLE orders", "dropped; 1 row removed", "created; 1 row added"),
        ("CREATE TABLE t AS FROM stock", "columns added: n", "columns removed: n"),
        ("ALTER TABLE orders DROP n", "id: 1, n: 5 → (no column)", "id: 1, n: (no column) → 5"),
        ("ALTER TABLE orders RENAME n TO m", "renamed: n → m", "renamed: m → n"),
        ("ALTER TABLE orders RENAME TO o", "o: renamed from orders", "orders: renamed from o"),
        ("ALTER TABLE orders ALTER n TYPE TEXT", "n (BIGINT → VARCHAR)", 'n: "5" → 5'),
        ("UPDATE orders SET n = NULL", "n: 5 → null", "n: null → 5"),
    ],
)
def test_a_change_and_its_undo_are_each_told_by_what_they_will_do(sql, change, undo):
    [report] = shop().preview(sql)["tables"]
    assert change in with_samples(report)
    assert undo in with_samples(inverse(report))


def test_a_value_or_a_name_cannot_add_a_line_to_the_question():
    sql = "ALTER TABLE stock ADD \"a\nb\" TEXT DEFAULT 'c\n\u202ed'"
    text = with_samples(shop().preview(sql)["tables"][0])
    assert len(text.splitlines()) == 2
    assert "\u202e" not in text


def test_a_long_report_gives_up_sample_rows_and_says_so():
    book = Notebook(t=pd.DataFrame({f"c{n}": ["語" * 200] * 5 for n in range(12)}))
    report = book.workspace.preview("DELETE FROM t", 20_000)
    assert json_length(report) <= 20_000
    assert "one row of each sample" in report["notice"]
    assert (
        len(book.workspace.plan(report["plan_id"]).report["tables"][0]["samples"]["removed"]) == 5
    )
