"""Tables that are not frames in a variable: files, deferred queries, and frames in a dict."""

import datetime
import sqlite3
from pathlib import Path

import duckdb
import ibis
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset as ds
import pyarrow.parquet as pq
import pytest

from jupyter_mcp.data.lazy.kinds import as_table
from jupyter_mcp.data.own_sql import OwnSql
from jupyter_mcp.errors import UsageError
from support.data import Notebook, refused

ROWS = 120_000  # several batches
HOLDERS = {
    "path": lambda file: file,
    "folder": lambda file: file.parent,
    "LazyFrame": pl.scan_parquet,
    "LazyFrame with steps": lambda file: pl.scan_parquet(file).filter(pl.col("id") >= 0),
    "dataset": ds.dataset,
    "relation": lambda file: duckdb.connect().read_parquet(str(file)),
    "ibis": lambda file: ibis.duckdb.connect().read_parquet(file),
}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    path = tmp_path_factory.mktemp("lazy") / "trips.parquet"
    duckdb.sql(f"SELECT range AS id, 'z' || range % 3 AS zone FROM range({ROWS})").write_parquet(
        str(path)
    )
    return path


@pytest.mark.parametrize("holder", HOLDERS)
def test_each_way_to_hold_a_file_can_be_described_and_joined(file, holder):
    zones = pd.DataFrame({"zone": ["z0", "z1"], "city": ["Oslo", "Lima"]})
    notebook = Notebook(trips=HOLDERS[holder](file), zones=zones)
    joined = "SELECT city, count(*) FROM trips JOIN zones USING (zone) GROUP BY 1 ORDER BY 1"
    assert notebook.rows(joined) == [["Lima", 40_000], ["Oslo", 40_000]]
    assert notebook.rows("FROM trips LIMIT 1") == [[0, "z0"]]
    assert notebook.rows("SELECT count(*) FROM trips a JOIN trips b USING (id)") == [[ROWS]]
    database = notebook.data.database(None)
    assert database.row_counts() == {"trips": None, "zones": 2}
    described = database.describe("trips")
    assert (described["rows"], described["first_rows"][1]) == (ROWS, [1, "z1"])
    assert [column.get("values") for column in described["columns"]] == [None, ["z0", "z1", "z2"]]
    with refused("READ_ONLY"):
        notebook.preview("DELETE FROM trips")


@pytest.mark.parametrize("holder", HOLDERS)
def test_a_change_can_read_each_way_to_hold_a_file(file, holder):
    zones = pd.DataFrame({"zone": ["z0", "z1"], "last": [0, 0]})
    notebook = Notebook(trips=HOLDERS[holder](file), zones=zones)
    receipt = notebook.change("""
        UPDATE zones SET last = (SELECT max(id) FROM trips WHERE trips.zone = zones.zone);
        CREATE TABLE few AS FROM trips WHERE id = 4
    """)
    assert notebook.names["zones"]["last"].tolist() == [ROWS - 3, ROWS - 2]
    assert notebook.rows("FROM few") == [[4, "z1"]]
    notebook.undo(receipt)
    assert notebook.names["zones"].equals(zones)
    with refused("FORBIDDEN"):
        notebook.preview(f"CREATE TABLE raw AS FROM trips, '{file}'")


def test_a_change_does_not_open_a_file_that_has_the_name_of_a_column(tmp_path):
    (path := tmp_path / "broken.parquet").write_text("no parquet")
    notebook = Notebook(path=path, t=pd.DataFrame({"path": ["a"]}))
    notebook.change("UPDATE t SET path = 'b'")
    assert notebook.names["t"]["path"].tolist() == ["b"]


def test_relations_of_one_connection_are_read_whole_and_leave_it_usable():
    connection = duckdb.connect()
    first, second = (connection.sql(f"SELECT range AS id FROM range({ROWS})") for _ in range(2))
    notebook = Notebook(a=first, b=second)
    assert notebook.rows("SELECT count(*) FROM a POSITIONAL JOIN b WHERE a.id = b.id") == [[ROWS]]
    assert notebook.rows("FROM a LIMIT 1") == [[0]]
    assert connection.sql("SELECT 7").fetchall() == [(7,)]


def test_only_the_columns_and_rows_that_a_query_needs_are_computed():
    endless = duckdb.connect().sql(
        "SELECT range AS id, error('no') AS bad FROM range(1e15::BIGINT)"
    )
    lazy = pl.LazyFrame({"id": [1], "text": ["private"]}).select(
        "id", bad=pl.col("text").cast(pl.Int64)
    )
    notebook = Notebook(endless=endless, lazy=lazy)
    assert notebook.rows("SELECT id FROM endless LIMIT 2") == [[0], [1]]
    assert notebook.rows("SELECT id FROM lazy") == [[1]]
    own = OwnSql(notebook.data.variables)
    own.prepare()
    assert list(own.query(own.as_query("SELECT id FROM lazy"))["id"]) == [1]
    with refused("SQL_ERROR", '"bad"'):
        own.query(own.as_query("SELECT id, badd FROM lazy"))


