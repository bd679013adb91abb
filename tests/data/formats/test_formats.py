import csv
import io
import json
import sqlite3
from datetime import date

import duckdb
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_mcp.data.formats.columns import typed
from jupyter_mcp.data.formats.csv_grids import _lines, _plain_lines
from jupyter_mcp.data.formats.exporting import export
from jupyter_mcp.data.formats.grids import Reading
from jupyter_mcp.data.formats.importing import read_grid
from jupyter_mcp.data.limits import Limits
from support.data import Notebook, refused

CLEAN = "id,name,price,day\n007,Zoë,1.5,2024-02-01\n8,#b,,2024-12-31\n"
ROWS = [["007", "Zoë", 1.5, "2024-02-01"], ["8", "#b", None, "2024-12-31"]]


def loaded(content, form="csv", **reading):
    book = Notebook()
    receipt = book.load(content, form, **reading)
    return book.query("FROM t"), receipt["tables"][0]


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r").rstrip(),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "sep=|\n" + CLEAN.replace(",", "|"),
        "\n" + CLEAN.replace("\n", "\n,,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("Zoë", '"Zoë"').replace("1.5", '"1.5"'),
    ],
)
def test_csv_is_read_as_people_save_it(content):
    answer, _ = loaded(content)
    assert answer.names == ["id", "name", "price", "day"]
    assert (answer.types, answer.rows) == (["VARCHAR", "VARCHAR", "DOUBLE", "DATE"], ROWS)


@pytest.mark.parametrize(
    ("content", "words", "reading"),
    [
        ("Prices\n" + CLEAN, "skip_rows=1", {"skip_rows": 1}),
        ("Prices,,,\n\n" + CLEAN, "skip_rows=2", {"skip_rows": 2}),
        (CLEAN.partition("\n")[2], "header=false", {"header": False}),
        (CLEAN.replace(",,2024-12-31", ""), "pad_rows", {"pad_rows": True}),
        (CLEAN + "Total,,1.5\n", "'Total' on line 4", {"totals": "drop"}),
        ("a,b;c\n007,x;y\n8,x;y\n", "delimiter", {"delimiter": ","}),
    ],
)
def test_an_ambiguous_shape_names_the_argument_that_settles_it(content, words, reading):
    with refused("BAD_IMPORT", words):
        loaded(content)
    assert [row[0] for row in loaded(content, **reading)[0].rows] == ["007", "8"]


@pytest.mark.parametrize(
    ("cells", "words", "reading", "values"),
    [
        (["1,500", "1,250"], "decimal", {"decimal": ","}, [1.5, 1.25]),
        (["15/03/24"], "date_format", {"date_format": "%d/%m/%y"}, ["2024-03-15"]),
        (["1.234", "12"], "decimal", {"decimal": ","}, [1234, 12]),
        (["1.234", "12"], "decimal", {"decimal": "."}, [1.234, 12]),
        (["1,234", "5"], "decimal", {"decimal": "."}, [1234, 5]),
        (["01/02/2024"], "date_format", {"date_format": "%d/%m/%Y"}, ["2024-02-01"]),
        (["1", "N/A"], "nulls", {"nulls": ["N/A"]}, [1, None]),
    ],
)
def test_an_ambiguous_value_stays_text_until_it_is_settled(cells, words, reading, values):
    content = "k;v\n" + "".join(f"x;{cell}\n" for cell in cells)
    answer, report = loaded(content)
    assert [row[1] for row in answer.rows] == cells
    assert words in report["notes"][0]
    assert [row[1] for row in loaded(content, **reading)[0].rows] == values


@pytest.mark.parametrize(
    "cells",
    [["1", "+33123"], ["9223372036854775808"], ["0.5", "9007199254740993"], ["1e999"], ["NA", "no"],
     ["0.12345678901234567890123"], ["2024-02-30"], ["2024-01-01 10:00", "2024-01-01 10:00Z"],
     ["٣"], ["15/03/2024", "03/15/2024"], ["1,5", "1.5"], ["1,2,3"], ["192.168.100.200"],
     ["(1)", "2"], ["555 123 456"],
     ["31/02/2024"], ["Room 15, 2024"], ["15/03/2024 13:00 PM"]],
)  # fmt: skip
def test_what_a_type_would_alter_stays_text(cells):
    assert typed(cells, Reading(), from_json=False)[:2] == ("VARCHAR", cells)


@pytest.mark.parametrize("cells", [["$9.50", "-$10"], ["5%", "12,5 %"], ["3 kg", "12 g"]])
def test_numbers_with_units_stay_text_and_a_note_says_so(cells):
    column = typed(cells, Reading(), from_json=False)
    assert (column.values, "has a unit" in column.note) == (cells, True)


