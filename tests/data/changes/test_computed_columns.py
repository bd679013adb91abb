"""Plans that only write columns give what they would give if the whole table were loaded."""

import random
from itertools import cycle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from pandas.testing import assert_frame_equal

from jupyter_mcp import ToolError
from jupyter_mcp.data.changes.wording import in_words
from support.data import LIBRARIES, Notebook, needs_pandas_3, refused

COLUMNS = {
    "id": list(range(9)),
    "x": [2.0, 1.5, None] * 3,
    "s": ["7", "b", None] * 3,
    "tags": [[1], [], None] * 3,
}
STATEMENTS = [
    "UPDATE t SET x = -x",
    "UPDATE t SET x = id, id = id + 1",
    "UPDATE t AS u SET x = u.id / 2, s = NULL WHERE u.id > 6 -- the last rows\n",
    "UPDATE t SET id = s WHERE s <> 'b' AND s::INT > 0",
    "UPDATE t SET id = x",
    "UPDATE t SET s = s || id WHERE id IN (0, 2, 3, 4, 6, 7, 8)",
    "UPDATE t SET tags = list_append(tags, id) WHERE x IS DISTINCT FROM 1.5",
    "UPDATE t SET s = (SELECT id * 2)",
    "UPDATE t SET x = 5; UPDATE t SET x = 1.5 WHERE id < 7",
    "ALTER TABLE t ADD IF NOT EXISTS y DOUBLE; UPDATE t SET y = coalesce(y, id) * 2 WHERE id > 1",
    "ALTER TABLE t ADD IF NOT EXISTS day DATE",
    "ALTER TABLE t DROP x; ALTER TABLE t ADD x FLOAT",
    "ALTER TABLE t RENAME x TO was; ALTER TABLE t RENAME id TO x; ALTER TABLE t RENAME was TO id",
    "ALTER TABLE t ALTER x TYPE INTEGER",
    "ALTER TABLE t ALTER id TYPE DOUBLE USING id + length(s)",
    "SELECT sum(id), max(s) FROM t",
    "FROM t",
]


def result_of(book, sql):
    try:
        plan = book.preview(sql)
    except ToolError as error:
        return error.code
    book.apply(plan)
    return plan["tables"], plan.get("results"), repr(book.names["t"]), book.rows("FROM t")


def test_random_plans_give_the_report_and_the_frame_of_a_loaded_table():
    chance = random.Random(0)
    for statement, library in zip(STATEMENTS, cycle(LIBRARIES.values())):
        frame = library(COLUMNS)
        sql = ";".join([chance.choice(STATEMENTS[:4]), statement, chance.choice(STATEMENTS)])
        loaded = result_of(Notebook(t=frame), f"DELETE FROM t WHERE false; {sql}")
        assert result_of(Notebook(t=frame), sql) == loaded, sql


@pytest.mark.parametrize("library", LIBRARIES)
def test_computed_values_stay_in_their_rows_and_are_computed_once(library):
    ids = np.arange(400_000)  # enough for several threads
    book = Notebook(t=LIBRARIES[library]({"id": ids, "x": -ids}))
    plan = book.preview("""
        UPDATE t SET x = id WHERE id % 20 IN (1, 2, 3, 5, 7, 11, 13) AND id > 300000;
        CREATE OR REPLACE TABLE t AS SELECT *, random() AS r, x + id AS y FROM t
    """)
    book.apply(plan)
    matched = np.isin(ids % 20, (1, 2, 3, 5, 7, 11, 13)) & (ids > 300_000)
    assert np.array_equal(book.names["t"]["y"], np.where(matched, 2 * ids, 0))
    [report] = plan["tables"]
    assert report["rows_updated"] == matched.sum()
    after = report["samples"]["updated"][0]["after"]
    assert book.rows("FROM t WHERE id = 300001") == [list(after.values())]


def test_a_random_value_and_a_random_condition_are_drawn_once_for_each_row():
    book = Notebook(t=pd.DataFrame({"x": np.zeros(5000), "y": 0, "z": 0}))
    plan = book.preview("""
        UPDATE t SET x = round(random()), y = 1, z = 1 WHERE random() < 0.5;
        SELECT sum(x), sum(y) FROM t
    """)
    book.apply(plan)
    frame = book.names["t"]
    assert frame.y.equals(frame.z)
    assert (frame.x <= frame.y).all()
    counts = [column["values_changed"] for column in plan["tables"][0]["columns_updated"]]
    assert counts == frame.sum().tolist()
    assert counts[:2] == plan["results"][0]["rows"][0]


def test_columns_keep_their_values_when_an_update_turns_the_index_into_row_numbers():
    frame = pd.DataFrame({"a": [1, 2], "b": [30, 40], "c": [5, 6]}, index=[5, 6])
    book = Notebook(t=frame)
    book.change('UPDATE t SET "index" = "index" - 5')
    assert_frame_equal(book.names["t"], frame.set_axis([0, 1]))


