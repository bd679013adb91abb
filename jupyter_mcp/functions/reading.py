"""Reads a function's parameters, annotations and docstring into a `Signature`."""

import datetime
import decimal
import enum
import functools
import inspect
import json
import pathlib
import sys
import typing
from collections import ChainMap
from collections.abc import Callable, Iterator
from inspect import Parameter
from types import SimpleNamespace
from typing import Annotated, Any, get_args

from jupyter_mcp.context import Context
from jupyter_mcp.errors import UsageError
from jupyter_mcp.functions.docstrings import read_docstring
from jupyter_mcp.functions.explicit import precheck
from jupyter_mcp.functions.kinds import ANYTHING, NUMBER, Kind, UnsendableError, kind_of
from jupyter_mcp.functions.names import parameter_key
from jupyter_mcp.functions.outputs import output_schema
from jupyter_mcp.functions.schemas import Schema, is_secret
from jupyter_mcp.functions.signature import Input, Signature
from jupyter_mcp.redaction import is_secret_name

_EMPTY = Parameter.empty
_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
_LONGEST_DEFAULT = 500
# A default of one of these tells the type of a parameter that has no annotation.
_TELLING = (
    *(bool, str, list, tuple, set, frozenset, dict, decimal.Decimal, pathlib.Path),
    *(datetime.datetime, datetime.date, datetime.time, datetime.timedelta),
)


def describe(
    function: Callable[..., Any], namespace: dict[str, Any], input_schema: Schema | None = None
) -> Signature:
    """Describe any callable. Names in its annotations are looked up in `namespace` too.

    Raises:
        UsageError: It has a parameter that must be filled and that no host could send.
    """
    reader = _Reader(function, namespace, explicit=input_schema is not None)
    for parameter in reader.parameters:
        reader.read(parameter)
    return reader.signature(input_schema)


