import datetime as dt
import signal
from decimal import Decimal
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal, assert_series_equal

from jupyter_mcp.data.own_sql import OwnSql
from jupyter_mcp.kernel.interrupts import Cancelled, run_armed
from support.data import LIBRARIES, Notebook, refused

STOCK = {"id": [1, 2, 3], "item": ["nut", "bolt", None], "qty": [15, 20, 30]}


@pytest.fixture(params=[*LIBRARIES, "workspace"])
def book(request, tmp_path):
    """The same plans must do the same to each kind of table."""
    if request.param in LIBRARIES:
        book = Notebook(stock=LIBRARIES[request.param](STOCK))
    else:
        book = Notebook().open(tmp_path / "w.duckdb")
        book.load("id,item,qty\n1,nut,15\n2,bolt,20\n3,,30", table="stock")
    yield book
    book.data.remove("workspace")


def test_a_preview_reports_and_changes_nothing(book):
    sql = """
        UPDATE stock SET qty = qty + id - 1 WHERE id < 3;  -- the first row keeps its value
        DELETE FROM stock WHERE id = 3;
        INSERT INTO stock VALUES (4, 'é;', 1);
        SELECT sum(qty) FROM stock
    """
    before = book.rows("FROM stock")
    plan = book.preview(sql)
    assert book.rows("FROM stock") == before
    assert (plan["sql"], plan["results"][0]["rows"]) == (sql, [[37]])
    assert plan["tables"] == [
        {
            "table": "stock",
            "action": "changed",
            "rows": 3,
            "rows_added": 1,
            "rows_removed": 1,
            "rows_updated": 1,
            "columns_added": [],
            "columns_removed": [],
            "columns_updated": [{"name": "qty", "type": "BIGINT", "values_changed": 1}],
            "samples": {
                "added": [{"id": 4, "item": "é;", "qty": 1}],
                "removed": [{"id": 3, "item": None, "qty": 30}],
                "updated": [
                    {
                        "before": {"id": 2, "item": "bolt", "qty": 20},
                        "after": {"id": 2, "item": "bolt", "qty": 21},
                    }
                ],
            },
        }
    ]
    receipt = book.apply(plan)
    assert book.rows("FROM stock") == [[1, "nut", 15], [2, "bolt", 21], [4, "é;", 1]]
    [difference] = book.workspace.diff(receipt["change_id"])["tables"]
    assert (difference["rows_added"], difference["rows_removed"]) == (2, 2)
    book.undo(receipt)
    assert book.rows("FROM stock") == before


def test_columns_can_be_added_renamed_retyped_and_dropped(book):
    receipt = book.change("""
        ALTER TABLE stock ADD COLUMN due DATE DEFAULT '2030-01-01';
        ALTER TABLE stock RENAME COLUMN item TO "the item";
        ALTER TABLE stock ALTER COLUMN qty TYPE DOUBLE;
        ALTER TABLE stock DROP COLUMN id;
        UPDATE stock AS s SET qty = s.qty * 1.5 WHERE "the item" IS NOT DISTINCT FROM 'nut'
    """)
    [report] = receipt["tables"]
    assert report["columns_added"] == [{"name": "due", "type": "DATE"}]
    assert report["columns_removed"] == [{"name": "id", "type": "BIGINT"}]
    assert report["columns_renamed"] == [{"from": "item", "to": "the item"}]
    assert report["columns_retyped"] == [{"name": "qty", "from": "BIGINT", "to": "DOUBLE"}]
    answer = book.query("FROM stock LIMIT 1")
    assert (answer.names, answer.rows) == (
        ["the item", "qty", "due"],
        [["nut", 22.5, "2030-01-01"]],
    )


def test_tables_can_be_created_renamed_and_dropped(book):
    tables = book.workspace.store.row_counts
    first = book.change("CREATE TABLE totals AS SELECT sum(qty) AS qty FROM stock")
    second = book.change("ALTER TABLE stock RENAME TO parts; DROP TABLE totals")
    assert tables() == {"parts": 3}
    book.undo(second)
    assert book.rows("FROM totals") == [[65]]
    book.undo(first)
    assert tables() == {"stock": 3}