@pytest.mark.parametrize("form", ["json", "jsonl"])
def test_json_keeps_its_own_types(form):
    records = [
        '{"zip": "01234", "n": 9007199254740993, "x": 1.234, "ok": true, "more": {"a": [1.10]}}',
        '{"zip": "5", "n": null, "x": 2, "mixed": "", "more": null}',
    ]
    content = f"[{','.join(records)}]" if form == "json" else "\r\n\r\n".join(records)
    assert loaded("\ufeff" + content, form)[0].rows == [
        ["01234", 9007199254740993, 1.234, True, '{"a": [1.10]}', None],
        ["5", None, 2.0, None, None, ""],
    ]


@pytest.mark.parametrize(
    ("form", "content", "words"),
    [
        ("csv", " \n", "empty"),
        ("csv", "a,b\n1,2,3\n4,5\n6,7\n", "Line 2"),
        ("csv", 'a,b\n1,"2\n3,4\n', "quote"),
        ("csv", "a,b\n1,2\na,b\n", "repeats the header"),
        ("csv", "a\0,\0b\0", "encoding"),
        ("json", '{"a": 1}\n{"a": 2}', "jsonl"),
        ("json", '[{"a": 1, "a": 2}]', "twice"),
        ("json", "[1, 2]", "object"),
        ("json", '[{"a": "\\ud800"}]', "Unicode"),
        ("json", '[{"a": ' + "[" * 100 + "]" * 100 + "}]", "deep"),
        pytest.param("json", "[" * 100_000, "deep", id="very deep"),
        ("jsonl", '{"a": 1}\n{"a": ', "Line 2"),
    ],
)
def test_bad_content_gets_a_message_that_names_the_cause(form, content, words):
    with refused("BAD_IMPORT", words):
        loaded(content, form)


@pytest.mark.parametrize("limit", ["bytes", "rows", "columns", "cells"])
def test_an_import_past_a_limit_is_refused(limit):
    for form, content in [("csv", CLEAN), ("json", '[{"a": 1, "b": 2}, {}]')]:
        with refused("LIMIT_EXCEEDED", f"--max-import-{limit}"):
            Notebook({f"max_import_{limit}": 1}).load(content, form)


def test_rows_of_totals_are_kept_or_left_out_as_the_caller_says():
    content = "item,total\nTotal Recall,1\nEast Total,1\nnut,2\nSubtotal:,2\nTotal for 2024,3\n"
    with refused("BAD_IMPORT", "3 rows of totals", 'totals="drop"'):
        loaded(content)
    assert len(loaded(content, totals="keep")[0].rows) == 5
    answer, report = loaded(content, totals="drop")
    assert answer.rows == [["Total Recall", 1], ["nut", 2]]
    assert "'East Total' on line 3, 'Subtotal:' on line 5" in report["notes"][0]


@pytest.mark.parametrize("point", ".,")
def test_a_last_row_of_bare_sums_is_a_total_and_any_other_is_data(point):
    content = "item;price;n\nnut;0.10;1\nbolt;0.20;2\n".replace(".", point)
    with refused("BAD_IMPORT", "on line 4", 'totals="drop"'):
        loaded(content + f";0{point}30;3", decimal=point)
    assert len(loaded(content + ";;3", decimal=point, totals="drop")[0].rows) == 2
    for row in (f"pin;0{point}30;3", f";0{point}30;4", ";;2"):
        assert len(loaded(content + row, decimal=point)[0].rows) == 3


def test_a_retried_import_changes_nothing_more():
    book = Notebook()
    receipt = book.load(CLEAN)
    assert book.load(CLEAN) == receipt
    with refused("NAME_TAKEN"):
        book.load(CLEAN + "9,c,1,2024-01-01")
    book.names["t"].loc[0, "price"] = 0
    with refused("STALE_PLAN"):
        book.load(CLEAN)


words = st.text(st.sampled_from("ab,;\t|\"'\n#é "), min_size=1).filter(lambda s: s == s.strip())


@given(st.lists(st.tuples(words, words), min_size=1, max_size=5), st.sampled_from(",;\t|"))
def test_no_row_or_character_of_csv_is_lost(rows, delimiter):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows([("x", "y"), *rows])
    grid = read_grid(text.getvalue(), "csv", Reading(), Limits())
    assert (grid.labels, list(zip(*grid.columns, strict=True))) == (["x", "y"], rows)


@settings(max_examples=500)
@given(st.text("a1 ,;\t\r\n\x0c\u2028", max_size=12), st.sampled_from(",;\t "), st.integers(0, 2))
def test_the_quick_split_of_csv_agrees_with_the_csv_module(content, delimiter, skip):
    quick = _plain_lines(content, delimiter, skip)
    if quick is None:
        assert " " in content
    else:
        assert list(quick) == list(_lines(content, delimiter, skip))


@settings(max_examples=300)
@given(st.floats(allow_nan=False), st.sampled_from(["{!r}", "{:.16e}", "{:.18e}"]))
def test_any_double_is_read_back_as_itself(number, style):
    column = typed([style.format(number), "0.5"], Reading(decimal="."), from_json=False)
    assert (column.type, float(column.values[0])) == ("DOUBLE", number)


ODD = 'x"); DROP TABLE t; --'


