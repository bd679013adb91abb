"""Rewrites annotations that are common in notebooks into types that pydantic supports.

This covers frames, arrays and NumPy scalars, classes with such a field, `typing.TypedDict` before
Python 3.12, and informal annotations such as `[str]`.
"""

import collections.abc
import dataclasses
import datetime
import numbers
import sys
import typing
from collections.abc import Callable
from types import GenericAlias, NoneType, SimpleNamespace, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import typing_extensions
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    PydanticUserError,
    TypeAdapter,
    WithJsonSchema,
)
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core.core_schema import EnumSchema, IsInstanceSchema

from jupyter_mcp.protocol.values.libraries import package_of
from jupyter_mcp.protocol.values.tables import TABLE_SCHEMA

_RECORDS = Annotated[list[dict[str, Any]], Field(description="A table, as one object per row.")]
_NESTED = Annotated[list[Any], Field(description="An array, as a list or as nested lists.")]
_SCALARS = {"b": bool, "i": int, "u": int, "f": float, "U": str}
_ABSTRACT: dict[type, Any] = {numbers.Integral: int, numbers.Real: float, numbers.Number: float}
_NOT_FINITE = {"NaN", "Infinity", "-Infinity"}
_LAZY = (collections.abc.Iterable, collections.abc.Collection)


def adapt_annotation(annotation: Any, namespace: dict[str, Any], *, results: bool) -> Any:
    """Return an equivalent of `annotation` that pydantic supports.

    `results` selects the form for return values instead of the form for arguments.
    """
    return _Rewriter(namespace, results).rewrite(annotation)


class SchemaGenerator(GenerateJsonSchema):
    """Pydantic's schema generator, extended for numbered enums and for frames and arrays."""

    def enum_schema(self, schema: EnumSchema) -> JsonSchemaValue:
        """Add the members' names to the description, since numbers alone mean nothing."""
        described = super().enum_schema(schema)
        members = schema["members"]
        numbered = [f"{item.value} is {item.name}" for item in members if type(item.value) is int]
        if numbered:
            described["description"] = (
                f"{described.get('description', '')} {', '.join(numbered)}.".lstrip()
            )
        return described

    def is_instance_schema(self, schema: IsInstanceSchema) -> JsonSchemaValue:
        """Describe a field that a model allows only through `arbitrary_types_allowed`."""
        adapted = adapt_annotation(schema["cls"], {}, results=self.mode == "serialization")
        if adapted is schema["cls"]:
            return super().is_instance_schema(schema)
        return TypeAdapter(adapted).json_schema(mode=self.mode)