def test_a_plan_that_fails_half_way_leaves_nothing(book):
    with refused("SQL_ERROR", "nope"):
        book.preview("DELETE FROM stock; CREATE TABLE more (x INT); UPDATE stock SET nope = 1")
    assert book.workspace.store.row_counts() == {"stock": 3}
    assert not book.workspace.store.record.plans


def test_a_plan_gives_what_was_previewed_even_if_its_sql_is_random(book):
    plan = book.preview("UPDATE stock SET qty = floor(random() * 1e12) + 100")
    book.apply(plan)
    promised = [[pair["after"]["qty"]] for pair in plan["tables"][0]["samples"]["updated"]]
    assert book.rows("SELECT qty FROM stock") == promised


def test_updating_a_list_keeps_the_order_of_rows(book):
    book.change("ALTER TABLE stock ADD COLUMN tags INT[] DEFAULT [0]")
    receipt = book.change("""
        UPDATE stock SET tags = [id] FROM (VALUES (2), (1)) AS v(n) WHERE id = n;
        INSERT INTO stock VALUES (4, 'x', 0, []);
        UPDATE stock SET tags = tags || [9] WHERE id IN (1, 4);
        DELETE FROM stock WHERE id = 2
    """)
    assert book.rows("SELECT id, tags FROM stock") == [[1, [1, 9]], [3, [0]], [4, [9]]]
    counts = [receipt["tables"][0][f"rows_{verb}"] for verb in ("added", "removed", "updated")]
    assert counts == [1, 1, 1]


def test_retries_give_the_first_receipt_until_the_table_moves_on(book):
    plan = book.preview("INSERT INTO stock VALUES (4, 'x', 1)")
    rival = book.preview("DELETE FROM stock")
    receipt = book.apply(plan)
    assert book.apply(plan) == receipt
    assert book.rows("SELECT count(*) FROM stock") == [[4]]
    with refused("STALE_PLAN", "stock"):
        book.apply(rival)
    later = book.change("DELETE FROM stock WHERE id = 1")
    with refused("STALE_PLAN"):
        book.apply(plan)
    with refused("STALE_PLAN", later["change_id"]):
        book.undo(receipt)
    undone = book.undo(later)
    assert book.undo(later) == undone
    book.undo(receipt)
    for retry in (lambda: book.undo(later), lambda: book.apply(plan)):
        with refused("STALE_PLAN"):
            retry()


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t SET n = n * 1.1",
        "UPDATE t SET n = '1.5' -- as text",
        "UPDATE t SET note = 'a,b', n = (SELECT 0.5) WHERE true",
        "UPDATE t SET small = 16777217",
        "UPDATE t SET real = 9007199254740993",
        "UPDATE t SET flag = 2",
        "UPDATE t SET price = 0.125",
        "UPDATE t SET day = 'infinity'",
        "UPDATE t SET price = price / 3",
        "UPDATE t SET day = '2020-01-01 10:00'",
        "UPDATE t SET moment = '2020-01-01 10:00:00.5'",
        "UPDATE t SET numbers = [1, 2.5]",
        "INSERT INTO t (n) VALUES (1), (2.5)",
        "INSERT INTO t BY NAME SELECT n / 2 AS n FROM t",
        "ALTER TABLE t ALTER real TYPE INTEGER",
        "CREATE TABLE u (n INT); INSERT INTO u VALUES (0.5)",
    ],
)
def test_a_value_is_never_rounded_silently(sql):
    with refused("INEXACT_VALUE", "cannot hold"):
        Notebook(t=narrow_columns()).preview(sql)


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("sql_type", ["DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMPTZ", "DATE[]"])
def test_a_new_date_must_be_within_pythons_years(library, sql_type):
    def create(text):
        value = f"['{text}']" if sql_type.endswith("[]") else f"'{text}'"
        book = Notebook(t=LIBRARIES[library]({"n": [1]}))
        return book.preview(f"CREATE TABLE u AS SELECT {value}::{sql_type} AS x FROM t")

    for text in ("0001-01-02", "9999-12-31"):
        assert text in str(create(text)["tables"])
    for text in ("0001-12-31 (BC)", "10000-01-01", "infinity", "-infinity"):
        with refused("INEXACT_VALUE", "years go from 1 to 9999"):
            create(text)


