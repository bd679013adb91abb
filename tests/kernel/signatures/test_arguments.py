import dataclasses
import datetime as dt
import enum
import json
import typing
import uuid
from collections.abc import Iterable, Sequence
from decimal import Decimal
from pathlib import Path
from typing import Annotated, Any, Literal, NotRequired

import jsonschema
import numpy as np
import numpy.typing as npt
import pandas as pd
import polars as pl
import pyarrow as pa
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic_core import to_json

from jupyter_mcp.errors import ToolError, UsageError
from jupyter_mcp.kernel.signatures.reading import describe


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Span(typing.TypedDict):
    start: dt.date
    title: NotRequired[str]


class Folder(typing.TypedDict):
    folders: list["Folder"]


@dataclasses.dataclass
class Point:
    x: int
    title: str = "p"


@dataclasses.dataclass
class Trip:
    span: Span
    seats: int = 1


class Tree(pydantic.BaseModel):
    value: int
    children: list["Tree"] = []


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: list[int]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    lives: str


class Strict(pydantic.BaseModel, strict=True):
    day: dt.date


Pet = Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]
DAY = dt.date(2024, 1, 31)


def signature_of(annotation):
    def f(x: annotation): ...

    return describe(f, {})


def bound(annotation, value):
    return signature_of(annotation).bind({"x": value}, None)[1]["x"]


@pytest.mark.parametrize(
    ("annotation", "sent", "expected"),
    [
        (int, "7", 7),
        (int, 7.0, 7),
        (int, str(2**63 + 1), 2**63 + 1),
        (int, f"{2**53 + 1}.0", 2**53 + 1),
        (int | None, "", None),
        (float, "1e300", 1e300),
        (float, 7, 7.0),
        (float, "NaN", float("nan")),
        (bool, "false", False),
        (bool, "False", False),
        (list[int], "[1,2]", [1, 2]),
        (list[float], [1, "2.5"], [1.0, 2.5]),
        (list[int] | None, "null", None),
        (list[list[int]], ["[1]", ["2"]], [[1], [2]]),
        (dict[str, int], '{"a": "1"}', {"a": 1}),
        (dict[int, str], {"1": "[2]"}, {1: "[2]"}),
        (str, "01234", "01234"),
        (str, '{"a":1}', '{"a":1}'),
        (str, "null", "null"),
        (str | None, "null", "null"),
        (int | str, "7", "7"),
        (str | list[str], '["a"]', '["a"]'),
        (Any, "7", "7"),
        (Literal[1, 2], "2", 2),
        (Literal["1", "2"], "2", "2"),
        (Colour, "red", Colour.RED),
        (Level, "2", Level.HIGH),
        (dt.date, "2024-01-31", DAY),
        (dt.date | None, "null", None),
        (dt.timedelta, "PT1H", dt.timedelta(hours=1)),
        (pd.Timestamp, "2024-01-31T00:00:00.000000001", pd.Timestamp(DAY) + pd.Timedelta(1)),
        (Path, "a/b", Path("a/b")),
        (Decimal, "0.10", Decimal("0.10")),
        (Decimal, 0.1, Decimal("0.1")),
        (tuple[int, str], '["1", "2"]', (1, "2")),
        (set[int], [1, "1"], {1}),
        (Iterable[int], ["1"], [1]),
        (Span, {"start": "2024-01-31"}, {"start": DAY}),
        (Folder, {"folders": ['{"folders": []}']}, {"folders": [{"folders": []}]}),
        (Trip, {"span": {"start": "2024-01-31", "title": None}, "seats": ""}, Trip({"start": DAY})),
        (pd.Timedelta, "PT1H", pd.Timedelta(hours=1)),
        (Point, '{"x": "1"}', Point(1)),
        (Trip, {"span": {"start": "2024-01-31"}}, Trip({"start": DAY})),
        (Tree, {"value": 1, "children": '[{"value": 2}]'}, Tree(value=1, children=[Tree(value=2)])),
        (Pet, {"kind": "cat", "lives": "[9]"}, Cat(kind="cat", lives=[9])),
        (Pet, {"kind": "dog", "lives": "[9]"}, Dog(kind="dog", lives="[9]")),
        (Strict, {"day": "2024-01-31"}, Strict(day=DAY)),
        (np.int32, "7", np.int32(7)),
        (np.ndarray, "[[1, 2], [3, 4]]", np.array([[1, 2], [3, 4]])),
        (npt.NDArray[np.float32], [1, 2], np.array([1, 2], "float32")),
        (list[np.ndarray] | None, [[1.5]], [np.array([1.5])]),
        (pd.Timestamp, "2024-01-31", pd.Timestamp(DAY)),
        (pd.Series, [1, 2], pd.Series([1, 2])),
        (pl.Series, [1, 2.5], pl.Series([1.0, 2.5])),
    ],
)
def test_the_function_gets_the_declared_type(annotation, sent, expected):
    assert repr(bound(annotation, sent)) == repr(expected)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.Table])