@dataclasses.dataclass
class _Rewriter:
    """Rewrites one annotation recursively. `seen` ends the recursion for self-referring classes."""

    namespace: dict[str, Any]
    results: bool
    seen: dict[type, Any] = dataclasses.field(default_factory=dict)

    def rewrite(self, annotation: Any) -> Any:
        annotation = _as_meant(annotation)
        origin, arguments = get_origin(annotation), get_args(annotation)
        if origin is Annotated:
            inner, *notes = arguments
            notes = [Field(description=note) if isinstance(note, str) else note for note in notes]
            return Annotated[self.rewrite(inner), *notes]
        cls = origin or annotation
        if getattr(cls, "__module__", "").startswith("numpy"):
            return self._numpy(annotation)
        if origin is None:
            return self._class(cls) if isinstance(cls, type) else annotation
        if origin is Literal:
            return annotation
        if origin is collections.abc.Callable:  # its `[int]` lists parameters
            return annotation
        rewritten = tuple(map(self.rewrite, arguments))
        if origin in _LAZY:  # pydantic would check the items only once the function ran
            origin = list
        elif rewritten == arguments:
            return annotation
        origin = Union if origin is UnionType else origin
        return origin[rewritten[0] if len(rewritten) == 1 else rewritten]

    def _class(self, cls: type) -> Any:
        if cls in self.seen:
            return self.seen[cls]
        if frame := _frame(cls):
            return Annotated[Any, WithJsonSchema(TABLE_SCHEMA)] if self.results else frame
        if time := _time(cls):
            return str if self.results else time
        if typing_extensions.is_typeddict(cls):
            return self._typed_dict(cls, cls.__required_keys__)  # type: ignore[attr-defined]
        if self.results and issubclass(cls, tuple) and hasattr(cls, "_fields"):
            return self._typed_dict(cls, cls._fields)
        if dataclasses.is_dataclass(cls) and not hasattr(cls, "__pydantic_fields__"):
            return self._dataclass(cls)
        if issubclass(cls, BaseModel) and not self.results and not _has_schema(cls):
            return self._model(cls)
        return list if cls in _LAZY else _ABSTRACT.get(cls, cls)

    def _hints(self, cls: type) -> dict[str, Any]:
        module = getattr(sys.modules.get(cls.__module__), "__dict__", {})
        scope = module | {cls.__name__: cls}
        hints = typing.get_type_hints(cls, self.namespace, scope, include_extras=True)
        return {
            name: hint for name, hint in hints.items() if get_origin(hint) is not typing.ClassVar
        }

    def _typed_dict(
        self, cls: type, required: Any, build: Callable[[Any], Any] | None = None
    ) -> Any:
        """Return a TypedDict with the rewritten fields of `cls`.

        `build`, if given, turns the validated dict into an instance.
        """
        # Register the TypedDict while it is still empty, in case a field refers to `cls`.
        typed_dict = typing.cast(Any, typing_extensions.TypedDict)(cls.__name__, {})
        self.seen[cls] = Annotated[typed_dict, AfterValidator(build)] if build else typed_dict
        typed_dict.__doc__ = None if build else cls.__doc__
        typed_dict.__annotations__ = {
            name: self.rewrite(hint) for name, hint in self._hints(cls).items()
        }
        typed_dict.__required_keys__ = frozenset(required)
        return self.seen[cls]

    def _dataclass(self, cls: Any) -> Any:
        self.seen[cls] = cls
        hints = self._hints(cls)
        if all(self.rewrite(hint) == hint for hint in hints.values()):
            return cls
        required = [
            field.name
            for field in dataclasses.fields(cls)
            if field.init and field.default is field.default_factory is dataclasses.MISSING
        ]
        return self._typed_dict(cls, required, _converter(lambda fields: cls(**fields)))

    def _model(self, cls: type[BaseModel]) -> Any:
        """Wrap a model so that its frame and array fields are converted before it validates.

        The model itself is kept, so that its own validators run exactly once.
        """

        def fill(sent: Any) -> Any:
            return sent | adapter.validate_python(sent) if isinstance(sent, dict) else sent

        self.seen[cls] = Annotated[cls, BeforeValidator(fill)]
        keyed = {
            key: field.annotation
            for name, field in cls.model_fields.items()
            for key in (name, field.validation_alias)
            if isinstance(key, str) and not _has_schema(field.annotation)
        }
        bare = typing.get_type_hints(SimpleNamespace(__annotations__=keyed), self.namespace)
        fields = {key: self.rewrite(hint) for key, hint in bare.items()}
        typed_dict = typing.cast(Any, typing_extensions.TypedDict)(
            cls.__name__, fields, total=False
        )
        adapter = TypeAdapter(typed_dict)
        return self.seen[cls]

    def _numpy(self, annotation: Any) -> Any:
        numpy = sys.modules["numpy"]
        if isinstance(annotation, type) and issubclass(annotation, numpy.generic):
            if annotation in (numpy.floating, numpy.number, numpy.integer):
                return int if annotation is numpy.integer else float
            plain = _SCALARS[numpy.dtype(annotation).kind]
            return _built(plain, annotation)
        if "array" not in repr(annotation).lower():
            return annotation
        dtype = _element_type(annotation, numpy)
        return _built(_NESTED, lambda items: _array(numpy, items, dtype))


def _as_meant(annotation: Any) -> Any:
    """Correct a common mistake in an annotation, such as `any` for `Any`."""
    if annotation is any:
        return Any
    if annotation is datetime:  # the module
        return datetime.datetime
    if type(annotation) is list and len(annotation) == 1:
        return GenericAlias(list, annotation[0])
    return annotation