def test_new_decimals_and_dates_are_exact_objects_in_pandas_and_the_preview_says_so():
    book = Notebook(t=pd.DataFrame({"n": pd.array([1, None, -3, 1], "Int64")}))
    added = "n * 0.5::DECIMAL(3, 2) AS half, DATE '0900-01-02' + n::INT AS day, NULL::DATE AS never"
    plan = book.preview(f"CREATE OR REPLACE TABLE t AS SELECT *, {added} FROM t")
    book.apply(plan)
    frame = book.names["t"]
    assert list(map(repr, frame.half[:3])) == ["Decimal('0.50')", "None", "Decimal('-1.50')"]
    assert list(frame.day) == [dt.date(900, 1, 3), None, dt.date(899, 12, 30), dt.date(900, 1, 3)]
    assert list(frame.never) == [None] * 4
    assert plan["tables"][0]["notes"] == [
        "half holds Python Decimals. For floats, cast it to DOUBLE.",
        "day holds Python dates. For pandas' .dt and resample, cast it to TIMESTAMP.",
        "never holds Python dates. For pandas' .dt and resample, cast it to TIMESTAMP.",
    ]


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize(
    ("value", "sql_type"),
    [
        ("n * 1.5", "DOUBLE"),
        ("CASE WHEN n > 0 THEN 1.5 END", "DOUBLE"),
        ("(n * 1.5)::NUMERIC(4, 1)", "DECIMAL"),
        ("price * 1.5", "DECIMAL"),
    ],
)
def test_a_new_column_has_decimals_only_if_the_sql_names_or_reads_them(library, value, sql_type):
    book = Notebook(t=LIBRARIES[library]({"n": [1], "price": [Decimal("1.00")]}))
    book.change(f"CREATE TABLE u AS SELECT {value} AS x FROM t")
    book.change(f"CREATE OR REPLACE TABLE t AS SELECT *, {value} AS x FROM t")
    own = OwnSql(book.data.variables)
    own.prepare()
    book.names["v"] = own.query(own.as_query(f"SELECT {value} AS x FROM t"))
    book.data.variables.share("v")
    for table in "tuv":
        [[found, number]] = book.rows(f"SELECT typeof(x), x::DOUBLE FROM {table}")
        assert (found.partition("(")[0], number) == (sql_type, 1.5), table


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t SET n = try_cast(code AS INT)",
        "ALTER TABLE t ALTER code TYPE INT USING TRY_CAST(code AS INT)",
        "CREATE TABLE u AS SELECT try(code::INT) AS n FROM t",
    ],
)
def test_a_preview_counts_the_nulls_of_a_conversion_that_may_fail(sql):
    book = Notebook(t=pd.DataFrame({"code": ["1", "1,5", "x"], "n": pd.array([0, 0, 0], "Int64")}))
    [report] = book.preview(sql)["tables"]
    assert any("gets 2 NULLs, including failed conversions" in note for note in report["notes"])


def test_a_temporary_table_is_refused_with_another_way():
    with refused("UNSUPPORTED_SQL", "Leave TEMP out"):
        Notebook().preview("create or replace temporary table u as select 1")


def narrow_columns():
    return pd.DataFrame(
        {
            "n": [15],
            "note": ["x"],
            "small": np.float32([1]),
            "real": [0.5],
            "flag": [True],
            "price": [Decimal("1.00")],
            "day": [dt.date(2020, 1, 1)],
            "moment": pd.to_datetime(["2020-01-01"]).as_unit("s"),
            "numbers": [[1]],
        }
    )


def test_a_value_that_fits_is_taken():
    book = Notebook(t=narrow_columns())
    book.change("""
        UPDATE t SET n = round(n * 1.1), small = 0.1, real = 1 / 3, flag = 0, price = 1.1,
            day = '2021-02-03', moment = '2021-02-03 04:05:06', numbers = [2.0], note = DEFAULT
    """)
    assert book.rows("FROM t") == [
        [17, None, 0.1, 1 / 3, False, "1.10", "2021-02-03", "2021-02-03T04:05:06", [2]]
    ]
    assert book.names["t"].dtypes.equals(narrow_columns().dtypes)


