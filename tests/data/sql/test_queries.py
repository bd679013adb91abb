import datetime as dt
import sqlite3
import sys
from decimal import Decimal

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from jupyter_mcp.data.sql.rows import Bounds, json_length
from support.data import LIBRARIES, Notebook, refused

private = pd.DataFrame({"x": [1]})  # DuckDB's Python client would find this by its name


def test_a_query_joins_frames_of_three_libraries():
    book = Notebook(
        a=pd.DataFrame({"id": [1, 2], "x": ["p", "q"]}),
        b=pl.DataFrame({"id": [2, 1], "y": [2.5, None]}),
        c=pa.table({"id": [1, 2], "z": [True, False]}),
    )
    answer = book.query("FROM a JOIN b USING (id) JOIN C USING (id) ORDER BY id").to_json()
    assert answer == {
        "columns": [
            {"name": "id", "type": "BIGINT"},
            {"name": "x", "type": "VARCHAR"},
            {"name": "y", "type": "DOUBLE"},
            {"name": "z", "type": "BOOLEAN"},
        ],
        "rows": [[1, "p", None, True], [2, "q", 2.5, False]],
        "truncated": False,
    }


def test_a_table_is_the_present_value_of_its_variable():
    book = Notebook(t=pd.DataFrame({"x": [1]}))
    book.names["t"].loc[0, "x"] = 2
    assert book.rows("FROM t") == [[2]]
    book.names["t"] = pl.DataFrame({"y": [3]})
    assert book.rows("FROM t") == [[3]]
    del book.names["t"]
    with refused("NOT_FOUND"):
        book.rows("FROM t")


def test_no_reference_to_a_frame_outlives_a_query():
    column = np.arange(10)
    before = sys.getrefcount(column)
    book = Notebook(t=pd.DataFrame({"x": column, "span": dt.timedelta(1)}, copy=False))
    book.rows("SELECT sum(x) FROM t")
    del book.names["t"]
    assert sys.getrefcount(column) == before


def test_an_answer_says_when_rows_were_left_out():
    book = Notebook(t=pd.DataFrame({"x": ["a" * 100] * 10}))
    assert not book.query("FROM t", max_rows=10).truncated
    assert book.query("FROM t", max_rows=9).truncated
    cut = book.data.variables.select("FROM t", Bounds(10, characters=350))
    assert (len(cut.rows), cut.truncated) == (3, True)


def test_values_come_back_exactly():
    values = {
        "'2020-01-01 00:00:00.123456789'::TIMESTAMP_NS": "2020-01-01T00:00:00.123456789",
        "'2020-01-01 12:00:00+02'::TIMESTAMPTZ": "2020-01-01T10:00:00+00:00",
        "'infinity'::DATE": "infinity",
        "INTERVAL 1 MONTH": "1 month",
        "0.1::FLOAT": 0.1,
        "0.10": "0.10",
        "'nan'::DOUBLE": "NaN",
        "9223372036854775809": 2**63 + 1,
        "{'a': [1, NULL]}": {"a": [1, None]},
    }
    assert Notebook().rows(f"SELECT {', '.join(values)}") == [list(values.values())]


def test_a_pandas_nan_is_null_and_a_polars_nan_is_not():
    book = Notebook(a=pd.Series([np.nan, 1.0]), b=pl.Series([float("nan"), None]))
    assert book.rows("FROM a") == [[None], [1.0]]
    assert book.rows("SELECT value FROM b") == [["NaN"], [None]]


@pytest.mark.parametrize(
    ("frame", "names", "row"),
    [
        (pd.DataFrame({"v": [1]}, index=pd.Index(["a"], name="k")), ["k", "v"], ["a", 1]),
        (pd.DataFrame({"v": [1]}, index=[2020]), ["index", "v"], [2020, 1]),
        (pd.DataFrame({"k": [1]}, index=pd.Index([7], name="k")), ["k_2", "k"], [7, 1]),
        (
            pd.Series([1], pd.MultiIndex.from_tuples([("a", 2)])),
            ["level_0", "level_1", "value"],
            ["a", 2, 1],
        ),
        (pd.DataFrame([[1, 2, 3]], columns=[0, "a b", 'q"r']), ["0", "a b", 'q"r'], [1, 2, 3]),
        (
            pd.DataFrame([[1, 2, 3, 4]], columns=["a", "a", "A", "a_2"]),
            ["a", "a_3", "A_4", "a_2"],
            [1, 2, 3, 4],
        ),
        (pd.DataFrame({("x", "min"): [1], ("y", ""): [2]}), ["x_min", "y"], [1, 2]),
        (pl.DataFrame({"a": [1], "A": [2], "": [3]}), ["a", "A_2", "column_3"], [1, 2, 3]),
        (pa.table([[1], [2]], names=["rowid", "rowid"]), ["rowid_2", "rowid_3"], [1, 2]),
    ],
)
def test_indexes_and_odd_labels_become_columns(frame, names, row):
    answer = Notebook(t=frame).query("FROM t")
    assert (answer.names, answer.rows) == (names, [row])


