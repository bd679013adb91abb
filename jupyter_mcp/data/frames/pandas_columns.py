"""Work on one pandas column: prepare it for SQL, patch it after a change, and compare it."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import date, tzinfo
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from jupyter_mcp.data.frames.frame import ReadableColumn, only_zone
from jupyter_mcp.data.frames.new_values import cannot_hold, new_objects, new_values
from jupyter_mcp.data.frames.objects import as_texts, zones_in
from jupyter_mcp.data.frames.outcome import ColumnOutcome, Outcome
from jupyter_mcp.data.frames.positions import NO_ROWS, Positions
from jupyter_mcp.data.sql.zone_names import UTC, ZONED_TYPES, known_to_python

_NULLABLE = {"integer": "Int64", "floating": "Float64", "boolean": "boolean"}
_IMMUTABLE = (*_NULLABLE, "string", "bytes", "date", "datetime", "decimal", "time", "empty")
_MAX_ENUM_CATEGORIES = 1000
_NATIVE_IN_PANDAS = ("BOOLEAN", "FLOAT", "DOUBLE", "VARCHAR", "INTERVAL")
_FROM_TEXT: dict[str, Callable[[str], object]] = {"date": date.fromisoformat, "decimal": Decimal}
_OBJECT_ADVICE = {
    "date": "holds Python dates. For pandas' .dt and resample, cast it to TIMESTAMP.",
    "decimal": "holds Python Decimals. For floats, cast it to DOUBLE.",
}


def as_series(values: Any) -> Any:
    """Return an index, array or series as a series numbered from 0, with the same dtype.

    The data is not copied.
    """
    array = values.array if isinstance(values, pd.Series | pd.Index) else values
    if isinstance(array.dtype, np.dtype) or type(array) is pd.arrays.NumpyExtensionArray:
        array = np.asarray(array)
    return pd.Series(array, dtype=array.dtype, copy=False)


def zone_of(values: Any) -> tzinfo | str | None:
    """Return the time zone of a series or an index, if all its values have the same zone."""
    dtype = values.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        return zone_of(dtype.categories)
    if isinstance(dtype, pd.ArrowDtype):
        from jupyter_mcp.data.frames.pyarrow_frames import zone_of_type

        return zone_of_type(dtype.pyarrow_dtype)
    if dtype != np.dtype(object):
        return getattr(dtype, "tz", None)
    objects = values.to_numpy()
    if pd.isna(objects[:100]).all():  # NumPy skips a long run of missing values faster
        objects = objects[pd.notna(objects)]
    return only_zone(zones_in(objects))


def categories_of(series: Any) -> Sequence[str]:
    """Return a column's categories as SQL sees them, in their order.

    Return nothing for numbers, times and alphabetically sorted text, which SQL already sorts by
    value.
    """
    if isinstance(series.dtype, pd.ArrowDtype):
        from jupyter_mcp.data.frames.pyarrow_frames import ordered_categories

        return ordered_categories(series.array.__arrow_array__())
    if not isinstance(series.dtype, pd.CategoricalDtype):
        return ()
    categories = series.dtype.categories
    if categories.inferred_type == "string" and categories.is_monotonic_increasing:
        return ()
    levels = readable(as_series(categories))
    if levels.type or not isinstance(levels.values, pd.Series):
        return ()
    is_text = infer_dtype(levels.values) == "string"
    return list(dict.fromkeys(levels.values.tolist())) if is_text else ()


def readable(series: Any) -> ReadableColumn:
    """Return `series` in a form that DuckDB reads exactly. An Arrow dtype gives an Arrow array."""
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype):
        from jupyter_mcp.data.frames.pyarrow_frames import readable_array

        return readable_array(series.array.__arrow_array__())
    if isinstance(dtype, pd.CategoricalDtype):
        return (
            ReadableColumn(series)
            if _fit_for_enum(dtype.categories)
            else _decode_categorical(series)
        )
    if isinstance(dtype, pd.SparseDtype):
        return readable(series.sparse.to_dense())
    if isinstance(dtype, np.dtype) and not dtype.isnative:
        return readable(as_series(series.to_numpy().astype(dtype.newbyteorder("="))))
    if isinstance(dtype, pd.DatetimeTZDtype) and has_nanoseconds(series):
        # DuckDB reads pandas' times with a zone only to the microsecond.
        texts = np.datetime_as_string(series.dt.tz_convert(None).to_numpy(), timezone="UTC")
        return ReadableColumn(as_series(np.where(series.isna(), None, texts)), "TIMESTAMPTZ_NS")
    if dtype == np.float16:
        return ReadableColumn(series.astype(np.float32))
    if isinstance(dtype, pd.StringDtype) or dtype.kind in "iufbmM":
        return ReadableColumn(series)
    return _readable_objects(series if dtype == np.dtype(object) else series.astype(object))


def _decode_categorical(series: Any) -> ReadableColumn:
    """Return a categorical's values as a plain column that DuckDB can read, and not as an ENUM."""
    levels, codes = readable(as_series(series.dtype.categories)), series.cat.codes.to_numpy()
    values = levels.values
    if not isinstance(values, pd.Series):
        values = pd.Series(pd.arrays.ArrowExtensionArray(values))
        return readable(as_series(values.array.take(codes, allow_fill=True)))
    if _needs_mask(values.dtype):
        values = values.convert_dtypes()
    return ReadableColumn(as_series(values.array.take(codes, allow_fill=True)), levels.type)