def test_names_and_values_stay_text_in_exports():
    frame = pd.DataFrame({ODD: ["=1+1", "it's\0\n", None], "@n": [-1.5, float("inf"), None]})
    database = Notebook(t=frame).data.variables
    rows = list(csv.reader(io.StringIO(export(database, "t", "csv", 1000))))
    assert rows == [[ODD, "'@n"], ["'=1+1", "-1.5"], ["it's\0\n", "Infinity"], ["", ""]]
    first = export(database, "t", "jsonl", 1000).splitlines()[0]
    assert json.loads(first) == {ODD: "=1+1", "@n": -1.5}
    with duckdb.connect() as other:
        other.execute(export(database, "t", "sql", 1000))
        assert other.sql("FROM t").columns == [ODD, "@n"]
        assert other.sql("FROM t").fetchall() == [
            ("=1+1", -1.5),
            ("it's\0\n", float("inf")),
            (None, None),
        ]


def test_an_sqlite_table_is_exported_as_sql_that_rebuilds_it():
    db, other = sqlite3.connect(":memory:"), sqlite3.connect(":memory:")
    db.executescript("""
        CREATE TABLE "a""b" (x, y "INT); DROP TABLE z; --");
        INSERT INTO "a""b" VALUES (x'00ff', 0.1), ('it''s', NULL);
    """)
    other.executescript(export(Notebook(db=db).data.database("db"), 'a"b', "sql", 1000))
    assert other.execute('SELECT * FROM "a""b"').fetchall() == [(b"\0\xff", 0.1), ("it's", None)]


def test_an_export_is_whole_or_refused():
    frame = pd.DataFrame({"x": range(1000)})
    with refused("LIMIT_EXCEEDED", "--max-export-rows"):
        export(Notebook({"max_export_rows": 999}, t=frame).data.variables, "t", "csv", 10**6)
    with refused("LIMIT_EXCEEDED", "--max-result"):
        export(Notebook(t=frame).data.variables, "t", "csv", 2000)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["15/03/2024", "01/02/2024"], ["2024-03-15", "2024-02-01"]),
        (["3/15/2024", "1/2/2024"], ["2024-03-15", "2024-01-02"]),
        (["15.03.2024", "2024/01/02"], ["2024-03-15", "2024-01-02"]),
        (["Mar 15, 2024", "September 1st, 2024"], ["2024-03-15", "2024-09-01"]),
        (["1-Feb-2024", "2 March 2024"], ["2024-02-01", "2024-03-02"]),
        (["3/15/2024 12:05 AM", "1/2/2024"], ["2024-03-15T00:05:00", "2024-01-02T00:00:00"]),
        (["1,250.50", "1,000", "3"], [1250.5, 1000, 3]),
        (["1.250,50", "1.000", "-0,5"], [1250.5, 1000, -0.5]),
        (["1,250,000", "1,000"], [1250000, 1000]),
        (["1 250,5", "1'000,25"], [1250.5, 1000.25]),
        (["(1,250.50)", "0.75-", "\u22122", "\uff11\uff12"], [-1250.5, -0.75, -2, 12]),
        (["12,34,567.5"], [1234567.5]),
    ],
)
def test_a_column_that_only_one_reading_fits_gets_its_type(cells, values):
    answer, _ = loaded("k;v\n" + "".join(f"x;{cell}\n" for cell in cells))
    assert [row[1] for row in answer.rows] == values


@given(st.lists(st.dates(date(1900, 1, 1), date(2100, 1, 1)), min_size=1, max_size=4), st.data())
def test_a_written_date_is_read_as_itself_or_stays_text(days, data):
    style = data.draw(st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%b %d, %Y", "%d %B %Y"]))
    column = typed([day.strftime(style) for day in days], Reading(), from_json=False)
    if "%m" in style and all(d.day <= 12 for d in days) and any(d.day != d.month for d in days):
        assert column.type == "VARCHAR"
    else:
        assert column.values == [day.isoformat() for day in days]


@pytest.mark.parametrize("delimiter", ",;\t|")
@pytest.mark.parametrize("field", ['"Heroes" live', '"Heroes'])
def test_a_stray_quote_is_named_and_never_hides_the_separator(delimiter, field):
    content = f"id;title;year\n1;Low;1977\n2;{field};1978\n3;Lodger;1979\n"
    with refused("BAD_IMPORT", "Line 3", "quote"):
        loaded(content.replace(";", delimiter))


def test_booleans_are_read_in_any_case():
    answer, _ = loaded("ok\nTRUE\nFalse\n true \n")
    assert (answer.types, answer.rows) == (["BOOLEAN"], [[True], [False], [True]])


def test_an_import_of_many_rows_needs_no_raised_limit():
    book = Notebook()
    book.load("n,half\n" + "".join(f"{n},{n / 2}\n" for n in range(100_000)))
    assert book.rows("SELECT count(*) FROM t WHERE half * 2 = n") == [[100_000]]


def test_a_nul_in_a_json_string_does_not_split_it_into_two_dates():
    text = "2024-01-01\x002024-01-02"
    assert typed([text], Reading(), from_json=True).type == "VARCHAR"