def _has_schema(annotation: Any) -> bool:
    try:
        TypeAdapter(annotation).json_schema()
    except PydanticUserError:
        return False
    return True


def _frame(cls: Any) -> Any:
    """Return the pydantic type for a frame or series class, or None for any other class."""
    library = package_of(cls)
    match library, cls.__name__:
        case "pandas", "DataFrame":
            return _built(_RECORDS, lambda rows: cls(_records(rows)))
        case "polars", "DataFrame":
            return _built(_RECORDS, lambda rows: cls(_records(rows), infer_schema_length=None))
        case "pyarrow", "Table" | "RecordBatch":
            return _built(_RECORDS, lambda rows: cls.from_pydict(_columns(rows)))
        case "pandas", "Series":
            return _built(
                list[Any] | dict[str, Any],
                lambda items: cls(_numbers(items) if isinstance(items, list) else items),
            )
        case "polars", "Series":
            return _built(list[Any], lambda items: cls(_numbers(items), strict=False))
        case "pyarrow", "Array":
            return _built(list[Any], lambda items: sys.modules[library].array(_numbers(items)))
    return None


def _time(cls: Any) -> Any:
    """Return the pydantic type for pandas' Timestamp or Timedelta, or None for any other class."""
    match package_of(cls), cls.__name__:
        case "pandas", "Timedelta":
            return _built(datetime.timedelta, cls)
        case "pandas", "Timestamp":
            text = Annotated[str, WithJsonSchema({"type": "string", "format": "date-time"})]

            def parse(sent: str) -> Any:
                cls.fromisoformat(sent)  # refuses text that is not ISO 8601
                return cls(sent)  # keeps the nanoseconds

            return _built(text, parse)
    return None


def _columns(rows: list[dict[str, Any]]) -> dict[str, list[Any]]:
    """Turn rows into columns. Arrow alone would take the column names from the first row only."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: _numbers([row.get(name) for row in rows]) for name in names}


def _records(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    columns = _columns(rows)
    return [{name: columns[name][index] for name in row} for index, row in enumerate(rows)]


def _numbers(values: list[Any]) -> list[Any]:
    """Convert "NaN", "Infinity" and "-Infinity" to floats in a list that is otherwise numbers.

    Results encode those floats as text, so a model may send them back that way.
    """
    texts = {value for value in values if type(value) is str}
    others = set(map(type, values)) - {str, NoneType}
    if not (texts and texts <= _NOT_FINITE and others and others <= {int, float}):
        return values
    return [float(value) if type(value) is str else value for value in values]


def _element_type(annotation: Any, numpy: Any) -> Any:
    if isinstance(annotation, type) and annotation in numpy.sctypeDict.values():
        return annotation
    found = (_element_type(argument, numpy) for argument in get_args(annotation))
    return next(filter(None, found), None)


def _array(numpy: Any, items: list[Any], dtype: Any) -> Any:
    """Build a NumPy array, refusing items that an integer or bool `dtype` would alter."""
    array = numpy.array(items)
    if dtype is None and array.dtype.kind in "OU":  # as one null or "NaN" among numbers makes it
        given = [
            item
            for item in _numbers(numpy.array(items, object).ravel().tolist())
            if item is not None
        ]
        if given and all(
            type(item) is float or (type(item) is int and abs(item) <= 2**53) for item in given
        ):
            return numpy.array(items, float)
    if dtype is None:
        return array
    converted = numpy.array(items, dtype)
    if converted.dtype.kind in "iub" and array.dtype.kind != "U" and (converted != array).any():
        raise ValueError(f"some items do not fit {converted.dtype}")
    return converted


def _built(sent: Any, build: Callable[[Any], Any]) -> Any:
    """Return a type that is validated as `sent`, and then converted by calling `build`."""
    return Annotated[sent, AfterValidator(_converter(build))]


def _converter(build: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """Wrap `build` to raise only ValueError, which pydantic reports as an invalid argument."""

    def convert(value: Any) -> Any:
        try:
            return build(value)
        except Exception as error:  # each library raises its own types
            raise ValueError(str(error)[:200]) from error

    return convert