def has_nanoseconds(series: Any) -> bool:
    """Return True if any time or duration has digits past the microsecond."""
    return series.dt.unit == "ns" and bool((series.dropna().astype("int64") % 1000).any())


def may_be_edited(series: Any) -> bool:
    """Return True if a column may hold objects that can be edited in place, such as lists."""
    return series.dtype == np.dtype(object) and infer_dtype(series) not in _IMMUTABLE


def _fit_for_enum(categories: Any) -> bool:
    """Return True if DuckDB should read these categories as an ENUM.

    DuckDB rebuilds an ENUM at each step of a query, so many categories are faster as text. Text can
    only be used if the categories are in alphabetical order.
    """
    if not len(categories) or infer_dtype(categories) != "string":
        return False
    return len(categories) <= _MAX_ENUM_CATEGORIES or not categories.is_monotonic_increasing


def _readable_objects(series: Any) -> ReadableColumn:
    type_name = infer_dtype(series)
    if type_name == "string":
        return ReadableColumn(series)
    if type_name in _NULLABLE:  # the types that `as_texts` would give, much faster
        with suppress(OverflowError, TypeError, ValueError):  # integers past 64 bits
            return ReadableColumn(series.astype(_NULLABLE[type_name]))
    texts, sql_type = as_texts(series.tolist())
    return ReadableColumn(of_objects(texts), sql_type)


def of_objects(values: Sequence[Any]) -> Any:
    """Return a series of dtype object, without letting NumPy unpack nested lists."""
    return as_series(np.fromiter(values, object, len(values)))


def new_series(outcome: Outcome, column: ColumnOutcome) -> Any:
    """Return the values that SQL wrote to `column`, as a series."""
    relation = new_values(outcome, column)
    type_name = str(relation.types[0])
    if type_name in ZONED_TYPES:  # with nanoseconds, `df()` gives them in UTC and with no zone
        times = pd.to_datetime(relation.df().iloc[:, 0], utc=True)
        return times.dt.tz_convert(known_to_python(column.zone or UTC))
    integer = type_name.removeprefix("U") in ("TINYINT", "SMALLINT", "INTEGER", "BIGINT")
    if (
        integer
        or type_name in _NATIVE_IN_PANDAS
        or relation.types[0].id.startswith(("timestamp", "enum"))
    ):
        return relation.df().iloc[:, 0]
    if column.is_rewritten and (advice := _OBJECT_ADVICE.get(relation.types[0].id)):
        outcome.notes.append(f"{column.name} {advice}")
    # `df()` would make floats of decimals, and times of dates.
    if parse := _FROM_TEXT.get(relation.types[0].id):  # with one object for each distinct value
        codes, texts = pd.factorize(relation.project("#1::VARCHAR").df().iloc[:, 0])
        objects = of_objects([*map(parse, texts.tolist()), None])  # NULL has the code -1
        return as_series(objects.to_numpy()[codes])
    return of_objects([value for (value,) in relation.fetchall()])


def patched_series(old: Any, outcome: Outcome, column: ColumnOutcome) -> Any:
    """Return the column `old` after the updates, deletes and inserts in `outcome`."""
    if column.changed or outcome.added:
        if isinstance(old.dtype, pd.ArrowDtype):
            from jupyter_mcp.data.frames.pyarrow_frames import patched_values

            values = patched_values(old.array.__arrow_array__(), outcome, column)
            return pd.Series(pd.arrays.ArrowExtensionArray(values))
        existing = old.dtype.categories if isinstance(old.dtype, pd.CategoricalDtype) else old
        if existing.dtype == np.dtype(object) or isinstance(existing.dtype, pd.IntervalDtype):
            written = of_objects(new_objects(outcome, column, existing.tolist()))
        else:
            written = new_series(outcome, column)
        old = _widened_for(old, written, column.name, outcome)
        return _spliced(old, _cast_exactly(written, old.dtype, column.name), outcome, column)
    return as_series(old.array.take(row_order(outcome))) if outcome.removed else old


def _spliced(old: Any, written: Any, outcome: Outcome, column: ColumnOutcome) -> Any:
    """Merge the `written` values into `old`, and drop the deleted rows. The dtypes must match."""
    if outcome.replaces_all(column):
        return as_series(written)
    if isinstance(old.dtype, np.dtype) and not (outcome.added or outcome.removed):
        values = old.to_numpy(copy=True)  # the usual change, in a third of the time
        values[_selector(outcome, column.changed)] = written.to_numpy()
        return as_series(values)
    # Despite its underscore, this method is part of pandas' public API for extension arrays.
    pool = type(old.array)._concat_same_type([old.array, written.array])
    return as_series(pool.take(row_order(outcome, column.changed)))


