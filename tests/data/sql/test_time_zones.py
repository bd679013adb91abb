"""Dates and hours in SQL are those that the user sees in the notebook."""

import datetime as dt

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from dateutil import tz

from jupyter_mcp.data.frames.libraries import as_frame
from jupyter_mcp.data.sql.rows import Bounds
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
    # Read in UTC, because on Windows pyarrow cannot read its own name for a zone of dateutil.
    in_utc = pa.timestamp("us", "UTC")
    changed, copied = (pa.table(book.names[name])["a"].cast(in_utc)[1].as_py() for name in "tu")
    assert changed == copied == pd.Timestamp("2024-03-31 00:05", tz=zone)
    [[[listed]]] = book.rows("SELECT [a] FROM t WHERE n = 2")
    assert dt.datetime.fromisoformat(listed) == changed


@pytest.mark.parametrize(
    "path",
    [
        r"C:\conda\share\zoneinfo\America/Argentina/Salta",
        r"C:\Python\Lib\site-packages\tzdata\zoneinfo\America\Argentina\Salta",
    ],
)
def test_a_zone_that_pyarrow_names_by_its_file_on_windows_counts(path):
    table = pa.table(times("America/Argentina/Salta"))
    book = Notebook(t=table.set_column(0, "a", table["a"].cast(pa.timestamp("us", path))))
    book.change("UPDATE t SET a = '2024-03-31 00:05' WHERE n = 2")
    assert book.rows(BY_DAY) == DAYS
    assert book.rows("SELECT a FROM t WHERE n = 2") == [["2024-03-31T00:05:00-03:00"]]


def test_the_machines_own_zone_is_known():
    frame = times("UTC").assign(a=lambda frame: frame.a.dt.tz_convert(tz.tzlocal()))
    assert Notebook(t=frame).rows("SELECT hour(a) FROM t") == [[time.hour] for time in frame.a]


def test_a_workspace_keeps_the_zone_through_changes_and_restarts(tmp_path):
    book = Notebook(frame=two_zones()).open(tmp_path / "w.duckdb")
    frame, durable = book.data.variables.tables()["frame"], book.data.durable
    book.data.remove("frame")
    book.workspace.put("s", durable.stage_frame(frame), "tester")
    book.change("ALTER TABLE s ADD COLUMN more INT; CREATE TABLE t AS SELECT a, n, b FROM s")
    durable = book.open(tmp_path / "w.duckdb").data.durable
    assert book.rows(BY_DAY) == book.rows(BY_DAY.replace("FROM t", "FROM s")) == DAYS
    assert durable.read_frame(durable.tables()["t"], type(frame)).value.equals(frame.value)
    book.data.remove("workspace")


def test_a_workspace_gives_back_listed_times_in_their_zone(tmp_path):
    book = Notebook().open(tmp_path / "w.duckdb")
    frame, durable = as_frame(pa.table(times("Asia/Tokyo"))), book.data.durable
    book.workspace.put("t", durable.stage_frame(frame), "tester")
    book.change("CREATE TABLE u AS SELECT a, [a] AS listed FROM t")
    table = durable.read_frame(durable.tables()["u"], type(frame)).value
    assert table["listed"].type.value_type.tz == "Asia/Tokyo"
    assert book.rows("SHOW TABLES") == [["t"], ["u"]]
    book.data.remove("workspace")


def test_a_duckdb_connection_is_read_in_the_zone_of_its_database():
    with duckdb.connect() as db:
        db.from_df(times("Asia/Tokyo")).to_table("t")
        db.execute("SET GLOBAL TimeZone = 'Asia/Tokyo'")
        assert Notebook(db=db).rows(BY_DAY, "db") == DAYS


def two_zones():
    return times("Asia/Tokyo").assign(b=times("America/Lima").a)


def test_columns_of_two_zones_are_used_one_at_a_time_or_with_their_zones():
    book = Notebook(t=two_zones())
    assert book.rows(BY_DAY) == book.rows(BY_DAY.replace("a::", "b::")) == DAYS
    assert len(book.rows("FROM t")) == book.data.variables.describe("t")["rows"] == 3
    a, b = "a AT TIME ZONE 'Asia/Tokyo'", "b AT TIME ZONE 'America/Lima'"
    assert book.rows(f"SELECT bool_and({a} = {b}) AS a FROM t") == [[True]]
    book.change(f"UPDATE t SET n = hour(a) WHERE day({b}) = 31")
    assert list(book.names["t"].n) == [1, 0, 23]
    book.change(f"INSERT INTO t (a, b) VALUES (NULL, TIMESTAMP '2024-01-01' {b[2:]})")
    book.change("UPDATE t SET a = '2024-01-01' WHERE a IS NULL; UPDATE t SET n = hour(b)")
    midnights = [pd.Timestamp("2024-01-01", tz=zone) for zone in ("Asia/Tokyo", "America/Lima")]
    assert list(book.names["t"].iloc[3]) == [midnights[0], 0, midnights[1]]


