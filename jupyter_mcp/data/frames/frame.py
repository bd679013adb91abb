"""What each library's frames can do, and which library a value belongs to."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import tzinfo
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Self

import duckdb
from duckdb import DuckDBPyConnection as Cursor
from duckdb import DuckDBPyRelation as Relation

from jupyter_mcp.data.categories import Orders, as_enum, has_own_order
from jupyter_mcp.data.changes.outcome import Column, Outcome
from jupyter_mcp.data.names import quote
from jupyter_mcp.data.needs import Words, needed_columns
from jupyter_mcp.data.zones import zone_name
from jupyter_mcp.errors import ToolError
from jupyter_mcp.results.libraries import library_of

# SQL for the values of some columns.
Casts = Mapping[str, str]

_TABLE_TYPES = {
    "pandas": ("DataFrame", "Series"),
    "polars": ("DataFrame", "Series"),
    "pyarrow": ("Table", "RecordBatch"),
}


class Frame(ABC):
    """A table or series of the user's, which is `value`. No method changes it.

    One that wraps a live variable lasts for one request, so what it works out can be cached.
    """

    def __init__(self, value: Any) -> None:
        self.value = value

    @property
    def rows(self) -> int:
        return len(self.value)

    @property
    @abstractmethod
    def size(self) -> int:
        """Its bytes, without those of the objects in it."""

    @abstractmethod
    def copy(self) -> Self:
        """A frame that no write to this one, or to the arrays behind it, can reach."""

    @abstractmethod
    def same_as(self, other: Self) -> bool:
        """Whether two frames of one type are identical: labels, types, NaN and null."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Each column's name in SQL."""

    @abstractmethod
    def column(self, place: int) -> Any:
        """The values of the column at this place among `names`."""

    @abstractmethod
    def column_zones(self) -> Iterable[tzinfo | str | None]:
        """Each column's time zone. Every query asks, so it must be quick."""

    @abstractmethod
    def categories(self, values: Any) -> Sequence[str]:
        """The categories by which a column sorts, if SQL sees them as text."""

    def coded(self, values: Any) -> Any:
        """A column as places among its `categories`, if those are at hand. SQL is faster so."""
        return values

    @abstractmethod
    def register(
        self, cursor: Cursor, name: str, columns: dict[str, Any], casts: Casts
    ) -> None: ...

    @abstractmethod
    def patched(self, outcome: Outcome) -> Self:
        """A frame like this one, with only the differences that `outcome` has."""

    @classmethod
    @abstractmethod
    def create(cls, outcome: Outcome) -> Self:
        """A frame of a new table."""

    @abstractmethod
    def is_finer_than_sql(self, values: Any) -> bool:
        """Whether a column has nanoseconds which SQL does not see."""

    def columns(self, words: Words = None) -> dict[str, Any]:
        """The columns that `words` name, or all."""
        return {name: self.column(at) for name, at in needed_columns(self.names, words).items()}

    def zones(self) -> dict[str, str]:
        """The time zone of each column that has one."""
        pairs = zip(self.names, self.column_zones(), strict=True)
        return {name: zone_name(zone) for name, zone in pairs if zone}

    def continues(self, other: "Frame") -> None:  # noqa: B027 (only pandas has an index)
        """Learn from the frame that a change gave this variable, if this is still that one."""

    def attach(self, cursor: Cursor, name: str, words: Words = None) -> Orders:
        """Make this the temporary view `name`."""
        columns = self.columns(words)
        if not columns:
            raise ToolError(f"{name} has no columns, and so is no table to SQL.")
        named = (column for column in columns if words is None or column.lower() in words)
        found = {column: self.categories(columns[column]) for column in named}
        orders = {column: order for column, order in found.items() if has_own_order(order)}
        columns |= {column: self.coded(columns[column]) for column in orders}
        if (error := self._failure(cursor, name, columns)) is None:
            if orders:
                self._keep_orders(cursor, name, columns, orders)
            return orders
        for column, values in columns.items():
            if self._failure(cursor, name, {column: values}):
                raise ToolError(
                    f"SQL cannot read the column {quote(column)} of {name} ({_type_of(values)})."
                    " The notebook's user can convert it, or share a frame without it.",
                    "UNSUPPORTED_COLUMN",
                )
        raise error

    def _keep_orders(
        self, cursor: Cursor, name: str, columns: dict[str, Any], orders: Orders
    ) -> None:
        """By itself, DuckDB keeps only the order of pandas' strings, and not beside Arrow's."""
        kinds = cursor.sql(f"FROM {quote(name)}").types
        if casts := {
            column: as_enum(cursor, quote(column), kind.id, orders[column])
            for column, kind in zip(columns, kinds, strict=True)
            if column in orders and kind.id != "enum"
        }:
            self.register(cursor, name, columns, casts)

    def _failure(self, cursor: Cursor, name: str, columns: dict[str, Any]) -> duckdb.Error | None:
        try:
            self.register(cursor, name, columns, {})
        except (duckdb.InterruptException, duckdb.OutOfMemoryException):
            raise
        except duckdb.Error as error:
            return error
        return None