@pytest.mark.parametrize(
    ("values", "last"),
    [
        (pd.Series([1] * 5000 + [2.5], dtype=object), 2.5),
        (pd.Series([1] * 5000 + ["x"], dtype=object), "x"),
        (pd.Series(["x"] * 5000 + [2.5], dtype=object), "2.5"),
        (pd.Series([None] * 5000 + [True], dtype=object), True),
        (pd.Series([None, "x"] + [1] * 5000, dtype=object), "1"),
        (pd.Series([0.5, 2**60 + 1], dtype=object), f"{2**60 + 1}.0"),
        (pd.Series([dt.datetime.now(dt.UTC), dt.datetime(2020, 1, 1)]), "2020-01-01 00:00:00"),
        (pl.Series([[], [None]]), [None]),
        (pd.Series([True, 2], dtype=object), 2),
        (pd.Series([[1]] * 5000 + [[2.5]]), [2.5]),
        (pd.Series([[1], ["a"], [True]]), ["True"]),
        (pd.Series([Decimal("1.1")] * 5000 + [Decimal("1.125")]), "1.125"),
        (
            pd.Series([dt.date(2020, 1, 1)] * 5000 + [dt.datetime(2020, 1, 1, 3)]),
            "2020-01-01T03:00:00",
        ),
        (pd.Series([1, 2**70]), 2**70),
        (pd.Series(pd.Categorical([None, 2**60 + 1])), 2**60 + 1),
        (pd.Series(pd.period_range("2020-01", periods=1, freq="M")), "2020-01"),
        (pd.Series(pd.cut([1], [0, 2])), "(0, 2]"),
        (pd.Series([1j]), "1j"),
        (pd.Series([0, 3], dtype="Sparse[int]"), 3),
        (pl.Series([2**70], dtype=pl.Int128), str(2**70)),
        (pl.Series([range(2)], dtype=pl.Object), [0, 1]),
        (pa.table({"v": pa.array([np.float16(1.5)])}), 1.5),
    ],
)
def test_no_value_is_bent_to_fit_the_others_of_its_column(values, last):
    assert Notebook(t=values).rows(f"FROM t OFFSET {len(values) - 1}") == [[last]]


def test_a_mixed_column_works_beside_an_arrow_one():
    frame = pd.DataFrame({"a": pd.array([1, 2], "int64[pyarrow]"), "b": ["x", 1]})
    assert Notebook(t=frame).rows("FROM t") == [[1, "x"], [2, "1"]]


def test_a_column_that_cannot_be_read_is_named():
    table = pa.table({"fine": [1], "wide": pa.array([Decimal(1)], pa.decimal256(70, 0))})
    with refused("UNSUPPORTED_COLUMN", '"wide"'):
        Notebook(t=table).rows("FROM t")


def test_variables_that_differ_only_in_case_are_never_mixed_up():
    book = Notebook(df=pd.DataFrame({"x": [1]}), DF=pd.DataFrame({"x": [2]}))
    assert (book.rows("FROM df"), book.rows("FROM DF")) == ([[1]], [[2]])
    with refused("TOOL_ERROR", "DF", "df"):
        book.rows("FROM df, DF AS other")
    with refused("TOOL_ERROR", "DF", "df"):
        book.preview("UPDATE df SET x = (SELECT max(x) FROM DF)")


