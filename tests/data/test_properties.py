"""Random changes to frames of awkward types, checked against the same change made in Python."""

import datetime as dt
import random
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from polars.testing import assert_frame_equal as assert_polars_equal

from jupyter_mcp import ToolError
from jupyter_mcp.data.frames import pandas_frames
from support.data import Notebook, refused

NAN, NANOS = float("nan"), [1_600_000_000_123_456_789, None, 1]

# Three values of each type. A frame's rows draw from them.
PANDAS = {
    "int8": np.int8([1, -2, 3]),
    "uint64": np.uint64([2**64 - 1, 0, 1]),
    "float32": np.float32([0.1, NAN, -0.0]),
    "bool": np.array([True, False, True]),
    "Int64": pd.array([2**62 + 1, None, 0]),
    "boolean": pd.array([True, None, False]),
    "str": pd.array(["é'\"", None, ""], dtype="str"),
    "string": pd.array(["a", None, "007"], dtype="string[python]"),
    "objects": np.array(["a", None, NAN], dtype=object),
    "mixed": np.array([1, "x", 2.5], dtype=object),
    "decimal": np.array([Decimal("0.10"), None, Decimal(7)]),
    "date": np.array([dt.date(2020, 1, 1), None, dt.date(1, 1, 1)]),
    "list": pd.Series([[1], None, []]).to_numpy(),
    "category": pd.Categorical(["b", None, "a"], ["b", "unused", "a"], ordered=True),
    "codes": pd.Categorical([10, None, 20]),
    "naive": pd.array(NANOS, "Int64").astype("datetime64[ns]"),
    "zoned": pd.DatetimeIndex([pd.Timestamp(n) for n in NANOS], tz="Asia/Kolkata").array,
    "span": pd.to_timedelta([1, None, 10**15]).array,
    "period": pd.PeriodIndex(["2020-01", None, "2021-02"], freq="M").array,
    "sparse": pd.arrays.SparseArray([0, 0, 5]),
    "arrow": pd.array([1, None, 3], dtype="int16[pyarrow]"),
}
POLARS = {
    "int8": pl.Series([1, None, 3], dtype=pl.Int8),
    "float": pl.Series([NAN, None, -0.0]),
    "text": pl.Series(["é'\"", None, ""]),
    "enum": pl.Series(["b", None, "a"], dtype=pl.Enum(["b", "unused", "a"])),
    "category": pl.Series(["b", None, "a"], dtype=pl.Categorical),
    "zoned": pl.Series(NANOS).cast(pl.Datetime("ns", "Asia/Kolkata")),
    "span": pl.Series(NANOS).cast(pl.Duration("ns")),
    "decimal": pl.Series([Decimal("0.10"), None, Decimal(7)]),
    "list": pl.Series([[1.5, NAN], None, []]),
    "struct": pl.Series([{"a": 1}, None, {"a": None}]),
    "nothing": pl.Series([None] * 3),
}
ARROW = {name: series.to_arrow() for name, series in POLARS.items()}
INDEXES = [
    pd.RangeIndex,
    lambda size: pd.Index([f"r{row % 2}" for row in range(size)], name="key", dtype="str"),
    lambda size: pd.date_range("2020-01-01", periods=size, tz="Europe/Paris", name="key"),
    lambda size: pd.MultiIndex.from_arrays([[7] * size, range(size)], names=["key", "part"]),
]


@st.composite
def changes(draw, types):
    """The picks for each row, the types, and the rows to update and delete."""
    picks = draw(st.lists(st.integers(0, 2), min_size=1, max_size=6))
    names = draw(st.lists(st.sampled_from(sorted(types)), min_size=1, max_size=4, unique=True))
    rows = st.sets(st.integers(0, len(picks) - 1))
    return picks, names, draw(rows), draw(rows)


def sql_for(names, updated, deleted):
    """Each column is set to itself, which must not cost it even the digits that SQL cannot see."""
    itself = ", ".join(f'"{name}" = "{name}"' for name in names)
    update = f"UPDATE t SET n = n + 100, {itself} WHERE list_contains({sorted(updated)}::INT[], id)"
    delete = f"DELETE FROM t WHERE list_contains({sorted(deleted)}::INT[], id)"
    return f"{update}; {delete}" if deleted else update  # which, alone, loads no rows


