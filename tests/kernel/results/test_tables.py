import datetime as dt
import json
import re
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jupyter_mcp.errors import ToolError
from jupyter_mcp.protocol.values.columns import arrow_column
from support.data import needs_pandas_3
from support.results import LIMIT, cut_of, data, pages, render, renderer, texts

NAN = float("nan")
LIBRARIES = {
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "polars": pl.from_arrow,
    "arrow": lambda table: table,
}


@pytest.fixture(params=LIBRARIES)
def frame(request):
    return lambda columns: LIBRARIES[request.param](pa.table(columns))


def names(table):
    return [column["name"] for column in table["columns"]]


def all_rows(result, limit=100_000):
    return [row for page in pages(result, limit) for row in json.loads(page)["rows"]]


def test_every_library_gives_the_same_json(frame):
    columns = {
        "BIGINT": (pa.array([2**60, 1]), [2**60, 1]),
        "DOUBLE": (pa.array([NAN, -np.inf]), ["NaN", "-Infinity"]),
        "BOOLEAN": (pa.array([True, None]), [True, None]),
        "VARCHAR": (pa.array(["é", None]), ["é", None]),
        "ENUM": (pa.array(["a", None]).dictionary_encode(), ["a", None]),
        "BLOB": (pa.array([b"\xff", None]), ["base64:/w==", None]),
        "DATE": (pa.array([dt.date(2024, 1, 31), None]), ["2024-01-31", None]),
        "TIME": (pa.array([dt.time(9, 30), None]), ["09:30:00", None]),
        "INTERVAL": (pa.array([1, None], pa.duration("ns")), ["PT0.000000001S", None]),
        "TIMESTAMP": (
            pa.array([1, 0], pa.timestamp("ns")),
            ["1970-01-01T00:00:00.000000001", "1970-01-01T00:00:00"],
        ),
        "TIMESTAMP WITH TIME ZONE": (
            pa.array([0, None], pa.timestamp("us", "Europe/Paris")),
            ["1970-01-01T01:00:00+01:00", None],
        ),
        "DECIMAL": (pa.array([Decimal("0.10"), None]), ["0.10", None]),
        "JSON": (pa.array([{"a": [1]}, None]), [{"a": [1]}, None]),
    }
    table = data(frame({name: array for name, (array, _) in columns.items()}))
    assert [column["type"].partition("(")[0] for column in table["columns"]] == list(columns)
    assert table["columns"][10]["timezone"] == "Europe/Paris"
    assert [list(cells) for cells in zip(*table["rows"], strict=True)] == [
        cells for _, cells in columns.values()
    ]
    assert (table["shape"], table["truncated"]) == ([2, len(columns)], False)


def test_a_series_is_a_table_of_one_column(frame):
    table = data(frame({"a": [1, 2]})["a"])
    assert (table["rows"], table["shape"]) == ([[1], [2]], [2, 1])


def test_a_frame_with_no_rows_keeps_its_columns(frame):
    table = data(frame({"a": pa.array([], pa.int64())}))
    assert table == {
        "columns": [{"name": "a", "type": "BIGINT"}],
        "rows": [],
        "truncated": False,
        "shape": [0, 1],
    }
    assert data(frame({}))["shape"] == [0, 0]


def test_a_long_frame_gives_100_rows_and_pages_to_the_last(frame):
    result = render(frame({"n": range(2345)}))
    table = json.loads(texts(result)[0])
    assert (len(table["rows"]), table["truncated"], table["shape"]) == (100, True, [2345, 1])
    assert f'get_notebook_result(id="{cut_of(result).id}", offset=100)' in table["note"]
    assert all_rows(result) == [[n] for n in range(2345)]
    assert json.loads(pages(result)[-1])["truncated"] is False


def test_ten_million_rows_are_not_copied(frame):
    huge = frame({"n": np.zeros(10_000_000, "int8")})
    render(frame({"n": range(200)}))
    arrow_bytes = pa.total_allocated_bytes()
    tracemalloc.start()
    result = render(huge)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert cut_of(result).total == 10_000_000
    assert peak + pa.total_allocated_bytes() - arrow_bytes < 2_000_000


def test_five_thousand_columns_give_the_first_and_say_so(frame):
    result = render(frame({f"c{n}": [n, n] for n in range(5000)}))
    table = json.loads(texts(result)[0])
    assert table["rows"] == [list(range(len(table["columns"])))] * 2
    assert "of 5,000 columns" in table["note"]
    assert table["truncated"]
    assert cut_of(result).lossy


