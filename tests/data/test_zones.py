"""Dates and hours in SQL are those that the user sees in the notebook."""

import datetime as dt

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz

from jupyter_mcp.data.rows import Bounds
from support.data import Notebook, refused

CONVERSIONS = {
    "pandas": pd.DataFrame,
    "index": lambda frame: frame.set_index("a"),
    "levels": lambda frame: frame.set_index(["a", "n"]),
    "categories": lambda frame: frame.astype({"a": "category"}),
    "objects": lambda frame: frame.astype({"a": object}),
    "arrow in pandas": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "pyarrow": pa.table,
}
BY_DAY = "SELECT a::DATE, sum(n) FROM t GROUP BY 1 ORDER BY 1"
DAYS = [["2024-03-30", 1], ["2024-03-31", 5]]


def times(zone):
    local = pd.to_datetime(["2024-03-30 23:50", "2024-03-31 00:10", "2024-03-31 23:50"])
    return pd.DataFrame({"a": local.as_unit("us").tz_localize(zone), "n": [1, 2, 3]})


@pytest.mark.parametrize("kind", CONVERSIONS)
def test_days_and_written_times_are_in_the_columns_zone(kind):
    book = Notebook(t=CONVERSIONS[kind](times("Asia/Tokyo")))
    assert book.rows(BY_DAY) == DAYS
    found = book.rows("SELECT a, hour(a) FROM t WHERE a < '2024-03-31'")
    assert found == [["2024-03-30T23:50:00+09:00", 23]]
    assert book.data.variables.describe("t")["columns"][0]["timezone"] == "Asia/Tokyo"
    book.change("CREATE TABLE u AS FROM t")
    assert book.rows(BY_DAY.replace("FROM t", "FROM u")) == DAYS
    assert book.rows("SELECT current_setting('TimeZone')") == [["UTC"]]


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table])
@pytest.mark.parametrize(
    "zone",
    ["UTC", "+05:30", "-03:30", tz.gettz("Europe/Paris"), dt.timezone(dt.timedelta(hours=2), "X")],
    ids=str,
)
def test_a_zone_counts_however_it_was_given(convert, zone):
    book = Notebook(t=convert(times(zone)))
    book.change("UPDATE t SET a = '2024-03-31 00:05' WHERE n = 2; CREATE TABLE u AS FROM t")
    assert book.rows(BY_DAY) == DAYS
    changed, copied = (pa.table(book.names[name])["a"][1].as_py() for name in "tu")
    assert (changed.time(), copied) == (dt.time(0, 5), changed)
    [[[listed]]] = book.rows("SELECT [a] FROM t WHERE n = 2")
    assert dt.datetime.fromisoformat(listed) == changed


def test_the_machines_own_zone_is_known():
    frame = times("UTC").assign(a=lambda frame: frame.a.dt.tz_convert(tz.tzlocal()))
    assert Notebook(t=frame).rows("SELECT hour(a) FROM t") == [[time.hour] for time in frame.a]


def test_a_workspace_keeps_the_zone_through_changes_and_restarts(tmp_path):
    book = Notebook(frame=times("Asia/Tokyo")).open(tmp_path / "w.duckdb")
    frame, durable = book.data.variables.tables()["frame"], book.data.durable
    book.data.remove("frame")
    book.workspace.put("s", durable.stage_frame(frame), "tester")
    book.change("ALTER TABLE s ADD COLUMN more INT; CREATE TABLE t AS SELECT a, n FROM s")
    durable = book.open(tmp_path / "w.duckdb").data.durable
    assert book.rows(BY_DAY) == book.rows(BY_DAY.replace("FROM t", "FROM s")) == DAYS
    assert durable.read_frame(durable.tables()["t"], type(frame)).value.equals(frame.value)
    book.data.remove("workspace")


def test_a_duckdb_connection_is_read_in_the_zone_of_its_database():
    with duckdb.connect() as db:
        db.from_df(times("Asia/Tokyo")).to_table("t")
        db.execute("SET GLOBAL TimeZone = 'Asia/Tokyo'")
        assert Notebook(db=db).rows(BY_DAY, "db") == DAYS