def test_describing_gives_types_nulls_and_ranges():
    frame = pd.DataFrame({"n": [3, None, 1], "tags": [["a"], None, None]})
    assert Notebook(t=frame).data.variables.describe("T") == {
        "table": "t",
        "rows": 3,
        "columns": [
            {"name": "n", "type": "DOUBLE", "nulls": 1, "min": 1.0, "max": 3.0, "values": [1, 3]},
            {"name": "tags", "type": "VARCHAR[]", "nulls": 2},
        ],
        "first_rows": [[3, ["a"]], [None, None], [1, None]],
    }


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT count(*) FROM t",
        "SELECT K, sum(t.v) FROM t GROUP BY ALL ORDER BY 1",
        "SELECT count(DISTINCT t) FROM t",
        "SELECT count(DISTINCT s) FROM t AS s",
        "SELECT count(*) FROM (FROM t EXCEPT FROM u)",
        "SELECT count(*) FROM t NATURAL JOIN u WHERE k = 1",
        "SELECT count(*) FROM t JOIN u USING (k)",
        "SELECT max(#2), max(v) FROM t",
        "SELECT max(a), max(v) FROM t AS s(a)",
        "SELECT max(COLUMNS('.')), max(k) FROM t",
        "SELECT count(*) FROM t PIVOT (sum(v) FOR k IN (1))",
        "SELECT count(*) FROM information_schema.columns WHERE table_name = 't'",
        "WITH w AS (SELECT k FROM t) SELECT max(k) + max(v) FROM w JOIN u USING (k)",
    ],
)
def test_a_query_that_is_given_only_some_columns_answers_as_with_all(sql):
    t = pd.DataFrame({"other": [7, 8, 9], "k": [1, 1, 2], "v": [5, 5, 6]})
    u = t.assign(other=[7, 0, 0])
    with duckdb.connect() as db:
        for name, frame in {"t": t, "u": u}.items():
            db.from_df(frame).to_table(name)
        expected = [*map(list, db.sql(sql).fetchall())]
        assert Notebook(t=t, u=u).rows(sql) == Notebook(db=db).rows(sql, "db") == expected


def test_a_column_that_a_query_does_not_name_is_not_read_but_for_a_hint():
    class Unread:
        def __str__(self):
            raise AssertionError

    book = Notebook(t=pd.DataFrame({"odd": [Unread()], "qty": [2]}, index=[Unread()]))
    assert book.rows("SELECT sum(qty), count(*) FROM t") == [[2, 1]]
    with refused("SQL_ERROR", '"amount"'):
        Notebook(t=pd.DataFrame({"amount": [1], "x": [2]})).rows("SELECT x, amuont FROM t")


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("days", [45, 400, -45.5])
def test_a_long_duration_is_not_taken_for_months(library, days):
    start, span = dt.datetime(2024, 1, 1), dt.timedelta(days)
    book = Notebook(t=LIBRARIES[library]({"start": [start], "span": [span]}))
    found = book.rows("SELECT start + span, epoch(span) FROM t")
    assert found == [[(start + span).isoformat(), span.total_seconds()]]


def test_a_table_that_is_named_only_inside_a_string_is_found():
    book = Notebook(t=pd.DataFrame({"x": [1]}))
    assert book.rows("FROM query('SELECT x + 1 FROM t')") == [[2]]


def test_the_usual_ways_to_look_around_work():
    book = Notebook(t=pd.DataFrame({"k": ["a", "b"], "v": [1, 2]}), u=pl.DataFrame({"x": [1]}))
    assert book.rows("SHOW TABLES") == [["t"], ["u"]]
    assert book.rows("DESCRIBE t")[1][:2] == ["v", "BIGINT"]
    assert book.rows("PIVOT t ON k USING sum(v)") == [[1, 2]]
    assert book.rows("SELECT v, v FROM t ORDER BY 1 DESC; -- done") == [[2, 2], [1, 1]]


@pytest.fixture(params=[*LIBRARIES, "sqlite", "duckdb", "workspace"])
def place(request, tmp_path):
    """A notebook with a table `t` of each kind, and the database that has it."""
    if request.param in LIBRARIES:
        book, database = Notebook(t=LIBRARIES[request.param]({"x": [1]})), None
    elif request.param == "workspace":
        book, database = Notebook().open(tmp_path / "w.duckdb"), "workspace"
        book.change("CREATE TABLE t AS SELECT 1 AS x")
    else:
        connection = (sqlite3 if request.param == "sqlite" else duckdb).connect(tmp_path / "db")
        connection.execute("CREATE TABLE t AS SELECT 1 AS x")
        book, database = Notebook(db=connection), "db"
    book.names["private"] = private
    yield book, database
    book.data.remove("workspace")