def test_a_huge_cell_is_shortened_and_the_rows_around_it_are_shown(frame):
    result = render(frame({"text": ["a", "x" * 10**6, "b"], "n": [1, 2, 3]}))
    table = json.loads(texts(result)[0])
    first, (text, n), last = table["rows"]
    assert (first, n, last) == (["a", 1], 2, ["b", 3])
    assert text.startswith("xxxx")
    assert text.endswith("more characters left out>")
    assert cut_of(result).lossy
    assert f'"{cut_of(result).id}.ROW.COLUMN"' in table["note"]
    whole = renderer.page(f"{cut_of(result).id}.1.0", 0, owner="ana", limit=100_000)
    assert "".join(pages(whole)) == "x" * 10**6
    with pytest.raises(ToolError, match="a row and a column"):
        renderer.page(f"{cut_of(result).id}.3.0", 0, owner="ana", limit=100_000)


def test_long_rows_that_fit_a_page_come_whole(frame):
    cells = [letter * 60_000 for letter in "abc"]
    assert all_rows(render(frame({"text": cells}))) == [[cell] for cell in cells]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_pages_do_not_change_when_the_frame_does(library):
    original = library({"n": list(range(200))})
    result = render(original)
    if library is pd.DataFrame:
        original.loc[150, "n"] = -1
        original["later"] = 0
    else:
        original[150, "n"] = -1
    assert all_rows(result) == [[n] for n in range(200)]


def test_pages_do_not_change_when_an_object_in_a_cell_does():
    cells = [[[n], {"tags": [n]}] for n in range(200)]
    result = render(pd.DataFrame(cells, columns=["list", "dict"]))
    cells[150][0].append(-1)
    cells[150][1]["tags"].append(-1)
    assert all_rows(result)[150] == [[150], {"tags": [150]}]


@pytest.mark.parametrize("copied_cells", [pytest.param(100, marks=needs_pandas_3), 1000])
@pytest.mark.parametrize(
    "borrow", [lambda columns: pd.DataFrame(columns, copy=False), pl.DataFrame, pa.table]
)
def test_pages_do_not_change_when_a_borrowed_array_does(borrow, copied_cells, monkeypatch):
    array = np.arange(200)
    monkeypatch.setattr("jupyter_mcp.protocol.values.snapshots._COPIED_CELLS", copied_cells)
    if copied_cells < len(array):
        monkeypatch.setattr("__main__.array", array, raising=False)
    result = render(borrow({"n": array}))
    array[150] = -1
    assert all_rows(result) == [[n] for n in range(200)]


def test_without_copy_on_write_only_a_head_is_kept(monkeypatch):
    monkeypatch.setattr("jupyter_mcp.protocol.values.snapshots._copies_on_write", lambda: False)
    monkeypatch.setattr("jupyter_mcp.protocol.values.snapshots._COPIED_CELLS", 300)
    result = render(pd.DataFrame({"n": range(1000)}))
    assert all_rows(result) == [[n] for n in range(300)]
    last = json.loads(pages(result)[-1])
    assert (last["truncated"], last["shape"]) == (True, [1000, 1])
    assert "narrower call" in last["note"]


SALES = pd.DataFrame({"k": ["a", "a", "b"], "year": [1, 2, 1], "v": [1.0, 2.0, 4.0]})


@pytest.mark.parametrize(
    ("value", "labels", "first"),
    [
        (SALES, ["k", "year", "v"], ["a", 1, 1.0]),
        (SALES.groupby("k").mean(), ["k", "year", "v"], ["a", 1.5, 1.5]),
        (SALES.groupby(["k", "year"]).v.sum(), ["k", "year", "v"], ["a", 1, 1.0]),
        (SALES.describe(), ["index", "year", "v"], ["count", 3.0, 3.0]),
        (SALES.pivot(index="k", columns="year"), ["k", "v / 1", "v / 2"], ["a", 1.0, 2.0]),
        (SALES[["v", "v"]], ["v", "v"], [1.0, 1.0]),
        (SALES.dtypes, ["index", "value"], ["k", str(SALES.k.dtype)]),
        (pd.Series([5, 6], [2020, 2021]), ["index", "value"], [2020, 5]),
        (pd.DataFrame(index=["a"]), ["index"], ["a"]),
        (pd.Series([1], pd.period_range("2024-01", periods=1, freq="M")), None, ["2024-01", 1]),
        (pd.Series([1], pd.date_range("2024-01-31", periods=1)), None, ["2024-01-31T00:00:00", 1]),
        (pd.cut(SALES.year, [0, 2]).value_counts(), ["year", "count"], ["(0, 2]", 3]),
        (pd.Series(pd.Categorical([1, None])).iloc[::-1], None, [1, None]),
        (pd.Series([NAN, "a"], dtype=object), ["value"], [None]),
        (pd.Series([None, 1], dtype="Int64"), ["value"], [None]),
        (pd.Series([0.0, 1], dtype="Sparse[float]"), ["value"], [0.0]),
        (pa.table([[1], [2]], names=["a", "a"]), ["a", "a"], [1, 2]),
    ],
)
def test_the_index_and_every_label_are_shown(value, labels, first):
    table = data(value)
    assert names(table) == (labels or ["index", "value"])
    assert table["rows"][0] == first


