import collections
import dataclasses
import datetime as dt
import enum
import itertools
import json
import sqlite3
import sys
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import PurePosixPath
from types import ModuleType
from typing import NamedTuple

import jsonschema
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from mcp import types
from mcp.types import TextContent

from jupyter_mcp.client.result import Result
from jupyter_mcp.kernel.results.generators import acollect, collect
from jupyter_mcp.kernel.results.renderer import simple_result
from jupyter_mcp.kernel.signatures.reading import describe
from jupyter_mcp.protocol.values.encoding import jsonable
from support.results import cut_of, data, pages, render, renderer, strict_json, texts

NAN, INF = float("nan"), float("inf")


@dataclasses.dataclass
class Fit:
    slope: float
    day: dt.date


class Account(pydantic.BaseModel):
    balance: Decimal
    password: pydantic.SecretStr
    site: pydantic.AnyUrl


class Pair(NamedTuple):
    low: int
    high: int


class Broken:
    def __repr__(self):
        raise RuntimeError

    def _repr_html_(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("value", "text"),
    [
        ("año\n", "año\n"),
        ("", "(empty text)"),
        ({"type": "text", "text": ""}, "(empty text)"),
        ([], "[]"),
        (None, "null"),
        (0, "0"),
        ("0", "0"),
        (False, "false"),
        (NAN, '"NaN"'),
        (np.float32("nan"), '"NaN"'),
        (2**63 + 1, "9223372036854775809"),
        (Decimal("0.10"), '"0.10"'),
        ("a\ud800", "a\\ud800"),
    ],
)
def test_a_simple_value_is_one_text_block(value, text):
    mark = {} if isinstance(value, str | dict | list) else {"_meta": {"jupyter-mcp/json": True}}
    assert render(value) == {"content": [{"type": "text", "text": text}]} | mark


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ([NAN, None, INF, -INF], ["NaN", None, "Infinity", "-Infinity"]),
        ([0.5] * 100 + [NAN], [0.5] * 100 + ["NaN"]),
        (np.arange(100), list(range(100))),
        (Decimal("0.10"), "0.10"),
        (Fraction(1, 3), "1/3"),
        (1 + 2j, "(1+2j)"),
        (np.int64(7), 7),
        (np.bool_(True), True),
        ([pd.NaT, pd.NA, np.datetime64("NaT"), np.ma.masked], [None] * 4),
        (
            pd.Timestamp("2024-01-31 10:00:00.000000001+01:00"),
            "2024-01-31T10:00:00.000000001+01:00",
        ),
        (np.datetime64("2024-01-31T10:00:00.000000001"), "2024-01-31T10:00:00.000000001"),
        (dt.timedelta(days=1, seconds=3.5), "P1DT3.5S"),
        (-pd.Timedelta(1, "ns"), "-PT0.000000001S"),
        (np.timedelta64(90, "m"), "PT5400S"),
        (dt.timedelta(), "PT0S"),
        (b"\x00\xff", "base64:AP8="),
        ({3, 1, 2}, [1, 2, 3]),
        ({("a", 1): 2, None: 3}, {'["a",1]': 2, "null": 3}),
        ({1: "a", "1": "b"}, {"1": "a", "1 <str, key 2>": "b"}),
        ({"\ud800": "\udfff"}, {"\\ud800": "\\udfff"}),
        (enum.Enum("Colour", {"RED": "red"}).RED, "red"),
        ([uuid.UUID(int=0), PurePosixPath("a/b")], ["00000000-0000-0000-0000-000000000000", "a/b"]),
        (np.array([[1.5, NAN]]), [[1.5, "NaN"]]),
        (np.ma.array([1, 2], mask=[0, 1]), [1, None]),
        (np.array([(1, 2.5)], dtype=[("a", int), ("b", float)]), [{"a": 1, "b": 2.5}]),
        (pd.Index(["a", "b"]), ["a", "b"]),
        (pa.scalar(1), 1),
        ([range(2), {"a": 1}.keys(), collections.deque([1])], [[0, 1], ["a"], [1]]),
        (Pair(1, 2), {"low": 1, "high": 2}),
        (Broken(), "<Broken object>"),
    ],
)
def test_a_value_that_json_lacks_is_exact_or_described(value, expected):
    result = render({"it": value})
    assert strict_json(texts(result)[0]) == result["structuredContent"] == {"it": expected}


def test_records_are_structured():
    account = Account(balance="0.10", password="hunter2", site="https://example.org/")
    assert render(account)["structuredContent"] == {
        "balance": "0.10",
        "password": "**********",
        "site": "https://example.org/",
    }
    fit = Fit(NAN, dt.date(2024, 1, 31))
    assert render(fit)["structuredContent"] == {"slope": "NaN", "day": "2024-01-31"}