@pytest.mark.parametrize("holder", ["LazyFrame", "relation"])
def test_the_error_of_a_lazy_table_does_not_quote_what_is_not_shared(holder):
    table = {
        "LazyFrame": pl.LazyFrame({"x": ["private"]}).select(pl.col("x").cast(pl.Int64)),
        "relation": duckdb.connect().sql("SELECT x::INT AS x FROM (VALUES ('private')) v(x)"),
    }[holder]
    with pytest.raises(Exception, match="computing it in a cell") as caught:
        Notebook(t=table).rows("FROM t")
    assert "private" not in caught.value.message


def test_a_lazy_frame_gives_the_same_answer_as_its_frame():
    frame = pl.DataFrame(
        {
            "size": pl.Series(["small", "large"], dtype=pl.Enum(["small", "large"])),
            "took": [datetime.timedelta(days=45), None],
            "at": pl.Series([datetime.datetime(2024, 1, 1)] * 2).dt.replace_time_zone("Asia/Tokyo"),
            "wide": pl.Series([1, 2], dtype=pl.Int128),
            "^a.*$": [float("nan"), None],
        }
    )
    notebook = Notebook(eager=frame, lazy=frame.lazy())
    sql = 'SELECT *, extract(day FROM took), "at"::DATE FROM {} ORDER BY size DESC'
    assert notebook.query(sql.format("lazy")) == notebook.query(sql.format("eager"))


def test_duckdb_gets_the_file_of_a_lazy_frame_only_if_that_is_the_whole_file(file):
    whole = pl.scan_parquet(file)
    for _ in range(2):  # also once polars has cached the schema
        assert as_table(whole).files == [str(file)]
    for part in (whole.select("id"), whole.head(2), pl.scan_parquet(file, n_rows=2)):
        assert not as_table(part).files
        with refused("FORBIDDEN"):
            Notebook(t=part).rows(f"SELECT count(*) FROM t, '{file}'")


def test_a_shared_file_makes_no_other_file_reachable_and_cannot_be_written(tmp_path):
    shared, other = tmp_path / "shared[1].csv", tmp_path / "shared1.csv"
    shared.write_text("a\n1\n")
    other.write_text("a\n2\n")
    notebook = Notebook(t=shared, settings={"raw": other})
    assert notebook.rows("FROM t") == notebook.rows("SELECT a FROM t, range(1)") == [[1]]
    for sql in (
        f"FROM t, '{other}'",
        f"FROM t, read_text('{other}')",
        f"FROM t, glob('{tmp_path}/*')",
        f"WITH c AS (COPY (SELECT 9) TO '{shared}' (USE_TMP_FILE false)) FROM t",
        "FROM settings_raw",
    ):
        with refused("FORBIDDEN|NOT_FOUND|READ_ONLY"):
            notebook.rows(sql)
    notebook.data.remove("t")
    with refused("FORBIDDEN|NOT_FOUND"):
        notebook.rows(f"FROM '{shared}'")
    assert shared.read_text() == "a\n1\n"


@pytest.mark.parametrize(
    "source",
    [
        "SELECT current_setting('allowed_paths')",
        "SELECT 'allowed_paths'.CURRENT_SETTING()",
        "FROM pg_catalog.pg_settings",
        "FROM duckdb_settings()",
        "FROM duckdb_views",
        "FROM information_schema.views",
        "FROM sqlite_temp_master",
        "DESCRIBE t",
    ],
)
def test_sql_cannot_learn_the_path_of_a_shared_file(file, source):
    rows = Notebook(t=file).rows(f"SELECT s FROM ({source}) s, (FROM t LIMIT 1)")
    assert rows
    assert file.parent.name not in str(rows)