def test_a_column_is_widened_for_a_null_or_a_category_and_the_preview_says_so():
    book = Notebook(t=pd.DataFrame({"n": np.int8([1, 2]), "c": pd.Categorical(["b", "a"])}))
    notes = book.change("UPDATE t SET n = NULL, c = 'new' WHERE n = 2")["tables"][0]["notes"]
    assert "from int8 to Int8" in notes[0]
    assert notes[1] == "c gains the category new."
    expected = {
        "n": pd.array([1, None], "Int8"),
        "c": pd.Categorical(["b", "new"], ["a", "b", "new"]),
    }
    assert_frame_equal(book.names["t"], pd.DataFrame(expected))


@pytest.mark.parametrize(
    ("values", "value"),
    [
        (pd.Series(pd.Categorical(["s"], ordered=True)), "'xl'"),
        (pd.Series(pd.to_datetime(["2020-01-01"], utc=True).as_unit("s")), "'2020-01-01 0:0:0.5'"),
        (pd.Series(pd.period_range("2020-01", periods=1, freq="M")), "'2020-02-15'"),
        (pd.Series(np.float16([1])), "2049"),
        (pl.Series(["s"], dtype=pl.Enum(["s"])), "'xl'"),
        (pl.Series([dt.timedelta(0)], dtype=pl.Duration("ms")), "INTERVAL 1 MICROSECOND"),
        (pa.table({"value": pa.array([0], pa.timestamp("s", "UTC"))}), "'2020-01-01 0:0:0.5'"),
    ],
)
def test_a_type_that_sql_lacks_refuses_what_it_cannot_hold(values, value):
    with refused("INEXACT_VALUE", '"value"'):
        Notebook(t=values).preview(f"UPDATE t SET value = {value}")


def test_labels_index_and_attrs_survive():
    columns = pd.MultiIndex.from_tuples([("a", 1), ("a", 2)], names=["x", "y"])
    index = pd.MultiIndex.from_tuples([("k", 1), ("k", 2)], names=["p", None])
    frame = pd.DataFrame([[1, 2], [3, 4]], index, columns)
    frame.attrs["unit"] = "kg"
    book = Notebook(t=frame)
    book.change(
        "UPDATE t SET a_2 = 0, level_1 = 9 WHERE a_1 = 3; INSERT INTO t VALUES ('m', 1, 5, 6)"
    )
    index = pd.MultiIndex.from_tuples([("k", 1), ("k", 9), ("m", 1)], names=["p", None])
    assert_frame_equal(book.names["t"], pd.DataFrame([[1, 2], [3, 0], [5, 6]], index, columns))
    assert book.names["t"].attrs == {"unit": "kg"}


def test_the_gaps_of_a_delete_do_not_make_the_index_a_column():
    book = Notebook(t=pd.DataFrame({"x": [1, 2, 3, 4]}))
    book.change("DELETE FROM t WHERE x IN (1, 3)")
    book.change("INSERT INTO t VALUES (5)")
    assert book.rows("FROM t") == [[2], [4], [5]]
    assert list(book.names["t"].index) == [1, 3, 4]


def test_rows_that_are_added_to_a_filtered_frame_are_numbered_on():
    book = Notebook(t=pd.DataFrame({"x": [1, 2]}, index=[7, 3]))
    receipt = book.change("INSERT INTO t (x) VALUES (5)")
    assert_frame_equal(book.names["t"], pd.DataFrame({"x": [1, 2, 5]}, index=[7, 3, 8]))
    assert "from 8" in receipt["tables"][0]["notes"][0]


def test_a_series_stays_a_series():
    book = Notebook(s=pd.Series([1, 2], ["a", "b"]), p=pl.Series("n", [1, 2]))
    book.change("UPDATE s SET value = 5 WHERE index = 'b'; DELETE FROM p WHERE n = 1")
    assert_series_equal(book.names["s"], pd.Series([1, 5], ["a", "b"]))
    assert book.names["p"].equals(pl.Series("n", [2]), check_names=True)
    with refused("UNSUPPORTED_SQL", "Series"):
        book.preview("ALTER TABLE s ADD COLUMN more INT")


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_new_table_has_the_library_of_the_one_that_it_was_made_from(library):
    book = Notebook(other=pd.DataFrame({"x": [1]}), t=LIBRARIES[library]({"x": [1]}))
    book.change("CREATE TABLE u AS SELECT sum(x) AS x, INTERVAL 1 DAY AS span FROM t")
    assert type(book.names["u"]) is type(book.names["t"])
    assert book.query("FROM u").types == ["BIGINT", "INTERVAL"]