def test_a_frame_is_made_from_all_its_records(frame):
    records = [{"zip": "007", "n": 1}] * 200 + [{"zip": "008", "n": 2.5, "late": "x"}]
    made = bound(frame | None, json.dumps(records))
    assert isinstance(made, frame)
    assert pa.table(made).to_pylist()[-1] == records[-1]


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.Table])
def test_the_infinities_of_a_result_are_numbers_again_in_a_frame(frame):
    made = bound(frame, [{"n": 1, "word": "up"}, {"n": "-Infinity", "word": "NaN"}])
    assert pa.table(made).to_pydict() == {"n": [1, -np.inf], "word": ["up", "NaN"]}


def test_a_gap_among_numbers_leaves_an_array_of_numbers():
    np.testing.assert_array_equal(
        bound(np.ndarray, [[1, None], ["NaN", 2]]), [[1, np.nan], [np.nan, 2]], strict=True
    )
    assert bound(np.ndarray, ["NaN", "1"]).tolist() == ["NaN", "1"]
    assert bound(np.ndarray, [2**53 + 1, None]).tolist() == [2**53 + 1, None]
    for series in (pd.Series, pl.Series, pa.Array):
        assert np.asarray(bound(series, [1, "Infinity"])).tolist() == [1, np.inf]


@pytest.mark.parametrize(
    ("annotation", "sent", "message"),
    [
        (int, 2.7, "x: should be a valid integer"),
        (int, "2.7", "x: should be a valid integer"),
        (int, "", "x: should be a valid integer"),
        (int, True, "x: should be a number"),
        (list[int], [1, 2.7], "x.1: should be a valid integer"),
        (list[int], [1, True], "x.1: should be a number"),
        (list[float], [0.5, True], "x.1: should be a number"),
        (list[str], "abc", "x: should be a valid list"),
        (str, 1234, "x: should be a valid string"),
        (Literal["a", "b"], "c", "x: should be 'a' or 'b'"),
        (dt.datetime, "2024", "x: should be in ISO 8601"),
        (dt.date, "07/04/2024", "in ISO 8601, such as 2024-01-31"),
        (dt.date, 0, "x: should be in ISO 8601"),
        (Point, {"x": 1, "titel": "t"}, "x.titel: is not a field; the fields are x, title"),
        (Tree, {"value": 1, "children": [{"value": 1, "kids": []}]}, "x.children.0.kids: is not"),
        (Point | Tree, {"x": 1, "titel": "t"}, "x.titel: is not a field"),
        (np.ndarray, [[1], [2, 3]], "inhomogeneous"),
        (npt.NDArray[np.int64], [2.7], "do not fit int64"),
        (np.int8, 300, "out.of.bound"),
        (pa.Table, [{"a": 1}, {"a": "b"}], "x: "),
        (list[int], "[" * 100_000, "x: should be a valid list"),
    ],
)
def test_a_wrong_argument_is_refused_with_what_it_should_be(annotation, sent, message):
    with pytest.raises(ToolError, match=message) as caught:
        bound(annotation, sent)
    assert caught.value.code == "INVALID_ARGUMENTS"