def with_casts(table: object, casts: Casts, read: Callable[[Any], Relation]) -> object:
    """What to register. A relation takes another pass over a column of objects."""
    listed = ", ".join(f"{value} AS {quote(column)}" for column, value in casts.items())
    return read(table).project(f"* REPLACE ({listed})") if casts else table


def _type_of(values: Any) -> str:
    return str(values.dtype if hasattr(values, "dtype") else values.type)


def fresh_values(outcome: Outcome, column: Column) -> Relation:
    """The new values of a column, in a type that frames have."""
    relation, name = outcome.fresh(column), quote(column.name)

    def has(condition: str) -> bool:
        return bool(relation.filter(condition).limit(1).fetchall())

    # A sum of integers is a HUGEINT, which no library has.
    if column.type == "HUGEINT" and not has(f"{name} NOT BETWEEN {-(2**63)} AND {2**63 - 1}"):
        return relation.project(f"{name}::BIGINT AS {name}")
    is_moment = relation.types[0].id.startswith(("date", "timestamp"))
    if is_moment and has(f"NOT regexp_matches({name}::VARCHAR, '^[0-9]{{4}}-[^B]*$')"):
        raise cannot_hold(column.name, column.type, "Python's years go from 1 to 9999.")
    if column.type == "INTERVAL" and has(f"year({name}) <> 0 OR month({name}) <> 0"):
        raise cannot_hold(column.name, column.type, "A month has no fixed length. Give days.")
    return relation


def note_first_values(outcome: Outcome, column: Column, kind: object) -> None:
    outcome.notes.append(f"{column.name} held only nulls, and becomes {kind}.")


def cannot_hold(column: str, kind: object, advice: str = "") -> ToolError:
    advice = advice or "Give it another type first, with ALTER TABLE … ALTER COLUMN … TYPE."
    return ToolError(
        f"The column {quote(column)} is {kind} in the notebook, and cannot hold a new value "
        f"exactly. {advice}",
        "INEXACT_VALUE",
    )


def not_one_column(outcome: Outcome) -> ToolError:
    return ToolError(
        f"{outcome.name} is a Series, which has one column of values. Use CREATE TABLE … AS.",
        "UNSUPPORTED_SQL",
    )


def as_frame(value: object) -> Frame | None:
    """`value` as a frame, if it is one. Only a library that is loaded can have made it."""
    for library, names in _TABLE_TYPES.items():
        module = library_of(value, library)
        if module and issubclass(type(value), tuple(getattr(module, name) for name in names)):
            return frame_type(library)(value)
    return None


def frame_type(library: str | None = None) -> type[Frame]:
    """The frames of `library`; by default of the first that is in use, or else installed."""
    if library is None:
        loaded = [name for name in _TABLE_TYPES if name in sys.modules]
        library = next(filter(find_spec, [*loaded, *_TABLE_TYPES]), None)
    if library not in _TABLE_TYPES or not find_spec(library):
        raise ToolError("A table in the notebook needs pandas, polars or pyarrow, installed.")
    kind: type[Frame] = import_module(f"{__package__}.{library}_frames").FRAME
    return kind