@pytest.mark.parametrize("name", ["secret", "STOCK", "list", "class", "a b", "__builtins__"])
def test_a_name_that_is_taken_is_refused(name):
    book = Notebook(stock=pd.DataFrame(STOCK))
    book.names["secret"] = 1
    for sql in (
        f'CREATE {"" if name == "STOCK" else "OR REPLACE"} TABLE "{name}" (x INT)',
        f'ALTER TABLE stock RENAME TO "{name}"',
    ):
        with refused("NAME_TAKEN"):
            book.preview(sql)
    with refused("NAME_TAKEN"):
        book.load("x\n1", table=name)


def test_a_name_that_is_taken_after_the_preview_makes_the_plan_stale():
    book = Notebook()
    plan = book.preview("CREATE TABLE fresh AS SELECT 1 AS x")
    book.names["fresh"] = "mine"
    with refused("STALE_PLAN", "fresh"):
        book.apply(plan)
    assert book.names["fresh"] == "mine"


@pytest.mark.parametrize(
    "edit",
    [
        "t.loc[0, 'n'] = 9",
        "numbers[0] = 9",
        "t.loc[1, 'o'] = float('nan')",
        "t.loc[0, 'f'] = -0.0",
        "t.loc[0, 's'] = 'z'",
        "t['c'] = t.c.cat.reorder_categories(['b', 'a'])",
        "t.columns = list('NOFSC')",
        "t.index.name = 'k'",
        "t = t.astype({'n': 'int32'})",
        "t = t.iloc[::-1]",
        "del t",
        "rates[0, 'r'] = 3",
    ],
)
def test_any_change_to_a_table_that_was_read_or_written_makes_a_plan_stale(edit):
    numbers = np.array([1, 2])
    columns = {"n": numbers, "o": np.array([1, None]), "f": [0.0, np.nan], "s": ["x", "y"]}
    frame = pd.DataFrame(columns | {"c": pd.Categorical(["a", "b"])}, copy=False)
    book = Notebook(t=frame, rates=pl.DataFrame({"r": [2]}))
    plan = book.preview("UPDATE t SET n = n * (SELECT r FROM rates)")
    exec(edit, {"numbers": numbers}, book.names)
    with refused("STALE_PLAN"):
        book.apply(plan)


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_write_to_the_array_behind_a_frame_is_noticed(library):
    numbers = np.array([1.0, np.nan])
    options = {"copy": False} if library == "pandas" else {}
    book = Notebook(t=LIBRARIES[library]({"x": numbers}, **options))
    plan = book.preview("DELETE FROM t WHERE x = 1")
    assert book.workspace.check_apply(plan["plan_id"]) is None
    numbers[0] = 5
    with refused("STALE_PLAN"):
        book.apply(plan)


def test_a_table_that_only_shares_its_name_with_a_column_is_not_read():
    book = Notebook(stock=pd.DataFrame(STOCK), qty=pd.Series([1]))
    plan = book.preview("UPDATE stock SET qty = 0")
    book.names["qty"] = pd.Series([2])
    assert book.apply(plan)["tables"][0]["rows_updated"] == 3


def test_undo_never_discards_the_users_own_work():
    book = Notebook(t=pd.DataFrame({"x": [1], "y": [1]}))
    receipt = book.change("UPDATE t SET x = 2")
    book.names["t"].loc[0, "y"] = 7
    with refused("STALE_PLAN", "discard"):
        book.undo(receipt)
    assert book.rows("FROM t") == [[2, 7]]