@pytest.mark.parametrize(
    ("sql", "first"),
    [
        ("SELECT #3::DATE FROM t", "2024-03-30"),
        ("SELECT hour(x) FROM t AS u(x)", 23),
        ("WITH u AS (SELECT b AS a, a AS b FROM t) SELECT hour(a) FROM u WHERE b < a", 23),
        ("SELECT hour(u.a) FROM t JOIN (SELECT b AS a, n FROM t) u USING (n) WHERE n = 1", 23),
        ("SELECT (SELECT max(day(u.b)) FROM t u WHERE u.b > t.a) FROM t", 31),
        ("SELECT count(a) FROM t WHERE b >= '2024-03-31'", 2),
        ("SELECT hour(a) FROM t WHERE b >= '2024-03-31 00:00-05:00' AND b < now()", 0),
        ("SELECT b - a FROM t", "14:00:00"),
        ("SELECT date_diff('minute', a, b) FROM t", 840),
        ('SELECT "2024-03-31" FROM (PIVOT t ON b::DATE USING sum(n) GROUP BY a) ORDER BY 1', 2),
        ("SELECT count(*) FROM (SUMMARIZE t)", 3),
        ("SELECT count(b) FROM t WHERE epoch(a) >= epoch(TIMESTAMPTZ '2024-03-31')", 2),
        ("SELECT count(b) FROM t WHERE date_diff('second', TIMESTAMPTZ '2024-03-31', a) > 0", 2),
        ("SELECT hour(to_timestamp(epoch(a))) FROM t WHERE b < now()", 23),
        ("SELECT year(age(now(), a)) >= 0 FROM t WHERE date_diff('second', b, now()) > 0", True),
        (
            "WITH RECURSIVE r(i, x, h) AS (SELECT 1, NULL::TIMESTAMPTZ, 0 UNION ALL SELECT i + 1,"
            " a, hour(x) FROM r JOIN t ON n = i AND a < b) SELECT h FROM r WHERE i = 3",
            23,
        ),
        ("SELECT count(DISTINCT t) + count(to_json(t)) FROM t", 6),
    ],
)
def test_only_what_depends_on_a_zone_chooses_it(sql, first):
    assert Notebook(t=two_zones()).rows(sql)[0] == [first]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a::DATE, b::DATE FROM t",
        "SELECT COLUMNS('a|b')::DATE FROM t",
        "SELECT date_diff('day', a, b) FROM t",
        "SELECT x::DATE FROM (SELECT a AS x FROM t UNION ALL SELECT b FROM t)",
        "SELECT hour(a) FROM t WHERE b >= '2024-03-31'",
        "UPDATE t SET b = '2024-01-01' WHERE hour(a) = 0",
        "INSERT INTO t VALUES ('2024-01-01', 4, '2024-01-01')",
        "INSERT INTO t SELECT '2024-01-01', 4, '2024-01-01'",
        "ALTER TABLE t ALTER n TYPE INT USING hour(a) - hour(b)",
    ],
)
def test_sql_that_needs_two_zones_at_once_is_refused(sql):
    book = Notebook(t=two_zones())
    with refused("UNSUPPORTED_SQL", "a is in Asia/Tokyo, b is in America/Lima", "AT TIME ZONE"):
        (book.rows if sql.startswith("SELECT") else book.preview)(sql)


@pytest.mark.parametrize("kind", ["pandas", "polars", "pyarrow"])
def test_a_new_column_keeps_the_zone_of_its_times(kind):
    book = Notebook(t=CONVERSIONS[kind](two_zones()))
    receipt = book.change("""
        CREATE TABLE u AS FROM t WHERE hour(a) = 0; ALTER TABLE u RENAME b TO c;
        ALTER TABLE u ADD d TIMESTAMPTZ; UPDATE u SET d = date_trunc('day', c); SELECT day(d) FROM u
    """)
    assert book.workspace.plan(receipt["plan_id"]).report["results"][0]["rows"] == [[31]]
    zones = book.data.variables.tables()["u"].zones()
    assert zones == {"a": "Asia/Tokyo", "c": "America/Lima", "d": "America/Lima"}


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT max(a) - min(t.a) FROM t",
        "SELECT lead(a, 2) OVER (ORDER BY a) - a FROM t",
        "SELECT (SELECT max(a) FROM t) - a FROM t",
        "SELECT TIMESTAMPTZ '2024-03-31 23:50+02' - a FROM t",
        "WITH c AS (SELECT min(a) y, max(a) z FROM t) SELECT z - y FROM c",
        "SELECT max(x) - min(x) FROM t AS u(x)",
        "SELECT list_transform([max(a)], lambda x: x - min(a))[1] FROM t",
        "PIVOT (SELECT 'k' AS k, min(a) y, max(a) z FROM t) ON k USING max(z - y)",
    ],
)
def test_a_difference_is_the_time_that_passed(sql):
    assert ["23:00:00"] in Notebook(t=times("Europe/Paris")).rows(sql)