def test_every_wrong_argument_is_named_and_no_value_is_repeated():
    def f(region: str, n: int): ...

    with pytest.raises(ToolError) as caught:
        describe(f, {}).bind({"regoin": "x", "n": "hunter2"}, None)
    assert [line.split(":")[0] for line in caught.value.message.split("; ")] == [
        "region",
        "n",
        "regoin",
    ]
    assert "hunter2" not in caught.value.message


def test_the_message_for_many_wrong_items_is_short():
    with pytest.raises(ToolError, match="and 480 more") as caught:
        bound(list[int], ["a"] * 500)
    assert len(caught.value.message) < 3000


@pytest.mark.parametrize("blank", ["", None])
def test_a_blank_optional_argument_means_the_default(blank):
    def f(
        n: int = 5, day: dt.date = DAY, price: Decimal = Decimal(1), m=3, path: Path = Path("a")
    ): ...

    signature = describe(f, {})
    assert signature.bind(dict.fromkeys(signature.parameters, blank), None) == ((), {})


def test_blanks_that_the_type_admits_are_passed_on():
    def f(word: str = "a", n: int | None = 5): ...

    assert describe(f, {}).bind({"word": "", "n": None}, None)[1] == {"word": "", "n": None}


EXPLICIT = {
    "$schema": "https://json-schema.org/draft/2020-12/schema",
    "type": "object",
    "$defs": {"small": {"type": "integer", "maximum": 9}},
    "properties": {"n": {"$ref": "#/$defs/small"}, "year": {"type": "integer"}},
    "required": ["n"],
}


def test_an_explicit_schema_is_listed_as_given_and_enforced():
    def f(n, year=2000): ...

    signature = describe(f, {}, EXPLICIT)
    assert signature.input_schema is EXPLICIT
    assert signature.bind({"n": "7", "year": ""}, None) == ((), {"n": 7})
    with pytest.raises(ToolError, match="n: is greater than the maximum of 9"):
        signature.bind({"n": 10}, None)


def test_an_explicit_schema_never_loads_another_document(tmp_path):
    (other := tmp_path / "other.json").write_text("{}")
    schema = {"type": "object", "properties": {"n": {"$ref": other.as_uri()}}}
    with pytest.raises(ToolError, match="does not define"):
        describe(lambda n: n, {}, schema).bind({"n": 1}, None)


@pytest.mark.parametrize("schema", [{"type": "array"}, {"type": "object", "required": 3}])
def test_a_broken_explicit_schema_is_refused(schema):
    with pytest.raises(UsageError, match="input_schema"):
        describe(lambda: None, {}, schema)


def typed(annotation, values=None):
    return st.just((annotation, st.from_type(annotation) if values is None else values))