def test_withdrawing_a_variable_drops_its_plans_and_recovery_points():
    book = Notebook(t=pd.DataFrame({"x": [1]}))
    receipt, plan = book.change("UPDATE t SET x = 2"), book.preview("DELETE FROM t")
    assert book.data.remove("t")
    with refused("NOT_FOUND"):
        book.workspace.plan(plan["plan_id"])
    with refused("EXPIRED"):
        book.undo(receipt)
    assert book.data.is_empty


def test_plans_and_recovery_points_are_bounded():
    book = Notebook({"max_plans": 2, "max_recovery_points": 2}, t=pd.DataFrame({"x": [0]}))
    for _ in range(3):
        book.change("UPDATE t SET x = x + 1")
    assert [entry["undoable"] for entry in book.data.history()] == [True, True, False]
    oldest, *_ = [book.preview("DELETE FROM t") for _ in range(3)]
    with refused("NOT_FOUND"):
        book.apply(oldest)


def test_the_oldest_recovery_points_make_room_by_size():
    book = Notebook({"max_recovery_mb": 4}, t=pd.DataFrame({"x": np.arange(100_000)}))
    for row in range(3):
        book.change(f"UPDATE t SET x = -1 WHERE x = {row}")
        book.preview("DELETE FROM t WHERE x = 9")  # which must not cost a recovery point
    assert [entry["undoable"] for entry in book.data.history()] == [True, True, False]


@pytest.mark.parametrize(
    ("limit", "sql"),
    [
        ("max_changed_rows", "UPDATE t SET x = -1"),
        ("max_changed_rows", "DELETE FROM t WHERE x = 0; INSERT INTO t VALUES (1)"),
        ("max_changed_rows", "CREATE TABLE u AS FROM t"),
        ("max_changed_rows", "DROP TABLE t"),
        ("max_changed_rows", "ALTER TABLE t ALTER x TYPE BIGINT USING 0"),
        ("max_writes", "DELETE FROM t WHERE false; DELETE FROM t WHERE false"),
        ("max_recovery_mb", "DELETE FROM t WHERE x = 0"),
    ],
)
def test_a_plan_past_a_limit_is_refused_and_not_stored(limit, sql):
    book = Notebook({limit: 1}, t=pd.DataFrame({"x": np.arange(100_000)}))
    with refused("LIMIT_EXCEEDED", limit.replace("_", "-")):
        book.preview(sql)
    assert not book.workspace.store.record.plans


def test_a_cancel_during_an_apply_leaves_it_whole():
    class Cancelling(dict):
        def pop(self, *arguments):  # between binding one table and dropping the other
            signal.raise_signal(signal.SIGINT)
            return super().pop(*arguments)

    book = Notebook(a=pd.DataFrame({"x": [1]}))
    names = book.data.variables.namespace = Cancelling(book.names)
    plan = book.preview("ALTER TABLE a RENAME TO b")
    with pytest.raises(Cancelled):
        run_armed(SimpleNamespace(stopped=None), lambda: book.apply(plan))
    assert list(names) == ["b"]
    assert book.apply(plan)["change_id"] == book.data.history()[0]["change_id"]


def test_a_cancel_never_comes_between_a_commit_and_its_cell():
    def record(change, plan=None):
        signal.raise_signal(signal.SIGINT)
        recorded.append({"change_id": change.id})

    recorded = []
    recorder = SimpleNamespace(applied=record, undone=record)
    book = Notebook(recorder=recorder, a=pd.DataFrame({"x": [1]}))
    plan = book.preview("DELETE FROM a")
    for step in (lambda: book.apply(plan), lambda: book.undo(recorded[0])):
        with pytest.raises(Cancelled):
            run_armed(SimpleNamespace(stopped=None), step)
    assert (len(recorded), book.rows("FROM a")) == (2, [[1]])


