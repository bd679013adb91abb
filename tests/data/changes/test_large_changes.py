"""Changes to whole columns and whole tables, under the default limits."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal

from jupyter_mcp.data.changes.wording import in_words
from jupyter_mcp.data.own_sql import OwnSql
from support.data import LIBRARIES, Notebook, needs_pandas_3, refused

ROWS = 150_000  # more than one of DuckDB's row groups
NUMBERS = np.arange(ROWS)


@pytest.fixture(params=LIBRARIES)
def book(request):
    columns = {"id": NUMBERS, "pair": NUMBERS // 2, "delay": NUMBERS % 3, "code": NUMBERS % 7}
    return Notebook(t=LIBRARIES[request.param](columns))


def test_whole_columns_can_be_filled_added_and_converted(book):
    before = book.names["t"]
    receipt = book.change("""
        UPDATE t SET delay = greatest(delay, 1);
        ALTER TABLE t ADD COLUMN half DOUBLE;
        UPDATE t SET half = delay / 2;
        ALTER TABLE t ALTER code TYPE VARCHAR USING 'c' || code
    """)
    [report] = receipt["tables"]
    assert report["columns_updated"] == [
        {"name": "delay", "type": "BIGINT", "values_changed": ROWS // 3}
    ]
    after = book.names["t"]
    assert book.query("FROM t").names == ["id", "pair", "delay", "code", "half"]
    assert np.array_equal(after["pair"], NUMBERS // 2)
    assert np.array_equal(after["half"], np.maximum(NUMBERS % 3, 1) / 2)
    assert book.rows("SELECT count(*) FROM t WHERE code = 'c' || id % 7") == [[ROWS]]
    book.undo(receipt)
    assert book.names["t"].equals(before)


def test_scattered_deletes_updates_and_inserts_keep_each_row_together(book):
    receipt = book.change("""
        DELETE FROM t WHERE rowid NOT IN (SELECT min(rowid) FROM t GROUP BY pair);
        INSERT INTO t VALUES (-1, -1, -1, -1);
        UPDATE t SET code = -id WHERE delay = 0
    """)
    kept = NUMBERS[::2]
    assert np.array_equal(book.names["t"]["id"], [*kept, -1])
    assert np.array_equal(book.names["t"]["code"], [*np.where(kept % 3, kept % 7, -kept), -1])
    [report] = receipt["tables"]
    assert (report["rows_removed"], report["rows_updated"]) == (ROWS // 2, ROWS // 6 - 1)


def test_a_table_can_be_replaced_by_a_query_of_itself(book):
    before = book.names["t"]
    book.names["other"] = pd.DataFrame({"x": [1]})
    book.data.variables.share("other")
    receipt = book.change("""
        FROM other;
        CREATE OR REPLACE TABLE T AS SELECT DISTINCT pair, pair / 2 AS half FROM t ORDER BY pair
    """)
    assert type(book.names["t"]) is type(before)
    assert np.array_equal(book.names["t"]["half"], np.arange(ROWS // 2) / 2)
    [report] = receipt["tables"]
    assert in_words(report).startswith(
        "t: replaced; 75,000 rows added; 150,000 rows removed; columns added: half; "
        "columns removed: id, delay, code."
    )
    book.undo(receipt)
    assert book.names["t"].equals(before)


def test_a_replacement_sees_the_earlier_statements_of_its_plan(tmp_path):
    book = Notebook().open(tmp_path / "w.duckdb")
    book.load("x\n1\n2")
    book.change("""
        UPDATE t SET x = x * 10;
        CREATE OR REPLACE TABLE t AS SELECT x + 1 AS x FROM t;
        CREATE OR REPLACE TABLE t AS FROM t WHERE x > 11;
        INSERT INTO t VALUES (5)
    """)
    assert book.rows("FROM t") == [[21], [5]]
    book.data.remove("workspace")


def wide_frame():
    numbers = [*range(16), 30, 31, 40, 50, 60, 70, 80, 90, 99]
    return pd.DataFrame({f"c{n}": [n, n + 100, n + 200] for n in numbers})


@pytest.mark.parametrize(
    ("sql", "verb"),
    [
        ("UPDATE t SET c50 = 0 WHERE c90 > 100", "updated"),
        ("UPDATE t SET c50 = 0 WHERE c90 IN (SELECT max(c90) FROM t)", "updated"),
        ("DELETE FROM t WHERE c50 + c90 > 200", "removed"),
        ("INSERT INTO t (c50, c90) VALUES (1, 2)", "added"),
    ],
)
def test_the_samples_of_a_wide_table_show_the_columns_that_the_sql_names(sql, verb):
    row = Notebook(t=wide_frame()).preview(sql)["tables"][0]["samples"][verb][0]
    assert {"c0", "c50", "c90"} <= row.get("after", row).keys()


@pytest.mark.parametrize(
    "sql",
    [
        "ALTER TABLE t DROP c40; ALTER TABLE t RENAME c60 TO c40; ALTER TABLE t ADD c60 INT",
        "UPDATE t SET c70 = length(t::VARCHAR)",
        "UPDATE t AS s SET c70 = length(s.to_json())",
        "DELETE FROM t WHERE c1 IN (SELECT c1 FROM t WHERE COLUMNS(*) < 100)",
        "DELETE FROM t WHERE c80 = 80; SELECT sum(c99) FROM t",
        "ALTER TABLE t ALTER c30 TYPE DOUBLE USING c31 / 2; FROM t",
    ],
)
def test_a_plan_does_the_same_whether_or_not_all_columns_are_loaded(sql):
    some, whole = Notebook(t=wide_frame()), Notebook(t=wide_frame())
    plan = some.preview(sql)
    whole_plan = whole.preview(f"{sql}; FROM t")
    assert plan.get("results", []) == whole_plan["results"][:-1]
    assert some.apply(plan)["tables"] == whole.apply(whole_plan)["tables"]
    assert_frame_equal(some.names["t"], whole.names["t"])


def test_a_typo_is_answered_with_a_column_that_the_sql_does_not_name():
    with refused("SQL_ERROR", '"quantity"'):
        Notebook(t=wide_frame().assign(quantity=1)).preview("UPDATE t SET c1 = quantty")


def test_a_receipt_does_not_repeat_the_preview():
    receipt = Notebook(t=wide_frame()).change("UPDATE t SET c1 = 0; SELECT 1")
    assert receipt.keys() == {"change_id", "time", "plan_id", "database", "tables"}
    assert "samples" not in receipt["tables"][0]


def test_a_row_counts_once_towards_the_limit_however_often_it_is_updated():
    book = Notebook({"max_changed_rows": 2}, t=pl.DataFrame({"x": [1, 2, 3], "tags": [[0]] * 3}))
    twice = "UPDATE t SET tags = [1] WHERE x < 3; UPDATE t SET tags = [2] WHERE x "
    assert book.preview(twice + "< 3")["tables"][0]["rows_updated"] == 2
    with refused("LIMIT_EXCEEDED", "--max-changed-rows"):
        book.preview(twice + "= 3")


def test_rows_are_followed_through_an_update_of_a_key():
    book = Notebook(t=pd.DataFrame({"x": [1, 2, 3]}))
    book.change("ALTER TABLE t ADD PRIMARY KEY (x); UPDATE t SET x = 9 WHERE x = 1")
    assert book.rows("FROM t") == [[9], [2], [3]]


def test_arrow_string_views_can_be_patched():
    book = Notebook(t=pa.table({"s": pa.array(list("abcde"), pa.string_view())}))
    book.change("DELETE FROM t WHERE s = 'b'; UPDATE t SET s = 'x' WHERE s = 'd'")
    assert book.names["t"].equals(pa.table({"s": pa.array(list("acxe"), pa.string_view())}))


def test_a_change_is_bounded_by_memory():
    book = Notebook({"max_memory_mb": 20}, t=pd.DataFrame({"x": [1]}))
    with refused("OUT_OF_MEMORY"):
        book.preview("CREATE OR REPLACE TABLE t AS SELECT random() AS x FROM range(100000000)")
    assert book.rows("FROM t") == [[1]]


@needs_pandas_3
@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_an_edit_of_the_new_frame_reaches_neither_the_old_frame_nor_the_recovery_point(library):
    old = LIBRARIES[library]({"kept": np.array([1, 2]), "x": np.array([1, 2])})
    book = Notebook(t=old)
    receipt = book.change("UPDATE t SET x = 0")
    new = book.names["t"]
    assert np.shares_memory(new["kept"].to_numpy(), old["kept"].to_numpy())
    (new.loc if library == "pandas" else new)[0, "kept"] = 7
    assert list(old["kept"]) == [1, 2]
    with refused("STALE_PLAN"):
        book.undo(receipt)


@pytest.mark.parametrize(
    "sql",
    [
        "CREATE TABLE u AS FROM t QUALIFY row_number() OVER (PARTITION BY id % 1000) = 1",
        "CREATE TABLE u AS SELECT id % 9973 AS k, sum(id / 7) AS total FROM t GROUP BY k",
        "CREATE TABLE u (k INT); INSERT INTO u SELECT DISTINCT id % 9973 FROM t",
    ],
)
def test_sql_that_leaves_ties_and_order_open_still_repeats(sql):
    source = pl.DataFrame({"id": np.arange(4 * ROWS)})
    books = [Notebook(t=source) for _ in range(4)]
    for book in books:
        book.change(sql)
    assert all(book.names["u"].equals(books[0].names["u"]) for book in books)


def test_queries_get_their_threads_back_after_a_change_that_fails():
    book = Notebook(t=pd.DataFrame({"x": ["a"]}))

    def threads(session):
        return session.cursor.sql("SELECT current_setting('threads')").fetchall()

    with refused("SQL_ERROR"):
        book.preview("CREATE TABLE u AS SELECT x::INT FROM t")
    assert (
        book.data.engine.run(threads) == duckdb.sql("SELECT current_setting('threads')").fetchall()
    )


@pytest.mark.parametrize("constraint", ["primary key", "UNIQUE", "NOT NULL", "CHECK (x > 0)"])
def test_a_preview_says_that_constraints_are_not_kept(constraint):
    [report] = Notebook().preview(f"CREATE TABLE u (x INT {constraint})")["tables"]
    assert "not kept" in report["notes"][0]


@pytest.mark.parametrize("library", LIBRARIES)
def test_the_users_own_sql_can_replace_a_table(library):
    book = Notebook(t=LIBRARIES[library]({"x": [2, 1, 2]}))
    own = OwnSql(book.data.variables)
    own.prepare()
    own.change("CREATE OR REPLACE TABLE t AS SELECT DISTINCT x FROM t ORDER BY x", None)
    assert book.rows("FROM t") == [[1], [2]]