def test_columns_of_two_zones_are_used_one_at_a_time_or_with_their_zones():
    frame = times("Asia/Tokyo").assign(b=times("America/Lima").a)
    book = Notebook(t=frame)
    assert book.rows(BY_DAY) == book.rows(BY_DAY.replace("a::", "b::")) == DAYS
    assert len(book.rows("FROM t")) == book.data.variables.describe("t")["rows"] == 3
    a, b = "a AT TIME ZONE 'Asia/Tokyo'", "b AT TIME ZONE 'America/Lima'"
    assert book.rows(f"SELECT bool_and({a} = {b}) AS a FROM t") == [[True]]
    for values in ("a::DATE, b::DATE", f"{a}, b::DATE", "COLUMNS('a|b')::DATE", "#3::DATE"):
        with refused("UNSUPPORTED_SQL", "a is in Asia/Tokyo, b is in America/Lima"):
            book.rows(f"SELECT {values} FROM t")
    for renaming in ("FROM t u(x)", "FROM (FROM t) AS u(x)", "WITH u(x) AS (FROM t) FROM u"):
        with refused("UNSUPPORTED_SQL", "AT TIME ZONE"):
            book.rows(f"{renaming} SELECT x::DATE")
        assert book.rows(f"{renaming} SELECT count(x AT TIME ZONE 'Asia/Tokyo')") == [[3]]
    with refused("UNSUPPORTED_SQL", "AT TIME ZONE"):
        book.preview("INSERT INTO t VALUES ('2024-01-01', 4, '2024-01-01')")
    book.change(f"INSERT INTO t (a, b) VALUES (NULL, TIMESTAMP '2024-01-01' {b[2:]})")
    assert book.names["t"].b[3] == pd.Timestamp("2024-01-01", tz="America/Lima")


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT max(a) - min(t.a) FROM t",
        "SELECT a - lag(a) OVER (ORDER BY a) FROM t",
        "SELECT a - (SELECT min(a) FROM t) FROM t",
        "SELECT z - y FROM (SELECT min(a) AS y, max(a) AS z FROM t)",
        "WITH c AS (SELECT min(a) y, max(a) z FROM t) SELECT z - y FROM c",
        "SELECT max(x) - min(x) FROM t AS u(x)",
        "SELECT date_trunc('day', a) - date_trunc('month', #1) FROM t",
        "SELECT list_transform([a], lambda x: a - x) FROM t",
        "SELECT age(max(a), min(a)) FROM t",
        "PIVOT t ON n USING max(a - a)",
    ],
)
def test_a_difference_that_could_miss_a_change_of_the_clocks_is_refused(sql):
    with refused("UNSUPPORTED_SQL", "date_diff"):
        Notebook(t=times("Europe/Paris")).rows(sql)
    assert Notebook(t=times("UTC")).rows(sql)


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t SET n = epoch(a - (SELECT min(x) FROM u AS v(x))) WHERE n = 3",
        "CREATE TABLE v AS SELECT a x FROM u; DELETE FROM v WHERE x - x > INTERVAL 1 DAY",
        "CREATE TABLE v AS SELECT t.a - x FROM t, u AS v(x)",
        "ALTER TABLE t ALTER n TYPE INTERVAL USING a - date_trunc('month', a)",
        "DELETE FROM t WHERE n = 1; SELECT max(x) - min(x) FROM u AS v(x)",
    ],
)
def test_such_a_difference_is_refused_in_a_plan_too(sql):
    with refused("UNSUPPORTED_SQL", "date_diff"):
        Notebook(t=times("Europe/Paris"), u=times("Europe/Paris")).preview(sql)


def test_a_time_is_moved_by_a_stored_duration_as_in_the_notebook_or_not_at_all():
    frame = times("Europe/Paris").assign(span=pd.Timedelta(hours=47))
    book = Notebook(t=frame)
    for moved in ("a + span", "span / 2 + a", "a - span"):
        with refused("UNSUPPORTED_SQL", "to_microseconds"):
            book.rows(f"SELECT {moved} FROM t")
    found = book.rows("SELECT a + to_microseconds(epoch_us(span)) FROM t")
    assert found == [[time.isoformat()] for time in frame.a + frame.span]
    assert book.rows("SELECT DISTINCT minute(a + INTERVAL (n) DAY) - minute(a) FROM t") == [[0]]


@pytest.mark.parametrize("kind", CONVERSIONS)
def test_arithmetic_on_other_values_is_left_alone(kind):
    book = Notebook(t=CONVERSIONS[kind](times("Europe/Paris").assign(gap=None, label="x")))
    assert book.rows("SELECT 7 - a FROM (SELECT max(n) AS a FROM (FROM t))") == [[4]]
    assert book.rows("PIVOT (SELECT n, label FROM t) ON label USING sum(n - 1)") == [[3]]
    book.change("CREATE TABLE u AS SELECT a, n - 1 AS n FROM t; UPDATE u SET n = n - hour(a)")
    assert book.rows("SELECT sum(n) FROM u") == [[3 - 46]]


def test_an_answer_names_the_zone_of_its_times():
    answer = Notebook(t=times("Asia/Tokyo")).data.variables.select("FROM t", Bounds(1)).to_json()
    assert [column.get("timezone") for column in answer["columns"]] == ["Asia/Tokyo", None]


def test_other_differences_are_exact():
    sql = """
        SELECT date_diff('second', min(a), max(a)), epoch(max(a)) - epoch(min(a)),
            epoch(max(a AT TIME ZONE 'UTC') - min(a AT TIME ZONE 'UTC')),
            max(a::DATE) - min(a::DATE), hour(min(a - INTERVAL 1 HOUR)), max(n) - min(n)
        FROM t
    """
    assert Notebook(t=times("Europe/Paris")).rows(sql) == [[*[23 * 3600] * 3, 1, 22, 2]]