trees = st.recursive(
    st.builds(Tree, children=st.just([])),
    lambda inner: st.builds(Tree, children=st.lists(inner, max_size=2)),
)
spans = st.fixed_dictionaries({"start": st.dates()}, optional={"title": st.text()})
scalars = st.one_of(
    *map(typed, [int, str, bool, dt.date, dt.datetime, dt.time, uuid.UUID, Colour, Level]),
    typed(float, st.floats(allow_nan=False, allow_infinity=False)),
    typed(Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
    typed(Literal["a", 1, "null"]),
)
records = st.one_of(
    typed(Point),
    typed(Span, spans),
    typed(Trip, st.builds(Trip, spans)),
    typed(Tree, trees),
    typed(Pet, st.builds(Cat) | st.builds(Dog)),
)


def containers(inner):
    return st.one_of(
        inner.map(lambda t: (list[t[0]], st.lists(t[1], max_size=3))),
        inner.map(lambda t: (Sequence[t[0]], st.lists(t[1], max_size=3))),
        inner.map(lambda t: (tuple[t[0], ...], st.lists(t[1], max_size=3).map(tuple))),
        inner.map(lambda t: (dict[str, t[0]], st.dictionaries(st.text(), t[1], max_size=3))),
        inner.map(lambda t: (t[0] | None, st.none() | t[1])),
        scalars.map(lambda t: (set[t[0]], st.sets(t[1], max_size=3))),
        st.tuples(inner, inner).map(
            lambda p: (tuple[p[0][0], p[1][0]], st.tuples(p[0][1], p[1][1]))
        ),
    )


def assert_portable(schema):
    assert not schema.keys() & {"$ref", "$defs", "$schema", "oneOf", "allOf"}
    assert schema.get("type") != "array" or "items" in schema
    children = [*schema.get("properties", {}).values(), *schema.get("anyOf", ())]
    children += [*schema.get("prefixItems", ()), schema.get("items")]
    for child in (*children, schema.get("additionalProperties")):
        if isinstance(child, dict):
            assert_portable(child)


@given(st.recursive(scalars | records, containers, max_leaves=4), st.data())
def test_any_schema_is_valid_and_portable_and_takes_every_value_of_its_type(kind, data):
    annotation, values = kind
    signature = signature_of(annotation)
    jsonschema.Draft202012Validator.check_schema(signature.input_schema)
    assert signature.input_schema["type"] == "object"
    assert_portable(signature.input_schema)
    for value in data.draw(st.lists(values, min_size=3, max_size=3)):
        arguments = {"x": json.loads(to_json(value))}
        jsonschema.Draft202012Validator(signature.input_schema).validate(arguments)
        assert signature.bind(arguments, None)[1] == {"x": value}


@given(
    st.recursive(scalars | records, containers, max_leaves=3),
    st.recursive(
        st.none() | st.booleans() | st.integers() | st.floats() | st.text(),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["x", "kind"]), inner),
        max_leaves=5,
    ),
)
def test_any_json_is_either_bound_or_refused_by_name(kind, value):
    try:
        outcome = list(signature_of(kind[0]).bind({"x": value}, None)[1])
    except ToolError as error:
        outcome = [error.message[0]]
    assert outcome == ["x"]


class Batch(pydantic.BaseModel, arbitrary_types_allowed=True):
    values: Annotated[npt.NDArray[np.float32], pydantic.AfterValidator(lambda a: a * 2)]
    frame: pd.DataFrame | None = pydantic.Field(None, alias="table")
    parts: list["Batch"] = []
    sizes: list[Annotated[np.ndarray, pydantic.AfterValidator(lambda a: a + 1)]] = []


def test_a_model_gets_real_arrays_and_frames_and_runs_its_own_checks_once():
    sent = {"values": "[1, 2]", "table": [{"a": 1}], "parts": [{"values": [3]}], "sizes": [[1]]}
    batch = bound(Batch, sent)
    assert type(batch) is type(batch.parts[0]) is Batch
    assert (batch.values.tolist(), batch.values.dtype) == ([2, 4], np.float32)
    assert batch.frame.to_dict("records") == [{"a": 1}]
    assert (batch.parts[0].values.tolist(), batch.sizes[0].tolist()) == ([6], [2])
    jsonschema.validate({"x": sent | {"values": [1, 2]}}, signature_of(Batch).input_schema)
    with pytest.raises(ToolError, match=r"x\.parts\.0\.values: "):
        bound(Batch, {"values": [1], "parts": [{"values": ["many"]}]})


def test_a_model_with_a_field_that_no_host_can_send_is_refused():
    class Job(pydantic.BaseModel, arbitrary_types_allowed=True):
        values: np.ndarray
        parser: json.JSONDecoder

    with pytest.raises(UsageError, match="`x`"):
        signature_of(Job)