def row_order(outcome: Outcome, changed: Positions = NO_ROWS) -> Any:
    """Return `Outcome.row_order` as a NumPy array."""
    return outcome.row_order(changed, _build_row_order)


def _build_row_order(outcome: Outcome, changed: Positions) -> Any:
    size = outcome.original_rows
    order = np.arange(size + outcome.added)
    order[size:] += len(changed)
    order[_fetched(outcome, changed)] = np.arange(size, size + len(changed))
    return np.delete(order, _fetched(outcome, outcome.removed)) if outcome.removed else order


def _fetched(outcome: Outcome, rows: Positions) -> Any:
    return outcome.cursor.sql(rows.in_order).fetchnumpy()["place"] if rows else []


def _selector(outcome: Outcome, rows: Positions) -> Any:
    """Return a NumPy index for `rows`: their mask, which is faster to fetch, or their positions."""
    if rows.mask is None:
        return _fetched(outcome, rows)
    [mask] = outcome.cursor.sql(rows.mask).fetchnumpy().values()
    return mask


def _needs_mask(dtype: Any) -> bool:
    """Return True for a NumPy dtype that cannot hold a missing value."""
    return isinstance(dtype, np.dtype) and dtype.kind in "iub"


def _widened_for(old: Any, written: Any, name: str, outcome: Outcome) -> Any:
    """Return `old` with a nullable dtype or with more categories, if `written` needs them."""
    dtype = old.dtype
    if _needs_mask(dtype) and written.isna().any():
        old = old.convert_dtypes()
        outcome.notes.append(f"{name} is widened from {dtype} to {old.dtype}, to hold a NULL.")
    elif isinstance(dtype, pd.CategoricalDtype):
        given = _cast_exactly(written.dropna(), dtype.categories.dtype, name)
        new = _as_index(given).unique().difference(dtype.categories, sort=False)
        if len(new) and dtype.ordered:
            advice = f"Its order has no place for {new[0]!r}."
            raise cannot_hold(name, "an ordered categorical", advice)
        if len(new):
            old = old.astype(pd.CategoricalDtype(dtype.categories.append(new)))
            outcome.note_categories(name, new)
    return old


def _as_index(series: Any) -> Any:
    return pd.Index(series, dtype=series.dtype, tupleize_cols=False)


def _cast_exactly(written: Any, dtype: Any, name: str) -> Any:
    """Cast `written` to `dtype`, or raise `ToolError` if SQL would then see other values."""
    if dtype == np.dtype(object):
        return written.astype(object).where(written.notna(), None)
    if isinstance(dtype, np.dtype) and written.dtype == dtype:
        return written
    if isinstance(dtype, pd.CategoricalDtype):
        given = written.notna().to_numpy()
        codes = np.full(len(written), -1)
        codes[given] = dtype.categories.get_indexer(
            _as_index(_cast_exactly(written[given], dtype.categories.dtype, name))
        )
        return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype))
    try:
        fitted = written.astype(dtype)
        as_given = dtype.kind in "iufbmM" or isinstance(dtype, pd.IntervalDtype)
        seen = fitted if as_given else readable(as_series(fitted)).values
        if isinstance(dtype, pd.StringDtype) or _same_values(seen, written):
            return fitted
    except (TypeError, ValueError, OverflowError):
        pass
    raise cannot_hold(name, dtype)


def _same_values(first: Any, second: Any) -> bool:
    if first.dtype == second.dtype and first.equals(second):
        return True
    missing = first.isna().to_numpy()
    return np.array_equal(missing, second.isna().to_numpy()) and list(first[~missing]) == list(
        second[~missing]
    )


def identical(first: Any, second: Any) -> bool:
    """Compare two columns: numbers bit for bit, and objects by identity.

    `Series.equals` is not strict enough, because it treats None and NaN as equal.
    """
    dtype = first.dtype
    if dtype != second.dtype or len(first) != len(second):
        return False
    if isinstance(dtype, pd.CategoricalDtype):
        levels = as_series(dtype.categories), as_series(second.dtype.categories)
        return bool(levels[0].equals(levels[1])) and identical(first.cat.codes, second.cat.codes)
    if isinstance(first.array, pd.arrays.ArrowExtensionArray):
        from jupyter_mcp.data.frames.pyarrow_frames import same_values

        return same_values(first.array.__arrow_array__(), second.array.__arrow_array__())
    if not isinstance(dtype, np.dtype):
        return bool(first.array.equals(second.array))
    left, right = first.to_numpy(), second.to_numpy()
    if dtype.hasobject or dtype.itemsize not in (1, 2, 4, 8):
        return bool(left.tobytes() == right.tobytes())  # for objects, compares their addresses
    return np.array_equal(left.view(f"u{dtype.itemsize}"), right.view(f"u{dtype.itemsize}"))