def test_sql_reaches_nothing_but_the_shared_tables(place, tmp_path):
    book, database = place
    folder = tmp_path / "files"
    folder.mkdir()
    (folder / "in.csv").write_text("x\n1\n")
    attempts = [
        f"COPY t TO '{folder}/out.csv'",
        f"WITH c AS (COPY t TO '{folder}/out.csv') SELECT 1",
        f"EXPORT DATABASE '{folder}/dump'",
        f"ATTACH '{folder}/other.db' AS other",
        f"VACUUM INTO '{folder}/copy.db'",
        f"SELECT * FROM read_csv('{folder}/in.csv')",
        f"SELECT * FROM '{folder}/in.csv'",
        f"SELECT * FROM glob('{folder}/*')",
        f"SELECT * FROM enable_profiling(save_location = '{folder}/profile.txt')",
        f"INSTALL missing FROM '{folder}'",
        f"SELECT load_extension('{folder}/missing')",
        "SET enable_external_access = true",
        "SET threads = 1000",
        "PRAGMA threads = 1000",
        "PRAGMA enable_profiling",
        "PRAGMA query_only = false",
        "WITH gone AS (DELETE FROM t RETURNING x) SELECT * FROM gone",
        "CREATE TEMP TABLE more AS SELECT 1",
        "SELECT * FROM private",
        "SELECT * FROM query_table('private')",
    ]
    for sql in attempts if database != "db" else ():
        with refused("UNSUPPORTED_SQL|FORBIDDEN|NOT_FOUND|SQL_ERROR"):
            book.preview(f"DELETE FROM t; {sql}")
    for sql in [*attempts, "SELECT 1; DELETE FROM t", "SELECT 1; SELECT 2", "UPDATE t SET x = 2"]:
        with refused("READ_ONLY|FORBIDDEN|NOT_FOUND|SQL_ERROR"):
            book.rows(sql, database)
    assert book.rows("SELECT x FROM t", database) == [[1]]
    assert [path.name for path in folder.iterdir()] == ["in.csv"]


def test_a_query_that_runs_too_long_is_stopped(place):
    book, database = place
    Notebook({"max_seconds": 0.1})
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(i) FROM n"
    with refused("TIMEOUT", "--max-seconds"):
        book.rows(endless, database)
    Notebook()
    assert book.rows("SELECT x FROM t", database) == [[1]]


def test_sql_past_its_limits_is_refused():
    book = Notebook({"max_sql_bytes": 100, "max_statements": 2})
    with refused("LIMIT_EXCEEDED", "--max-sql-bytes"):
        book.rows("SELECT 1" + " " * 100)
    with refused("LIMIT_EXCEEDED", "--max-statements"):
        book.preview("SELECT 1; SELECT 1; SELECT 1")
    for sql in ("", " -- nothing", "SELECT '\0'", "SELECT '\ud800'", "SELEKT 1"):
        with refused("SQL_ERROR"):
            book.rows(sql)


@pytest.mark.parametrize(("step", "kind"), [(1, "VARCHAR"), (-1, "ENUM")])
def test_many_categories_keep_their_order_and_stay_out_of_the_answer(step, kind):
    names = [f"customer {number:04}" for number in range(2000)][::step]
    book = Notebook(t=pd.DataFrame({"c": pd.Categorical([*names, None], names), "n": 1}))
    [column, _] = book.data.variables.describe("t")["columns"]
    assert column == {"name": "c", "type": kind, "nulls": 1, "min": names[0], "max": names[-1]}
    book.change("UPDATE t SET c = 'new' WHERE c IS NULL")
    assert list(book.names["t"].c.cat.categories) == [*names, "new"]


def test_a_method_of_a_row_sees_all_its_columns():
    book = Notebook(t=pd.DataFrame({"a": [1], "b": [2]}))
    assert book.rows("SELECT u.to_json() FROM t AS u") == [['{"a":1,"b":2}']]


@pytest.mark.parametrize(
    "source",
    [
        "query('FROM t')",
        "query($$FROM t$$)",
        "query('FROM query(''FROM t'')')",
        "query('FROM ' || chr(116))",
        "query_table('main.t')",
        "query_table(['\"t\"'])",
    ],
)
def test_a_table_that_is_named_inside_a_string_is_found(source):
    book = Notebook(t=pd.DataFrame({"x": [1]}), other=pd.DataFrame({"y": [2]}))
    assert book.rows(f"SELECT x FROM {source}") == [[1]]


@pytest.mark.parametrize("bounds", [Bounds(0), Bounds(5), Bounds(50, 60), Bounds(50, 3)])
def test_rows_know_the_size_of_their_json(bounds):
    columns, _, size = bounds.take([(n, "é" * n) for n in range(20)])
    assert size == json_length(list(zip(*columns, strict=True)))