def test_a_difference_in_a_plan_is_the_time_that_passed():
    book = Notebook(t=times("Europe/Paris"))
    book.change("CREATE TABLE u AS SELECT a, a - (SELECT min(a) FROM t) AS gap FROM t")
    a = book.names["t"].a
    assert list(book.names["u"].gap) == list(a - a.min())
    assert str(book.names["u"].a.dt.tz) == "Europe/Paris"


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT a::DATE, max(a) - min(a) FROM t GROUP BY 1",
        "SELECT date_trunc('day', a) - date_trunc('month', #1) FROM t",
        "SELECT a - TIMESTAMP '2024-03-01' FROM t",
        "SELECT a - TIMESTAMPTZ '2024-03-01' FROM t",
        "SELECT a::DATE, now() - a FROM t",
        "SELECT max(a) - min(a), current_date FROM t",
        "SELECT age(max(a), min(a)) FROM t",
        "UPDATE t SET n = epoch(a - (SELECT min(x) FROM u AS v(x))) WHERE hour(a) = 23",
        "CREATE TABLE v AS SELECT a x FROM u; DELETE FROM v WHERE day(x - x) < day(x)",
        "ALTER TABLE t ALTER n TYPE INTERVAL USING a - date_trunc('month', a)",
    ],
)
def test_a_difference_beside_local_times_is_refused_where_clocks_change(sql):
    def run(zone):
        book = Notebook(t=times(zone), u=times(zone))
        return (book.rows if sql.startswith("SELECT") else book.preview)(sql)

    with refused("UNSUPPORTED_SQL", "date_diff"):
        run("Europe/Paris")
    assert run("UTC")


@pytest.mark.parametrize("search", ["IN (SELECT {})", "= ANY ([{}])", ">= ALL (SELECT {})"])
def test_a_search_among_days_is_by_the_local_clock_or_refused(search):
    book = Notebook(t=times("Asia/Tokyo"))
    sql = f"SELECT sum(n) FROM t WHERE date_trunc('day', a) {search}"
    with refused("UNSUPPORTED_SQL", "::TIMESTAMPTZ"):
        book.rows(sql.format("DATE '2024-03-31'"))
    assert book.rows(sql.format("DATE '2024-03-31'::TIMESTAMPTZ")) == [[5]]


def test_a_time_is_moved_by_a_stored_duration_as_in_the_notebook_or_not_at_all():
    frame = times("Europe/Paris").assign(span=pd.Timedelta(hours=47))
    book = Notebook(t=frame)
    found = book.rows("SELECT a + span FROM t")
    assert [pd.Timestamp(time) for [time] in found] == list(frame.a + frame.span)
    for moved in ("a + span", "span / 2 + a", "a - span"):
        with refused("UNSUPPORTED_SQL", "to_microseconds"):
            book.rows(f"SELECT hour({moved}) FROM t")
    found = book.rows("SELECT a + to_microseconds(epoch_us(span)) FROM t")
    assert found == [[time.isoformat()] for time in frame.a + frame.span]
    days = "SELECT a, INTERVAL (n) DAY AS days FROM t"
    assert book.rows(f"SELECT DISTINCT hour(a + days) - hour(a) FROM ({days})") == [[0]]


@pytest.mark.parametrize("zone", ["Europe/Paris", "Asia/Kolkata", None])
def test_buckets_of_time_start_by_the_local_clock(zone):
    frame = times(zone).assign(paris=times("Europe/Paris").a, naive=times(None).a.dt.as_unit("ns"))
    book = Notebook(t=frame)
    for width, unit in {"'1 day'": "D", "INTERVAL 6 HOUR": "6h", "'1 hour'": "h"}.items():
        for column in ("a", "naive"):
            found = book.rows(f"SELECT time_bucket({width}, {column}) FROM t")
            assert found == [[time.isoformat()] for time in frame[column].dt.floor(unit)]
            assert book.rows(f"SELECT time_bucket({width}, max({column})) FROM t") == found[-1:]
    shifted = "SELECT DISTINCT hour(time_bucket('1 day', a, INTERVAL 6 HOUR)) FROM t"
    assert book.rows(shifted) == [[6]]


def test_the_hour_that_autumn_repeats_has_two_buckets():
    hours = pd.date_range("2024-10-27 00:30", periods=2, freq="h", tz="UTC")
    book = Notebook(t=pd.DataFrame({"a": hours.tz_convert("Europe/Paris")}))
    found = book.rows("SELECT time_bucket(INTERVAL 1 HOUR, a) FROM t")
    assert found == [["2024-10-27T02:00:00+02:00"], ["2024-10-27T02:00:00+01:00"]]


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