@needs_pandas_3
@pytest.mark.parametrize("library", LIBRARIES)
def test_a_derived_column_costs_one_copy_of_the_other_columns(library):
    book = Notebook(t=LIBRARIES[library]({"x": np.arange(60_000)}))
    old = book.names["t"]
    book.change("ALTER TABLE t ADD y BIGINT; UPDATE t SET y = 2 * x")
    plan = book.data.variables.record.changes[0].plan
    tables = old, book.names["t"], plan.before["t"].value, plan.after["t"].value
    assert len({table["x"].to_numpy().ctypes.data for table in tables}) == 2


def test_a_table_that_is_larger_than_the_memory_limit_can_get_a_column_and_a_new_value():
    frame = pd.DataFrame({"id": range(100_000), "text": "x" * 400})
    book = Notebook({"max_memory_mb": 20}, t=frame)
    book.change("UPDATE t SET text = 'y' WHERE id = 7")
    book.change("ALTER TABLE t ADD n INTEGER; UPDATE t SET n = length(text)")
    assert book.names["t"].n.value_counts().to_dict() == {400: 99_999, 1: 1}


def test_a_replacement_that_only_adds_columns_keeps_the_index_and_the_dtypes():
    frame = pd.DataFrame(
        {"n": pd.array([1, None], "Int8"), "model": [object(), object()]},
        pd.Index(["a", "b"], name="key"),
    )
    book = Notebook(t=frame)
    receipt = book.change(
        'CREATE OR REPLACE TABLE T AS SELECT *, t.n / 2 AS half, half * 4 AS "a, b" FROM t'
    )
    assert in_words(receipt["tables"][0]) == "t: columns added: half, a, b."
    expected = frame.assign(**{"half": [0.5, None], "a, b": [2.0, None]})
    assert_frame_equal(book.names["t"], expected)
    book.undo(receipt)
    assert_frame_equal(book.names["t"], frame)


@pytest.mark.parametrize(
    ("added", "names", "rows"),
    [
        ("unnest([5, 6]) AS y", ["x", "y"], [[1, 5], [1, 6]]),
        ("count(*) OVER () AS y", ["x", "y"], [[1, 1]]),
        ("2 AS X", ["x", "X_1"], [[1, 2]]),
        ("t::VARCHAR AS y", ["x", "y"], [[1, "{'x': 1}"]]),
        ("NULL AS y", ["x", "y"], [[1, None]]),
        ("x + 1 AS y", ["x", "y"], [[1, 2]]),
    ],
)
def test_a_replacement_gives_the_rows_of_its_query_whatever_it_adds(added, names, rows):
    for table in (pd.DataFrame({"x": [1]}), pl.Series("x", [1])):
        book = Notebook(t=table)
        book.change(f"CREATE OR REPLACE TABLE t AS SELECT *, {added} FROM t")
        assert (book.query("FROM t").names, book.rows("FROM t")) == (names, rows)


@pytest.mark.parametrize(
    "edit", ["t['other'].array[0] = 9", "t['masked'].values[0] = 9", "borrowed[0] = 9"]
)
def test_a_write_that_bypasses_copy_on_write_is_noticed_in_a_column_that_sql_leaves_alone(edit):
    borrowed = np.array([1])
    columns = {"x": [1], "other": [1], "masked": pd.array([1]), "borrowed": borrowed}
    book = Notebook(t=pd.DataFrame(columns, copy=False))
    plan = book.preview("CREATE OR REPLACE TABLE t AS SELECT *, x + 1 AS y FROM t")
    exec(edit, {"borrowed": borrowed}, book.names)
    with refused("STALE_PLAN"):
        book.apply(plan)


@needs_pandas_3
def test_a_series_of_changes_copies_an_unchanged_column_once_and_each_undo_is_exact():
    ids = np.arange(60_000)
    frame = pd.DataFrame({"x": ids, "same": ids * 2, "edited": 0.0}, pd.Index(ids, name="key"))
    book = Notebook(t=frame)
    book.change("ALTER TABLE t DROP x")
    book.names["t"]["edited"].array[5] = -0.0
    expected = book.names["t"].copy()
    receipt = book.change("UPDATE t SET same = 0, edited = 1")
    first, second = (change.plan.before["t"].value for change in book.data.variables.record.changes)
    assert np.shares_memory(first["same"], second["same"])
    book.undo(receipt)
    assert_frame_equal(book.names["t"], expected)
    assert np.signbit(book.names["t"]["edited"]).sum() == 1
    assert not np.shares_memory(book.names["t"]["same"], second["same"])
