"""The interface that hides the differences between pandas, polars and Arrow frames.

SQL must see exactly the values that the frame holds. A column that cannot be shown exactly fails
only the queries that use it, with the reason; the other columns stay readable.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import tzinfo
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import duckdb
from duckdb import DuckDBPyConnection as Cursor
from duckdb import DuckDBPyRelation as Relation
from duckdb.sqltypes import DuckDBPyType

from jupyter_mcp.data.frames.digests import digest
from jupyter_mcp.data.frames.objects import cast_from_text, holds_nothing
from jupyter_mcp.data.frames.outcome import Outcome
from jupyter_mcp.data.sql.categories import Orders, as_enum, has_own_order
from jupyter_mcp.data.sql.names import quote
from jupyter_mcp.data.sql.nesting import rewritten
from jupyter_mcp.data.sql.references import Words, needed_columns
from jupyter_mcp.data.sql.unreadable import UnreadableValues, failing_column
from jupyter_mcp.data.sql.zone_names import zone_name
from jupyter_mcp.errors import ToolError

_DAY = 86_400 * 10**6  # microseconds


class ReadableColumn(NamedTuple):
    """A column in a form that DuckDB reads exactly.

    Attributes:
        type: The SQL type to cast the values to, if they were converted to text.
        has_months: Whether the values are calendar intervals rather than fixed durations.
    """

    values: Any
    type: str | None = None
    has_months: bool = False

    def sql(self, column: str, scanned: DuckDBPyType) -> str:
        """Return SQL for the column's real values, given the type that DuckDB scanned."""
        if self.type:
            return cast_from_text(column, self.type)
        return column if self.has_months else rewritten(column, scanned, _in_days)