def check(build, assert_same, picks, names, updated, deleted):
    everything = list(range(len(picks)))
    kept = [row for row in everything if row not in deleted]
    original = build(everything, everything)
    book = Notebook(t=original)

    plan = book.preview(sql_for(names, updated, deleted))
    assert book.names["t"] is original
    [report] = plan["tables"]
    counts = report["rows"], report["rows_removed"], report["rows_updated"]
    assert counts == (len(kept), len(deleted), len(updated - deleted))

    receipt = book.apply(plan)
    assert_same(book.names["t"], build(kept, [row + 100 * (row in updated) for row in everything]))
    assert_same(original, build(everything, everything))
    for pair in report.get("samples", {}).get("updated", ()):
        assert book.rows(f"SELECT n FROM t WHERE id = {pair['after']['id']}") == [
            [pair["after"]["n"]]
        ]

    book.undo(receipt)
    assert_same(book.names["t"], original)


def assert_same_pandas(first, second):
    assert_frame_equal(first, second, check_exact=True, check_freq=False)
    for name in first:  # which tells None from NaN, and the two zeros
        assert list(map(repr, first[name])) == list(map(repr, second[name]))


def assert_same_arrow(first, second):
    assert first.schema.equals(second.schema)
    assert repr(first.to_pylist()) == repr(second.to_pylist())


@settings(max_examples=50)
@given(changes(PANDAS), st.sampled_from(INDEXES))
def test_a_pandas_frame_changes_only_as_previewed_and_undo_restores_it(change, index):
    picks, names, *_ = change

    def build(rows, n):
        columns = {
            name: pd.Series(PANDAS[name].take(picks), dtype=PANDAS[name].dtype) for name in names
        }
        frame = pd.DataFrame({"id": range(len(picks)), "n": n} | columns)
        return frame.set_axis(index(len(picks))).iloc[rows]

    check(build, assert_same_pandas, *change)


@settings(max_examples=25)
@given(changes(POLARS))
def test_a_polars_frame_changes_only_as_previewed_and_undo_restores_it(change):
    picks, names, *_ = change

    def build(rows, n):
        columns = {name: POLARS[name].gather(picks) for name in names}
        frame = pl.DataFrame({"id": range(len(picks)), "n": n} | columns)
        return frame.filter(pl.col("id").is_in(rows))

    check(build, assert_polars_equal, *change)


@settings(max_examples=25)
@given(changes(ARROW))
def test_an_arrow_table_changes_only_as_previewed_and_undo_restores_it(change):
    picks, names, *_ = change

    def build(rows, n):
        columns = {name: ARROW[name].take(picks) for name in names}
        table = pa.table({"id": range(len(picks)), "n": n} | columns)
        return table.take(pa.array(rows, pa.int64()))

    check(build, assert_same_arrow, *change)


def test_every_type_takes_new_rows_and_values_and_stays_itself():
    frames = [
        pd.DataFrame(
            {name: pd.Series(values, dtype=values.dtype) for name, values in PANDAS.items()}
        ),
        pl.DataFrame(POLARS),
        pa.table(ARROW),
    ]
    for frame in frames:
        book = Notebook(t=frame)
        names, rows = book.query("FROM t").names, book.rows("FROM t")
        copied = ", ".join(f'"{name}" = first."{name}"' for name in names)
        receipt = book.change(f"""
            INSERT INTO t FROM t;
            UPDATE t SET {copied} FROM (FROM t LIMIT 1) AS first WHERE t.rowid = 1
        """)
        assert "notes" not in receipt["tables"][0]
        assert book.rows("FROM t") == [rows[0], rows[0], rows[2], *rows]
        changed = book.names["t"]
        if isinstance(frame, pd.DataFrame):
            assert list(changed.dtypes) == list(frame.dtypes)
        else:
            assert changed.schema == frame.schema