def test_sqlite_rows_are_records():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    assert data(db.execute("select 1 as a").fetchall()) == [{"a": 1}]
    db.close()


def test_a_big_integer_keeps_every_digit_and_stays_out_of_structured_content():
    result = render({"id": 2**63 + 1, "also": np.uint64(2**64 - 1)})
    assert strict_json(texts(result)[0]) == {"id": 2**63 + 1, "also": 2**64 - 1}
    assert "structuredContent" not in result
    assert data([10**5000]) == ["1" + "0" * 5000]


def test_a_list_that_holds_itself_is_described():
    loop, shared = [1], [2]
    loop += loop, shared, shared
    assert data(loop) == [1, "<the list that holds this>", [2], [2]]


def test_a_list_of_blocks_that_holds_itself_is_described():
    loop = [{"type": "text", "text": "hi"}]
    loop += loop, loop
    assert len(texts(render(loop))) == 3


def test_a_library_that_a_cell_is_still_importing_changes_nothing(monkeypatch):
    for name in ("numpy", "pandas", "polars", "pyarrow", "PIL.Image", "matplotlib.artist"):
        monkeypatch.setitem(sys.modules, name, ModuleType(name))
    assert data(Fit((1,), None)) == {"slope": [1], "day": None}


def doubled(times):
    value = []
    for _ in range(times):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    "make",
    [
        lambda: range(10**30),
        lambda: doubled(5000),
        lambda: np.broadcast_to(1.5, (10**6, 10**6)),
        lambda: ["x" * 10**6] * 10**6,
        lambda: 1 << 10**8,
    ],
)
def test_an_endless_value_gives_a_bounded_answer_that_says_so(make):
    text = json.dumps(jsonable(make(), 100_000))
    assert len(text) < 200_000
    assert "left out" in text


def test_a_value_past_the_budget_says_that_its_pages_lack_something():
    result = render(["x" * 10**6] * 10**6)
    assert cut_of(result).lossy
    assert cut_of(result).total < 25_000_000


def test_an_object_is_described_without_its_secrets():
    class Client:
        def __repr__(self):
            return "Client(api_key='hunter2hunter2')"

    assert texts(render(Client())) == ["Client(api_key='[REDACTED]')"]


def test_an_iterator_inside_a_value_is_not_advanced():
    counter = itertools.count()
    assert data([counter]) == ["count(0)"]
    assert next(counter) == 0


def test_a_cancel_during_rendering_is_not_swallowed():
    class Slow:
        def __repr__(self):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        render([Slow()])


def test_yielded_items_are_collected_as_they_were_when_yielded():
    def growing():
        items = []
        for n in range(3):
            items.append(n)
            yield items

    assert data(collect(growing(), 1000)) == [[0], [0, 1], [0, 1, 2]]
    assert data(map(str, range(2))) == ["0", "1"]


@pytest.mark.anyio
async def test_an_endless_generator_is_stopped_at_the_limit_and_closed():
    closed = []

    async def endless():
        try:
            for n in itertools.count():
                yield n
        finally:
            closed.append(True)

    result = render(await acollect(endless(), 1000), limit=1000)
    items = json.loads("".join(pages(result, 1000)))
    assert items == list(range(len(items)))
    assert len(items) > 15_000
    assert "generator was stopped" in result["content"][0]["text"]
    assert cut_of(result).lossy
    assert closed


def test_content_blocks_are_themselves():
    blocks = [
        {"type": "text", "text": "hi", "annotations": {"priority": 1.0}},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "a://b", "text": "c"}},
        {"type": "resource_link", "uri": "a://b", "name": "b"},
    ]
    given = types.CallToolResult(content=blocks)
    assert render(blocks) == render(given.content) == render(given) == {"content": blocks}
    assert render(blocks[1])["content"] == [blocks[1], {"type": "text", "text": "Attached: audio."}]


def test_a_whole_result_from_the_sdk_keeps_its_members():
    given = {"content": [{"type": "text", "text": "no"}] * 2, "structuredContent": {"a": 1}}
    assert render(types.CallToolResult(**given, isError=True)) == given | {"isError": True}


@pytest.mark.parametrize(
    "record",
    [
        {"type": "text", "text": "hi", "id": 1},
        {"type": "text", "text": "hi", "annotations": {"priority": "high"}},
        {"type": "image", "data": "a cat", "mimeType": "pet"},
    ],
)
def test_a_record_that_only_resembles_a_block_is_data(record):
    assert render(record)["structuredContent"] == record


def schema_of(annotation):
    def f() -> annotation: ...

    return describe(f, {}).output_schema()