def test_a_report_that_would_not_fit_stores_no_plan():
    book = Notebook(t=pd.DataFrame({"x" * 1000: [1]}))
    with refused("LIMIT_EXCEEDED", "--max-result"):
        book.workspace.preview("DROP TABLE t", max_report=1000)
    assert not book.workspace.store.record.plans


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1",
        "CREATE VIEW v AS FROM t",
        "CREATE TABLE memory.main.u (x INT)",
        "CREATE TEMP TABLE u (x INT)",
        "UPDATE t SET (x) = (1)",
        "DELETE FROM t RETURNING x",
        "WITH gone AS (DELETE FROM t) INSERT INTO t VALUES (1)",
        "MERGE INTO t USING t AS s ON true WHEN MATCHED THEN DELETE",
        "ALTER TABLE t ADD COLUMN rowid INT",
        "DELETE FROM t; COMMIT",
    ],
)
def test_what_a_plan_cannot_follow_is_refused(sql):
    with refused("UNSUPPORTED_SQL"):
        Notebook(t=pd.DataFrame({"x": [1]})).preview(sql)


def test_rows_keep_their_places_in_a_table_of_many_row_groups():
    size = 300_000
    book = Notebook(
        {"max_changed_rows": size}, t=pl.DataFrame({"x": range(size), "y": range(size)})
    )
    book.change("""
        DELETE FROM t WHERE x < 130000;
        INSERT INTO t SELECT -range, 0 FROM range(1, 3);
        UPDATE t SET y = -1 WHERE x = 299999
    """)
    assert book.names["t"]["x"].to_list() == [*range(130_000, size), -1, -2]
    assert book.names["t"]["y"].to_list() == [*range(130_000, size - 1), -1, 0, 0]


@pytest.mark.parametrize("library", LIBRARIES)
def test_an_update_of_a_few_rows_finds_them_among_many(library):
    numbers = np.arange(300_000)
    book = Notebook(t=LIBRARIES[library]({"x": numbers, "y": numbers}))
    if library != "pandas":
        join = pl.concat if library == "polars" else pa.concat_tables
        book.names["t"] = join([book.names["t"][:1000], book.names["t"][1000:]])
    book.change("UPDATE t SET y = -x WHERE x % 70001 = 5")
    assert np.array_equal(book.names["t"]["y"], np.where(numbers % 70001 == 5, -numbers, numbers))


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t AS s SET x = s.x + 1, tags = [x] WHERE s.x IN (3, 5, 9) -- why",
        "UPDATE t SET x = (SELECT max(x) FROM t) WHERE x = 3",
        "UPDATE t SET x = (SELECT count(*) FROM query('FROM ' || chr(116))) WHERE x = 3",
        'UPDATE t SET x = "rowid" WHERE x > 4',
        "UPDATE t s SET x = 0 WHERE s::VARCHAR LIKE '%[0]}'",
        "UPDATE t SET x = 0 WHERE x IN (TABLE u)",
        "UPDATE t SET x = (TABLE u) WHERE x = 9",
        "UPDATE t SET x = 0 WHERE x < 0",
    ],
)
def test_an_update_does_the_same_alone_as_in_a_longer_plan(sql):
    def result(sql):
        table = pl.DataFrame({"x": [1, 3, 4, 5, 9], "tags": [[0]] * 5})
        book = Notebook(t=table, u=pl.DataFrame({"x": [4]}))
        return book.change(sql)["tables"], book.rows("FROM t")

    assert result(sql) == result(f"SELECT 1; {sql}")


def test_a_typo_in_a_condition_is_answered_with_the_tables_own_columns():
    with refused("SQL_ERROR", 'bindings: "qty"'):
        Notebook(t=pd.DataFrame({"qty": [1]})).preview("UPDATE t SET qty = 0 WHERE position = 1")


@pytest.mark.parametrize("library", LIBRARIES)
def test_a_month_is_not_taken_for_thirty_days(library):
    book = Notebook(t=LIBRARIES[library]({"span": [dt.timedelta(1)]}))
    for span in ("1 MONTH", "1 YEAR"):
        with refused("INEXACT_VALUE", "span"):
            book.preview(f"UPDATE t SET span = INTERVAL {span}")
    book.change("UPDATE t SET span = INTERVAL 400 DAY")
    book.change("UPDATE t SET span = span * 2")
    assert book.rows("SELECT epoch(span) / 86400 FROM t") == [[800]]


def test_the_condition_of_an_update_is_tried_once_for_each_row():
    book = Notebook(t=pd.DataFrame({"x": [0] * 4000}))
    book.change("UPDATE t SET x = 1 WHERE random() < 0.5")
    assert 1500 < book.names["t"]["x"].sum() < 2500