def table_of(library, kind, chance):
    """A table with two columns of one kind, which have the same name if the library allows it."""
    ids = np.arange(7)
    picks = [np.array(chance.choices(range(3), k=7)) for _ in range(2)]
    if library == "polars":
        first, second = map(POLARS[kind].gather, picks)
        return pl.DataFrame({"id": ids, "a": first, "a_2": second})
    if library == "pyarrow":
        return pa.table([ids, *map(ARROW[kind].take, picks)], names=["id", "a", "a"])
    columns = (pd.Series(PANDAS[kind].take(each), dtype=PANDAS[kind].dtype) for each in picks)
    frame = pd.concat([pd.Series(ids), *columns], axis=1, keys=["id", "a", "a"])
    return frame.set_axis(chance.choice(INDEXES)(7))


def exact_text(table):
    """Text that differs for two tables unless their labels, types and values are identical."""
    if isinstance(table, pd.DataFrame):
        columns = [(name, column.dtype, list(column)) for name, column in table.items()]
        return repr((table.index, columns))
    if isinstance(table, pl.DataFrame):
        return repr((table.schema, exact_text(table.to_arrow())))
    return repr((str(table.schema), [column.to_pylist() for column in table.columns]))


WRITES_OF_COLUMNS = [
    "UPDATE t SET a = a_2, a_2 = a WHERE id % 3 > 0",
    "UPDATE t SET a = coalesce(a, a_2)",
    "UPDATE t SET a_2 = NULL WHERE a = a_2",
    "UPDATE t SET a = a::VARCHAR WHERE id IN (1, 2, 3, 5, 6, 9)",
    "UPDATE t SET a = a_2 WHERE id > 3; ALTER TABLE t ALTER a TYPE VARCHAR",
    "CREATE OR REPLACE TABLE t AS SELECT *, a AS copied FROM t",
]


@pytest.mark.parametrize(
    ("library", "kinds"), [("pandas", PANDAS), ("polars", POLARS), ("pyarrow", ARROW)]
)
def test_a_column_of_any_type_is_written_alike_whether_or_not_the_rows_are_loaded(library, kinds):
    def result_of(table, sql):
        book = Notebook(t=table)
        try:
            plan = book.preview(sql)
        except ToolError as error:
            return error.code
        book.apply(plan)
        return repr(plan["tables"]), exact_text(book.names["t"])

    chance = random.Random(library)
    for kind in kinds:
        table, sql = table_of(library, kind, chance), ";".join(chance.sample(WRITES_OF_COLUMNS, 2))
        loaded = result_of(table, f"DELETE FROM t WHERE false; {sql}")
        assert result_of(table, sql) == loaded, (kind, sql)


CHANGES_IN_A_SERIES = [
    "UPDATE t SET x = x + 1 WHERE y % 2 = 0",
    "UPDATE t SET y = -y",
    "ALTER TABLE t DROP x; ALTER TABLE t ADD x BIGINT; UPDATE t SET x = y * 3",
    "ALTER TABLE t RENAME x TO was; ALTER TABLE t RENAME z TO x; ALTER TABLE t RENAME was TO z",
    "DELETE FROM t WHERE rowid = 1",
    "INSERT INTO t (x, y, z) VALUES (1, 2, 3)",
]


@pytest.mark.parametrize("index", [None, [5, 5, 6, 9], pd.Index(list("abab"), name="key")])
def test_frames_that_share_columns_stay_apart_through_changes_edits_and_undos(monkeypatch, index):
    monkeypatch.setattr(pandas_frames, "_FEW_ROWS", 0)
    chance = random.Random(repr(index))
    book = Notebook(t=pd.DataFrame(np.arange(12).reshape(4, 3), index, list("xyz")))
    for sql in chance.sample(CHANGES_IN_A_SERIES, 6):
        stale = book.preview(sql)
        book.names["t"][chance.choice("xyz")].array[0] += 100  # which bypasses copy-on-write
        with refused("STALE_PLAN"):
            book.apply(stale)
        before, plan = exact_text(book.names["t"]), book.preview(f"{sql}; SELECT x, y, z FROM t")
        receipt = book.apply(plan)
        assert book.rows("SELECT x, y, z FROM t") == plan["results"][0]["rows"], sql
        edited = book.names["t"][chance.choice("xyz")].array
        edited[0] += 1
        with refused("STALE_PLAN"):
            book.undo(receipt)
        edited[0] -= 1
        book.undo(receipt)
        assert exact_text(book.names["t"]) == before, sql
        book.change(sql)
