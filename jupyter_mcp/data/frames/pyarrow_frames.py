"""The `Frame` for pyarrow, and functions for Arrow columns, which pandas frames can have too."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import tzinfo
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import pyarrow as pa
import pyarrow.compute as pc
from duckdb import DuckDBPyConnection as Cursor
from duckdb import DuckDBPyRelation as Relation

from jupyter_mcp.data.frames.frame import Frame, ReadableColumn, only_zone
from jupyter_mcp.data.frames.new_values import cannot_hold, new_values, note_first_values
from jupyter_mcp.data.frames.outcome import ColumnOutcome, Outcome
from jupyter_mcp.data.frames.positions import Positions
from jupyter_mcp.data.sql.categories import enum_orders
from jupyter_mcp.data.sql.names import column_names
from jupyter_mcp.data.sql.zone_names import ZONED_TYPES, known_to_python


class ArrowFrame(Frame):
    """A pyarrow Table or RecordBatch."""

    @property
    def _table(self) -> Any:
        return pa.table(self.value) if isinstance(self.value, pa.RecordBatch) else self.value

    @property
    def size(self) -> int:
        return int(self.value.get_total_buffer_size())

    def _copy(self) -> Self:
        # Arrow never writes to its buffers, but they may be those of a NumPy array.
        return self._like([_copied(column) for column in self._table.columns], self.value.schema)

    def _copy_sharing(self, other: Self, places: Mapping[int, int]) -> Any:
        columns = [
            other.column(places[place]) if place in places else _copied(column)
            for place, column in enumerate(self._table.columns)
        ]
        return self._like(columns, self.value.schema).value

    def _like(self, columns: list[Any], schema: Any) -> Self:
        """Wrap these columns in the same class as `value`: a Table or a RecordBatch."""
        if isinstance(self.value, pa.RecordBatch):
            columns = [column.combine_chunks() for column in columns]
        return type(self)(type(self.value).from_arrays(columns, schema=schema))

    def _same_cells(self, other: Self) -> bool:
        return self.value.schema.equals(other.value.schema, check_metadata=True) and all(
            map(same_values, self._table.columns, other._table.columns)
        )

    @cached_property
    def names(self) -> list[str]:
        return column_names(self.value.schema.names)

    def column(self, place: int) -> Any:
        return self._table.column(place)

    def column_zones(self) -> Iterable[tzinfo | str | None]:
        return map(zone_of_type, self.value.schema.types)

    def categories(self, values: Any) -> Sequence[str]:
        return ordered_categories(values)

    def is_untyped(self, values: Any) -> bool:
        return is_null_type(values.type)

    def readable(self, values: Any) -> ReadableColumn:
        return readable_array(values)

    def zeros(self) -> Any:
        return pa.repeat(0, self.rows)

    def scan(self, cursor: Cursor, columns: dict[str, Any]) -> Relation:
        return cursor.from_arrow(pa.table(columns))

    def is_finer_than_sql(self, values: Any) -> bool:
        if values.type != pa.duration("ns"):
            return False
        return not values.cast(pa.duration("us"), safe=False).cast(values.type).equals(values)

    def patched(self, outcome: Outcome) -> Self:
        schema = self.value.schema
        fields, columns = [], []
        for column in outcome.columns:
            source = column.source
            label = column.name
            if source is not None and self.names[source] == column.name:
                label = schema.field(source).name
            if source is None or column.is_rewritten:
                values = _new_array(outcome, column)
                field = pa.field(label, values.type)
            else:
                values = patched_values(self.column(source), outcome, column)
                field = schema.field(source).with_type(values.type).with_name(label)
            if values.null_count and not field.nullable:
                raise cannot_hold(column.name, f"{field.type} not null", "Give it a value.")
            fields.append(field)
            columns.append(values)
        return self._like(columns, pa.schema(fields, schema.metadata))

    @classmethod
    def create(cls, outcome: Outcome) -> Self:
        return cls(
            pa.table({column.name: _new_array(outcome, column) for column in outcome.columns})
        )


FRAME = ArrowFrame


def zone_of_type(arrow_type: Any) -> tzinfo | str | None:
    """Return the time zone of an Arrow type, or the one zone that its nested fields share."""
    parts = (arrow_type.field(place).type for place in range(arrow_type.num_fields))
    return getattr(arrow_type, "tz", None) or only_zone(map(zone_of_type, parts))


def is_null_type(arrow_type: Any) -> bool:
    """Return True for the null type, and for lists of the null type."""
    is_list = pa.types.is_list(arrow_type) or pa.types.is_large_list(arrow_type)
    return is_null_type(arrow_type.value_type) if is_list else bool(arrow_type == pa.null())


def ordered_categories(values: Any) -> Sequence[str]:
    """Return the text categories of an ordered dictionary column, in their order."""
    if not pa.types.is_dictionary(values.type) or not values.type.ordered:
        return ()
    levels = (level for chunk in values.chunks for level in chunk.dictionary.to_pylist())
    return [level for level in dict.fromkeys(levels) if isinstance(level, str)]


def readable_array(values: Any) -> ReadableColumn:
    """Prepare an Arrow column for DuckDB, casting float16 and null to types that it reads."""
    readable_types = {pa.float16(): pa.float32(), pa.null(): pa.string()}
    for arrow_type, other in readable_types.items():
        if values.type == arrow_type:
            return ReadableColumn(values.cast(other))
    return ReadableColumn(values, has_months="month_day_nano_interval" in str(values.type))


def _copied(values: Any) -> Any:
    return pa.chunked_array([pa.concat_arrays([chunk]) for chunk in values.chunks], values.type)


def same_values(first: Any, second: Any) -> bool:
    # To Arrow, NaN differs from NaN, so columns that seem to differ are compared as bytes too.
    return bool(first.equals(second) or _serialized(first).equals(_serialized(second)))


def _serialized(values: Any) -> Any:
    return pa.record_batch([values.combine_chunks()], ["values"]).serialize()


def _new_array(outcome: Outcome, column: ColumnOutcome) -> Any:
    """Return the values that SQL wrote to `column`, as a chunked array."""
    relation = new_values(outcome, column)
    if column.type == "INTERVAL":
        spans = [span for (span,) in relation.fetchall()]
        return pa.chunked_array([pa.array(spans, pa.duration("us"))])
    # Fetch nested intervals through Python, since Arrow would give calendar intervals.
    if "INTERVAL" in column.type and relation.types[0].id != "enum":
        return pa.chunked_array([pa.array([value for (value,) in relation.fetchall()])])
    if column.type == "UUID":  # DuckDB would give text
        ids = [None if value is None else value.bytes for (value,) in relation.fetchall()]
        return pa.chunked_array([pa.array(ids, pa.uuid())])
    has_order = bool(enum_orders(relation))
    values = pa.table(relation).column(0)
    if column.zone and column.type in ZONED_TYPES:
        return values.cast(pa.timestamp(values.type.unit, known_to_python(column.zone)))
    if has_order:
        return values.cast(pa.dictionary(values.type.index_type, pa.string(), ordered=True))
    return values


def patched_values(old: Any, outcome: Outcome, column: ColumnOutcome) -> Any:
    """Return the column `old` after the updates, deletes and inserts in `outcome`."""
    if column.changed or outcome.added:
        written = _new_array(outcome, column)
        if old.type == pa.null() and written.null_count < len(written):
            note_first_values(outcome, column, written.type)
            old = old.cast(written.type)
        written = _cast_exactly(written, old, column.name)
        if outcome.replaces_all(column) and not pa.types.is_dictionary(old.type):
            return written
        if column.changed.mask:
            mask = pa.table(outcome.cursor.sql(column.changed.mask)).column(0).combine_chunks()
            with suppress(pa.ArrowNotImplementedError):  # for lists, structs and dictionaries
                values = pc.replace_with_mask(old.combine_chunks(), mask, written.combine_chunks())
                return pa.chunked_array([values])
        old = pa.chunked_array([*old.chunks, *written.chunks], old.type)
    elif not outcome.removed:
        return old
    order = outcome.row_order(column.changed, _build_row_order)
    try:
        return pa.chunked_array([_taken(old.combine_chunks(), order)])
    except pa.ArrowInvalid:  # more categories than the type of their codes can number
        raise cannot_hold(column.name, old.type) from None


def _build_row_order(outcome: Outcome, changed: Positions) -> Any:
    size = outcome.original_rows
    numbered = f"SELECT place, row_number() OVER (ORDER BY place) - 1 AS n FROM {changed.table}"
    order = (
        f"SELECT if(place < {size}, coalesce({size} + n, place), place + {len(changed)}) "
        f"FROM range({size + outcome.added}) AS all_rows(place) "
        f"LEFT JOIN ({numbered}) USING (place) "
        f"ANTI JOIN {outcome.removed.table} USING (place) ORDER BY place"
    )
    return pa.table(outcome.cursor.sql(order)).column(0).combine_chunks()


def _taken(values: Any, order: Any) -> Any:
    """Return the values at the indexes in `order`."""
    try:
        return values.take(order)
    except pa.ArrowNotImplementedError:  # Arrow can only slice some types, such as string views
        pieces = [values[:0]]
        for _, run in groupby(enumerate(order.to_pylist()), lambda pair: pair[1] - pair[0]):
            (_, start), *others = run
            pieces.append(values.slice(start, 1 + len(others)))
        return pa.concat_arrays(pieces)


def _cast_exactly(written: Any, old: Any, name: str) -> Any:
    """Cast `written` to the type of `old`, or raise `ToolError` if the values do not fit."""
    arrow_type = old.type
    if written.null_count == len(written):
        return pa.chunked_array([pa.nulls(len(written), arrow_type)])
    try:
        if not pa.types.is_dictionary(arrow_type):
            fitted = written.cast(arrow_type)
        elif arrow_type.ordered:
            levels = old.combine_chunks().dictionary
            code_of = {level: code for code, level in enumerate(levels.to_pylist())}
            codes = [None if value is None else code_of[value] for value in written.to_pylist()]
            chunk = pa.DictionaryArray.from_arrays(
                pa.array(codes, arrow_type.index_type), levels, ordered=True
            )
            fitted = pa.chunked_array([chunk])
        else:
            fitted = written.cast(arrow_type.value_type).dictionary_encode().cast(arrow_type)
        if arrow_type == pa.float16() and not same_values(fitted.cast(written.type), written):
            raise cannot_hold(name, arrow_type)
    except (pa.ArrowException, ValueError, KeyError):
        raise cannot_hold(name, arrow_type) from None
    return fitted