class Frame(ABC):
    """A wrapper around the user's table or series, `value`. No method changes `value`.

    The wrapper of a live variable lasts for only one request, so it may cache what it computes.
    """

    def __init__(self, value: Any) -> None:
        self.value = value
        self._untouched: Mapping[int, int] = {}

    @property
    def rows(self) -> int:
        return len(self.value)

    @property
    def is_series(self) -> bool:
        """Whether `value` is a series, which cannot get a second column."""
        return False

    @property
    def _index_columns(self) -> int:
        """The number of index levels that SQL sees as columns, before the others."""
        return 0

    @property
    @abstractmethod
    def size(self) -> int:
        """The approximate size in bytes, not counting the Python objects in the cells."""

    def copy(self, earlier: "Frame | None" = None) -> Self:
        """Return a copy that no write to this frame, or to its underlying arrays, can alter.

        The copy shares the Python objects in the cells, but `same_as` detects an edit inside such
        an object. `earlier` is a frame that nothing will alter, such as an older copy. A library
        may take identical columns from there, so that a series of changes keeps them only once.
        """
        return self._copy().with_digest()

    def value_for_user(self, replaced: "Frame | None") -> Any:
        """Return a copy of `value`, so that the user's later edits cannot alter this frame.

        `replaced` is the variable's present frame. If this frame came from `patched`, the caller
        must have checked that `replaced` is identical to the frame that was patched. The columns
        that the change left alone are then taken from `replaced`, and not copied a second time.
        """
        if replaced is None or not self._untouched:
            return self._copy().value
        return self._copy_sharing(replaced, self._untouched)

    def noting_untouched(self, outcome: Outcome, origin: "Frame") -> Self:
        """Record the columns of `origin` that `outcome`, which made this frame, left alone.

        Return self.
        """
        if outcome.origin == outcome.name and not (outcome.added or outcome.removed):
            levels = range(origin._index_columns)
            columns = (column for column in outcome.columns if column.source not in levels)
            self._untouched = {
                place: column.source - len(levels)
                for place, column in enumerate(columns)
                if column.source is not None and not (column.is_rewritten or column.changed)
            }
        return self

    @abstractmethod
    def _copy_sharing(self, other: Any, places: Mapping[int, int]) -> Any:
        """Copy `value`, taking some columns from the frame `other` without copying them.

        `places` maps the position of a column here to the position of the same values in `other`.
        These positions do not count the levels of an index.
        """

    def with_digest(self) -> Self:
        """Hash the objects in the cells now, so that later edits can be detected. Return self."""
        _ = self._digest
        return self

    def same_as(self, other: Self) -> bool:
        """Return True if two frames of one library are identical.

        Labels, types and the contents of objects all count, and NaN differs from null.
        """
        return self._same_cells(other) and self._digest == other._digest

    def was_edited(self) -> bool:
        """Return True if an object in a cell was edited in place after `with_digest`."""
        return self._digest != digest(self._mutable_columns())

    @cached_property
    def _digest(self) -> bytes:
        return digest(self._mutable_columns())

    def _mutable_columns(self) -> Iterable[Sequence[Any]]:
        """Return the columns whose cells may hold objects that can be edited in place."""
        return ()

    @abstractmethod
    def _copy(self) -> Self:
        """Copy the frame's arrays, but not the Python objects in its cells."""

    @abstractmethod
    def _same_cells(self, other: Self) -> bool:
        """Compare labels, types and values. Python objects are compared by identity."""

    @property
    @abstractmethod
    def names(self) -> list[str]:
        """Each column's name in SQL."""

    @abstractmethod
    def column(self, place: int) -> Any:
        """Return the values of the column at index `place` of `names`."""

    @abstractmethod
    def column_zones(self) -> Iterable[tzinfo | str | None]:
        """Return each column's time zone, or None. Every query calls this, so keep it fast."""

    @abstractmethod
    def categories(self, values: Any) -> Sequence[str]:
        """Return a column's categories in sort order, if it has categories that are text."""

    def objects(self, values: Any) -> Sequence[Any] | None:
        """Return the cells of a column of Python objects, or None for any other column."""
        return None

    def is_untyped(self, values: Any) -> bool:
        """Return True if a column has no type of its own and no value to infer a type from."""
        objects = self.objects(values)
        return objects is not None and holds_nothing(objects)

    def with_objects(self, columns: Mapping[str, Sequence[Any]]) -> Self:
        """Return this frame with the named columns replaced by columns of Python objects.

        A library that cannot hold Python objects returns the frame unchanged.
        """
        return self

    def category_codes(self, values: Any) -> Any:
        """Return a column as indexes into its `categories`, which DuckDB reads faster than text.

        The default returns the column unchanged.
        """
        return values

    @abstractmethod
    def readable(self, values: Any) -> ReadableColumn:
        """Prepare one column for `scan`, or raise `UnreadableValues`."""

    @abstractmethod
    def zeros(self) -> Any:
        """Return a column of zeros, to take the place of an unreadable column in `scan`."""

    @abstractmethod
    def scan(self, cursor: Cursor, columns: dict[str, Any]) -> Relation:
        """Return a DuckDB relation over columns that `readable` has prepared."""

    @abstractmethod
    def patched(self, outcome: Outcome) -> Self:
        """Return a new frame with the changes in `outcome`, and everything else as it is here."""

    @classmethod
    @abstractmethod
    def create(cls, outcome: Outcome) -> Self:
        """Build a frame from the outcome of a new table."""

    @abstractmethod
    def is_finer_than_sql(self, values: Any) -> bool:
        """Return True if a column of durations has nanoseconds, which SQL's INTERVAL drops."""

    def columns(self, words: Words = None) -> dict[str, Any]:
        """Return the columns that a query with these `words` needs, by name; by default all."""
        return {name: self.column(at) for name, at in needed_columns(self.names, words).items()}

    def zones(self) -> dict[str, str]:
        """Return the time zone of each column that has one."""
        pairs = zip(self.names, self.column_zones(), strict=True)
        return {name: zone_name(zone) for name, zone in pairs if zone}

    def inherit_index_role(self, other: "Frame") -> None:  # noqa: B027 (for pandas only)
        """Keep hiding the index from SQL if it only held row numbers in `other`.

        `other` is a frame that a change or an undo bound to this variable. A DELETE leaves gaps in
        the row numbers, which would otherwise make the index look like data.
        """

    def attach(self, cursor: Cursor, name: str, words: Words = None) -> Orders:
        """Register this frame on `cursor` as the temporary view `name`.

        Only the columns that a query with these `words` needs are converted. Return the categories
        of each column whose order is not alphabetical.
        """
        columns = self.columns(words)
        if not columns:
            raise ToolError(f"{name} has no columns, and so is no table to SQL.")
        orders: dict[str, Sequence[str]] = {}
        ready: dict[str, ReadableColumn] = {}
        reasons: dict[str, str] = {}
        for column, values in columns.items():
            try:
                is_named = words is None or column.lower() in words
                if is_named and has_own_order(order := self.categories(values)):
                    orders[column] = order
                    values = self.category_codes(values)
                ready[column] = self.readable(values)
            except UnreadableValues as error:
                reasons[column] = f"it holds {error}"
        relation = self._scan_or_explain(cursor, columns, ready, reasons)
        selected = {}
        for column, sql_type in zip(columns, relation.types, strict=True):
            if column in reasons:
                sql = failing_column(name, column, reasons[column])
            elif column in orders and sql_type.id != "enum":
                sql = as_enum(cursor, quote(column), sql_type.id, orders[column])
            else:
                sql = ready[column].sql(quote(column), sql_type)
            selected[quote(column)] = sql
        if any(sql != column for column, sql in selected.items()):  # DuckDB binds each projection
            relation = relation.project(", ".join(f"{sql} AS {c}" for c, sql in selected.items()))
        cursor.register(name, relation)
        return orders

    def _scan_or_explain(
        self,
        cursor: Cursor,
        columns: dict[str, Any],
        ready: dict[str, ReadableColumn],
        reasons: dict[str, str],
    ) -> Relation:
        """Scan the columns, replacing each column that DuckDB refuses with zeros.

        Add the reason for each refused column to `reasons`.
        """

        def scan_all() -> Relation:
            prepared = {
                name: self.zeros() if name in reasons else ready[name].values for name in columns
            }
            return self.scan(cursor, prepared)

        if (relation := _unless_unsupported(scan_all)) is not None:
            return relation
        for column, found in ready.items():
            if _unless_unsupported(partial(self.scan, cursor, {column: found.values})) is None:
                reasons[column] = _type_of(columns[column])
        return scan_all()


def _unless_unsupported(scan: Callable[[], Relation]) -> Relation | None:
    """Return the result of `scan`, or None if DuckDB cannot read the data."""
    try:
        return scan()
    except (duckdb.InterruptException, duckdb.OutOfMemoryException):
        raise
    except duckdb.Error:
        return None


def _in_days(value: str, sql_type: DuckDBPyType) -> str:
    """Return SQL that expresses a duration as days and microseconds.

    An INTERVAL has separate fields for months, days and microseconds. DuckDB fills them differently
    for pandas and Arrow, so `extract(day FROM took)` would depend on the frame's library.
    """
    if sql_type.id != "interval":
        return value
    length = f"epoch_us({value})"
    return f"(to_days(({length} // {_DAY})::INTEGER) + to_microseconds({length} % {_DAY}))"


def only_zone(zones: Iterable[tzinfo | str | None]) -> tzinfo | str | None:
    """Return the one time zone among `zones`, or None if there are none or several."""
    by_name = {str(zone): zone for zone in zones if zone}
    return by_name.popitem()[1] if len(by_name) == 1 else None


def _type_of(values: Any) -> str:
    return str(values.dtype if hasattr(values, "dtype") else values.type)