class _Reader:
    """Gathers the parts of a `Signature`, one parameter at a time."""

    def __init__(self, function: Any, namespace: dict[str, Any], explicit: bool) -> None:
        layers = list(_layers(function))
        partials = [layer for layer in layers if isinstance(layer, functools.partial)]
        self.title = getattr(layers[-1], "__name__", type(function).__name__)
        self.namespace = namespace
        self.explicit = explicit
        self.scope = ChainMap(getattr(layers[-1], "__globals__", {}), namespace, _FALLBACK_NAMES)
        self.bound = {name for partial in partials for name in partial.keywords}
        self.inspected = self._inspect(function)
        self.parameters = [
            p for p in self.inspected.parameters.values() if p.name not in self.bound
        ]
        self.description, self.notes = read_docstring(_docstring(layers))
        self.inputs: dict[str, Input] = {}
        self.properties: dict[str, Schema] = {}
        self.extras: Kind | None = None
        self.contexts: list[str] = []
        self.untyped: list[str] = []

    def _inspect(self, function: Any) -> inspect.Signature:
        if isinstance(function, functools.partial):
            # After `update_wrapper`, a partial would show the arguments that it has bound.
            function = functools.partial(function.func, *function.args, **function.keywords)
        try:
            if sys.version_info >= (3, 14):
                from annotationlib import Format

                return inspect.signature(function, annotation_format=Format.FORWARDREF)
            return inspect.signature(function)
        except (TypeError, ValueError):
            raise UsageError(
                f"Cannot read the parameters of {self.title}. Serve a function that calls it."
            ) from None

    def _resolve(self, annotation: Any) -> Any:
        """The annotation with its quoted parts evaluated. Prose counts as no annotation."""
        if isinstance(annotation, type):
            return annotation
        holder = SimpleNamespace(__annotations__={"it": annotation})
        try:
            return typing.get_type_hints(holder, {}, self.scope, include_extras=True)["it"]
        except SyntaxError:
            return _EMPTY
        except Exception as error:  # an annotation is the user's code
            raise UnsendableError(f"{type(error).__name__}: {error}") from error

    def read(self, parameter: Parameter) -> None:
        default, fallback = parameter.default, None
        try:
            annotation = _EMPTY if isinstance(default, Context) else parameter.annotation
            annotation = self._resolve(annotation)
            if isinstance(default, Context) or Context in (annotation, *get_args(annotation)):
                self.contexts.append(parameter.name)
                return
            if type(default).__name__ == "FieldInfo":  # `n: int = Field(5, ge=1)`
                annotation = Annotated[Any if annotation is _EMPTY else annotation, default]
                default, fallback = _field_default(default)
            kind = self._kind(parameter, annotation, default)
        except UnsendableError as error:
            if default is _EMPTY and parameter.kind not in _VARIADIC:
                raise self._refusal(parameter, error) from error
            return  # hosts never learn of it, and the function uses its default
        if parameter.kind is Parameter.VAR_KEYWORD:
            self.extras = kind
            return
        key = parameter.name
        if not self.explicit:
            key = parameter_key(key, self.inspected.parameters.keys() | self.inputs.keys())
        required = default is _EMPTY and parameter.kind not in _VARIADIC
        self.inputs[key] = Input(parameter.name, kind, required, fallback)
        self.properties[key] = self._property(parameter.name, kind, default)

    def _kind(self, parameter: Parameter, annotation: Any, default: Any) -> Kind:
        if parameter.kind is Parameter.VAR_POSITIONAL:
            annotation = list[Any if annotation is _EMPTY else annotation]  # type: ignore[misc]
        if annotation is not _EMPTY:
            return kind_of(annotation, self.namespace)
        if self.explicit or parameter.kind is Parameter.VAR_KEYWORD:
            return ANYTHING
        if default is _EMPTY or default is None or type(default) is object:
            self.untyped.append(parameter.name)
            return ANYTHING
        default = _unboxed(default)
        if isinstance(default, enum.Enum):
            return kind_of(type(default), self.namespace)
        for cls in _TELLING:
            if isinstance(default, cls):
                return kind_of(cls, self.namespace)
        if isinstance(default, int | float):
            return NUMBER
        raise UnsendableError

    def _property(self, name: str, kind: Kind, default: Any) -> Schema:
        schema = {key: value for key, value in kind.schema.items() if key != "default"}
        if name in self.notes:
            schema["description"] = self.notes[name]
        if default is not _EMPTY and default is not None:
            try:
                text = json.dumps(default, default=_as_json, allow_nan=False, ensure_ascii=False)
            except (TypeError, ValueError, RecursionError):
                return schema
            if len(text) <= _LONGEST_DEFAULT and not self._is_secret(name, default, text):
                schema["default"] = json.loads(text)
        return schema

    def _is_secret(self, name: str, default: Any, text: str) -> bool:
        if is_secret(name, json.loads(text)):
            return True
        # As in `def fetch(k=API_KEY)`, where only the variable's name gives it away.
        return isinstance(default, str) and any(
            value is default and is_secret_name(variable)
            for variable, value in list(self.namespace.items())
        )

    def _refusal(self, parameter: Parameter, error: UnsendableError) -> UsageError:
        annotation = inspect.formatannotation(parameter.annotation)
        opening = f"Cannot serve {self.title}: its parameter `{parameter.name}`"
        if error.args:
            return UsageError(
                f"{opening} has the annotation {annotation}, which fails ({error}). "
                "Run the cell that defines or imports it first."
            )
        return UsageError(
            f"{opening} is a {annotation}, which no host can send as JSON. Give it a default, "
            "or bind it with functools.partial."
        )

    def signature(self, input_schema: Schema | None) -> Signature:
        derived: Schema = {"type": "object", "properties": self.properties}
        if required := [key for key, wanted in self.inputs.items() if wanted.required]:
            derived["required"] = required
        derived["additionalProperties"] = bool(self.extras) and (self.extras.schema or True)  # type: ignore[union-attr]
        unnamed = [Parameter.POSITIONAL_ONLY]
        if any(parameter.kind is Parameter.VAR_POSITIONAL for parameter in self.parameters):
            unnamed += Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL  # type: ignore[arg-type]
        return Signature(
            description=self.description,
            input_schema=derived if input_schema is None else input_schema,
            untyped=tuple(self.untyped),
            output_schema=self._output_schema,
            inputs=self.inputs,
            extras=self.extras,
            reserved=frozenset(self.bound | self.inspected.parameters.keys())
            if self.extras
            else frozenset(),
            contexts=tuple(self.contexts),
            positional=tuple(p for p in self.parameters if p.kind in unnamed),
            precheck=None if input_schema is None else precheck(input_schema),
        )

    def _output_schema(self) -> Schema:
        try:
            annotation = self._resolve(self.inspected.return_annotation)
        except UnsendableError:
            annotation = _EMPTY
        return output_schema(Any if annotation is _EMPTY else annotation, self.namespace)


_FALLBACK_NAMES = {"Context": Context}  # often imported only for type checkers


def _layers(function: Any) -> Iterator[Any]:
    """`function`, and in turn each callable that it wraps."""
    for _ in range(100):
        yield function
        if isinstance(function, functools.partial):
            function = function.func
        elif inspect.ismethod(function):
            function = function.__func__
        elif hasattr(function, "__wrapped__"):
            function = function.__wrapped__
        elif inspect.isfunction(call := inspect.getattr_static(type(function), "__call__", None)):
            function = call
        else:
            return


def _docstring(layers: list[Any]) -> str:
    """The outermost function's own, or else a callable object's."""
    ranked = sorted(layers, key=lambda layer: layer.__doc__ == type(layer).__doc__)
    docs = (
        layer.__doc__
        for layer in ranked
        if type(layer).__module__ != "functools" or "__doc__" in vars(layer)
    )
    return next((doc for doc in docs if isinstance(doc, str) and doc), "")


def _field_default(field: Any) -> tuple[Any, Callable[[], Any] | None]:
    if field.is_required():
        return _EMPTY, None
    fallback = functools.partial(field.get_default, call_default_factory=True)
    return (None if field.default_factory else field.default), fallback


def _unboxed(value: Any) -> Any:
    """A NumPy scalar as Python's own."""
    numpy = sys.modules.get("numpy")
    return value.item() if numpy and isinstance(value, numpy.generic) else value


def _as_json(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, decimal.Decimal):
        return str(value)
    if (plain := _unboxed(value)) is not value:
        return plain
    raise TypeError