@pytest.mark.parametrize(
    ("annotation", "value", "expected"),
    [
        (int, 2**63 + 1, {"result": "9223372036854775809"}),
        (float, NAN, {"result": "NaN"}),
        (str, "", {"result": ""}),
        (None, None, {"result": None}),
        (list[str], ["a"], {"result": ["a"]}),
        (dict[str, int] | None, {"result": 1}, {"result": {"result": 1}}),
        (dict[str, int], {"result": 1}, {"result": 1}),
        (Pair, Pair(1, 2), {"low": 1, "high": 2}),
        (Fit, Fit(INF, dt.date(2024, 1, 31)), {"slope": "Infinity", "day": "2024-01-31"}),
        (np.ndarray, np.array([1]), {"result": [1]}),
        (sqlite3.Connection, 1, {"result": 1}),
        (
            pl.DataFrame,
            pl.DataFrame({"a": [2**60]}),
            {
                "columns": [{"name": "a", "type": "BIGINT"}],
                "rows": [[str(2**60)]],
                "truncated": False,
                "shape": [1, 1],
            },
        ),
    ],
)
def test_a_tool_with_an_output_schema_sends_structure_that_fits_it(annotation, value, expected):
    schema = schema_of(annotation)
    assert schema["type"] == "object"
    assert render(value, output_schema=schema)["structuredContent"] == expected
    jsonschema.validate(expected, schema)


def test_a_result_that_breaks_its_output_schema_is_an_error():
    result = render({"low": 1, "high": []}, output_schema=schema_of(Pair))
    assert result["isError"]
    assert "high: is not of type 'integer'" in texts(result)[0]


def test_a_result_too_large_for_its_output_schema_can_still_be_paged():
    result = render(list(range(300)), limit=1000, output_schema=schema_of(list[int]))
    key = json.loads(texts(result)[0])["details"]["id"]
    first = renderer.page(key, 0, owner="ana", limit=1000)
    assert json.loads("".join(pages(first, 1000))) == list(range(300))


any_text = st.text(st.characters(exclude_categories=()))
hashables = st.one_of(
    *(st.none(), st.booleans(), st.integers(), st.floats(), any_text, st.binary(), st.uuids()),
    *(st.datetimes(timezones=st.none() | st.timezones()), st.timedeltas(), st.times()),
    *(st.complex_numbers(), st.fractions(), st.decimals(allow_nan=False)),
)
columns = st.lists(hashables, max_size=4)
leaves = st.one_of(
    hashables,
    st.builds(lambda text, times: text * times, any_text, st.sampled_from([100, 100_000])),
    st.builds(Broken),
    st.sampled_from([Broken, len, np, pd.NaT, b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"]),
    arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, max_side=3)),
    columns.map(lambda cells: pd.Series(cells, pd.Index(cells, dtype=object), dtype=object)),
    columns.map(lambda cells: pd.DataFrame([cells], columns=pd.Index(cells, object), dtype=object)),
    columns.map(lambda cells: pl.Series(cells, dtype=pl.Object)),
    st.lists(st.none() | st.datetimes()).map(pa.array),
    st.builds(dict, type=st.just("text"), text=any_text),
)
values = st.recursive(
    leaves,
    lambda inner: st.one_of(
        st.lists(inner, max_size=4),
        st.tuples(inner, inner),
        st.dictionaries(hashables | st.tuples(hashables), inner, max_size=4),
        st.frozensets(hashables, max_size=4),
        st.builds(Fit, inner, inner),
    ),
    max_leaves=8,
)


@given(values, st.sampled_from([1000, 100_000, 10**7]), st.sampled_from([None, {"type": "object"}]))
def test_any_value_gives_a_valid_bounded_result(value, limit, schema):
    result = render(value, limit=limit, output_schema=schema)
    assert schema is None or "structuredContent" in result or result["isError"]


def test_another_servers_result_is_passed_on_as_data_and_not_as_its_display():
    records = [{"n": n, "note": "long " * 50} for n in range(200)]
    received = Result([TextContent(type="text", text=json.dumps(records))])
    assert data(received) == records
    assert data({"hits": received}) == {"hits": records}


def test_a_numpy_duration_keeps_its_unit():
    spans = [np.timedelta64(3, "M"), np.timedelta64(-1, "Y"), np.timedelta64(5, "ps")]
    assert data(spans) == ["P3M", "-P1Y", "5 picoseconds"]


def test_a_shape_is_its_geojson_and_not_a_drawing():
    class Point:
        __geo_interface__ = property(lambda _: {"type": "Point", "coordinates": (1.0, 2.0)})

        def _repr_svg_(self):
            return "<svg><circle/></svg>"

    shape = {"type": "Point", "coordinates": [1.0, 2.0]}
    assert data(Point()) == shape
    assert data(pd.DataFrame({"geometry": [Point()]}))["rows"] == [[shape]]


@given(st.booleans() | st.integers() | st.floats() | st.text(st.characters(max_codepoint=130)))
def test_the_shortcut_for_simple_values_agrees_with_the_renderer(value):
    assert simple_result(value, limit=100) in (None, render(value, limit=100))