def test_a_csv_file_gets_the_types_that_fit_all_its_rows_as_it_is_now(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("\ufeffcode;price\r\n" + "007;1\r\n" * 30_000 + '"#a;b";1.5\r\n', newline="")
    notebook = Notebook(t=path)
    assert notebook.rows("SELECT DISTINCT * FROM t ORDER BY price") == [["007", 1], ["#a;b", 1.5]]
    path.write_text("day\n2024-03-15\n")
    assert notebook.rows("SELECT year(day) FROM t") == [[2024]]


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("day,n\n01/02/2024,1\n03/04/2024,2\n", ["01/02/2024", 1]),
        ("day,n\n01/02/2024,1\n03/14/2024,2\n", ["2024-01-02", 1]),
        ("n;price\n1.200;1.25\n8;2.125\n", ["1.200", 1.25]),
        ("card,n\n89014103211118510720,1\n", [89014103211118510720, 1]),
    ],
)
def test_a_csv_column_gets_no_type_that_could_misread_it(tmp_path, text, first_row):
    (path := tmp_path / "t.csv").write_text(text)
    assert Notebook(t=path).rows("FROM t")[0] == first_row


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,b\n1,2\n3,4,5\n6,7,8\n9,10,11\n", "numbers of fields"),
        ("a,b\n1,2\n   \n3,4\n", "numbers of fields"),
        ("Report,,\na,b,c\n1,2,3\n", "title"),
        ("a,b\nx,1\ny,2\nTotal,3\n", "total"),
    ],
)
def test_a_csv_file_that_is_no_plain_table_is_refused_with_the_cause(tmp_path, text, cause):
    (path := tmp_path / "t.csv").write_text(text)
    with refused("SQL_ERROR", cause):
        Notebook(t=path).rows("FROM t")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a,b\r\n1,2\n3,4\n", "mixes line ends"),
        *(("a,b\nZoë,2\n".encode(encoding), "not UTF-8") for encoding in ("cp1252", "utf-16")),
        ("a,b\n1,2\n".encode("utf-16-le"), "not UTF-8"),
    ],
)
def test_a_csv_file_that_duckdb_cannot_read_is_refused_with_the_cause(tmp_path, content, cause):
    (path := tmp_path / "t.csv").write_bytes(content)
    with refused("SQL_ERROR", cause, "pd.read_csv"):
        Notebook(t=path).rows("FROM t")


def test_only_a_shared_variable_table_or_column_can_be_described(file):
    db, closed = sqlite3.connect(":memory:"), duckdb.connect()
    db.execute('CREATE TABLE "a.b" (Net)')
    closed.close()
    data = Notebook(trips=file, closed=closed, db=db, rate=2).data
    good = {"trips": "x", "trips.zone": "x", "a.b.net": "x", "rate": "x", "gone.column": ""}
    for name, advice in [("trips.zome", "trips.zone"), ("trip", "trips"), ("q.x", "Share its")]:
        with pytest.raises(UsageError, match=advice):
            data.add_notes(good | {name: "x"})
    assert not data.notes
    data.add_notes(good)
    assert data.note_on("a.b", "Net") == {"about": "x"}


def test_a_folder_above_a_path_does_not_add_or_replace_a_column(tmp_path):
    (folder := tmp_path / "n=7").mkdir()
    (folder / "t.csv").write_text("n\n1\n")
    for name in ("t.parquet", "_unfinished.parquet"):
        pq.write_table(pa.table({"n": [1]}), folder / name)
    for path in (folder / "t.csv", folder / "t.parquet", folder):
        assert Notebook(t=path).rows("FROM t") == [[1]]


def test_a_folder_is_its_parquet_files_and_partitions_only(tmp_path):
    for folder in ("year=2023", "year=2024", "private"):
        (tmp_path / folder).mkdir()
        pq.write_table(pa.table({"n": [1]}), tmp_path / folder / "part.parquet")
    assert Notebook(t=tmp_path).rows("FROM t ORDER BY year") == [[1, 2023], [1, 2024]]


def test_each_frame_in_a_dict_is_a_table():
    sheets = {"north": pd.DataFrame({"n": [1]}), 2024: pl.LazyFrame({"n": [2]}), "note": "text"}
    notebook = Notebook(sheets=sheets)
    assert notebook.rows("FROM sheets_north UNION ALL FROM sheets_2024") == [[1], [2]]
    assert notebook.data.variables.read_only_holders({"from", "sheets_north"}) == {"sheets"}
    with refused("NAME_TAKEN", "read-only"):
        notebook.preview("CREATE TABLE sheets_north (n INT)")


def test_a_view_of_a_shared_connection_is_a_table(file):
    connection = duckdb.connect()
    connection.execute(f"CREATE VIEW trips AS FROM '{file}'")
    notebook = Notebook(db=connection)
    assert notebook.rows("SELECT count(*) FROM trips", "db") == [[ROWS]]
    with refused("FORBIDDEN"):
        notebook.rows(f"FROM trips, '{file}'", "db")


def test_the_summary_says_what_to_do_about_a_value_that_is_no_table():
    on_sqlite = ibis.sqlite.connect().create_table("t", schema={"n": "int64"})
    notebook = Notebook(gone=Path("gone.parquet"), name="trips.csv", lite=on_sqlite)
    gone, name, lite = (entry["summary"] for entry in notebook.data.summary())
    assert "no .parquet or .csv file" in gone
    assert "Path(name)" in name
    assert "sqlite3 connection" in lite


def test_a_lazy_frame_is_no_table_with_a_polars_that_would_hang(monkeypatch):
    monkeypatch.setattr(pl, "__version__", "1.35.2")
    lazy = pl.LazyFrame({"n": [1]})
    assert "upgrade polars" in as_table(lazy).problem()
    with refused("NOT_FOUND"):
        Notebook(t=lazy).rows("FROM t")