def test_index_columns_and_column_levels_are_marked():
    table = data(SALES.pivot(index="k", columns="year"))
    assert [column.get("index") for column in table["columns"]] == [True, None, None]
    assert table["column_levels"] == [None, "year"]


def test_a_styler_gives_its_data_without_what_it_hides():
    table = data(SALES.style.highlight_max("v").hide(["year"], axis="columns").hide([0]).hide())
    assert (names(table), table["rows"]) == (["k", "v"], [["a", 2.0], ["b", 4.0]])


def test_a_frame_inside_a_value_gives_its_first_rows_and_an_id_for_the_others(frame):
    result = render({"small": frame({"n": [1]}), "large": frame({"n": range(500)})})
    inner = json.loads(texts(result)[0])
    assert (inner["small"]["rows"], inner["small"]["truncated"]) == ([[1]], False)
    assert (len(inner["large"]["rows"]), inner["large"]["truncated"]) == (100, True)
    assert cut_of(result).lossy
    (key,) = re.findall(r'id="(.*)", offset=100', inner["large"]["note"])
    rest = json.loads(texts(renderer.page(key, 100, owner="ana", limit=LIMIT))[0])
    assert inner["large"]["rows"] + rest["rows"] == [[n] for n in range(500)]


def test_many_frames_inside_a_value_leave_the_pages_of_other_results():
    frame = pd.DataFrame({"n": range(101)})
    earlier = render(frame)
    notes = [table["note"] for table in data([frame] * 40)]
    assert ["narrower call" in note for note in notes] == [False] * 8 + [True] * 32
    assert len(pages(earlier)) == 2


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_dates_beyond_pythons_years_are_exact_or_described(library):
    days = pa.array([0, 4_000_000], pa.date32())
    table = pa.table({"day": days, "nested": pa.ListArray.from_arrays([0, 1, 2], days)})
    first, (day, nested) = data(LIBRARIES[library](table))["rows"]
    assert first == ["1970-01-01", ["1970-01-01"]]
    assert day.lstrip("+").startswith("12921-")
    assert nested == "<a value that Python cannot hold>"


def test_a_lazy_frame_is_not_collected():
    def fail(_):
        raise AssertionError

    assert "LazyFrame" in texts(render(pl.LazyFrame({"a": [1]}).map_batches(fail)))[0]


@settings(max_examples=30)
@given(
    st.integers(1, 60),
    st.integers(1, 40),
    st.text('a"\x00é😀', min_size=1, max_size=3),
    st.sampled_from([1, 30, 3000]),
    st.sampled_from([1, 500]),
    st.sampled_from([1000, 20_000]),
)
def test_any_table_pages_to_its_last_row_or_says_what_it_left_out(
    height, width, text, cell, label, limit
):
    columns = {f"{n}{text * label}": [text * cell] * height for n in range(width)}
    result = render(pl.DataFrame(columns), limit=limit)
    rows = all_rows(result, limit)
    assert len(rows) == height
    assert rows == [[text * cell] * width] * height or cut_of(result).lossy


@pytest.mark.parametrize("zone", [None, "UTC", "Asia/Kolkata"])
def test_arrow_times_are_the_same_without_a_database_of_zones(monkeypatch, zone):
    def refuse(*_):
        raise pa.ArrowInvalid("Cannot locate timezone")

    times = pa.array([0, None, 1_700_000_000_123_456], pa.timestamp("us", zone))
    expected = arrow_column("at", times)
    monkeypatch.setattr("pyarrow.compute.strftime", refuse)
    assert arrow_column("at", times) == expected
