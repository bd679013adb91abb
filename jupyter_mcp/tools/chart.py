"""The built-in tool `chart`, which draws the answer to a query on shared tables."""

import re
import time
from typing import Any

from jupyter_mcp.data.limits import MIB, Limits
from jupyter_mcp.data.shared import SharedData
from jupyter_mcp.data.sql.rows import Bounds
from jupyter_mcp.kernel.offers import Offer, builtin
from jupyter_mcp.kernel.results.charts import png
from jupyter_mcp.kernel.results.charts.series import format_description, shown_values
from jupyter_mcp.kernel.results.charts.vega_data import as_numbers, records
from jupyter_mcp.kernel.results.displays import Display
from jupyter_mcp.protocol.values.columns import Column
from jupyter_mcp.system.wording import counted
from jupyter_mcp.tools.chart_specs import bad_spec, completed_spec, vega_message

_ROWS_BYTES = 5 * MIB
_UTC_OFFSET = re.compile(r"(?<=\d)(?:Z|[+-]\d\d(?::\d\d){1,2})$")
_DRAW_LESS = "Aggregate or filter in the SQL, so that there is less to draw."


def chart_tool(data: SharedData) -> Offer:
    """Return the offer of `chart` for the shared tables in `data`."""

    def chart(sql: str, spec: dict[str, Any], database: str | None = None) -> Display:
        """Draw a query's rows. spec is Vega-Lite with no data: mark and encoding."""
        limits = data.engine.limits
        deadline = time.monotonic() + limits.max_seconds
        answer = data.database(database).select(sql, Bounds(limits.max_query_rows, _ROWS_BYTES))
        if answer.truncated and len(answer.rows) == limits.max_query_rows:
            raise limits.refusal("max_query_rows", _DRAW_LESS)
        if answer.truncated:
            raise bad_spec(f"The rows take more than {_ROWS_BYTES // MIB} MiB. {_DRAW_LESS}", "sql")
        if not answer.rows:
            raise bad_spec("The query returns no rows, so there is nothing to draw.", "sql")
        if len(set(answer.names)) < len(answer.names):
            raise bad_spec("Two columns have the same name. Rename one with AS.", "sql")
        columns = list(zip(answer.to_json()["columns"], answer.columns, strict=True))
        rows = records(map(_in_local_time, columns))
        whole = completed_spec(spec, columns) | {"data": {"values": rows}}
        picture = _draw(whole, limits, deadline) if png.can_draw() else None
        # The caller wrote the query, so even a guest's view may have all of its rows.
        return Display(
            "vega-lite",
            _describe(columns),
            whole_spec=lambda: whole,
            drawn_spec=lambda: whole,
            png=picture,
        )

    return builtin(chart, scope="data", view=True)


def _in_local_time(column: Column) -> Column:
    """Drop the offsets of times, which Vega would move from the query's zone to the viewer's."""
    heading, cells = column
    if not heading["type"].startswith("TIMESTAMP"):
        return column
    return heading, [_UTC_OFFSET.sub("", cell) if type(cell) is str else cell for cell in cells]


def _draw(spec: dict[str, Any], limits: Limits, deadline: float) -> bytes:
    try:
        return png.draw_png(spec, deadline - time.monotonic(), limits.max_memory_mb * MIB)
    except png.DrawingError as error:
        raise bad_spec(f"Vega-Lite could not draw it: {vega_message(str(error))}") from None
    except TimeoutError:
        raise limits.refusal("max_seconds", _DRAW_LESS) from None
    except MemoryError:
        raise limits.refusal("max_memory_mb", _DRAW_LESS) from None


def _describe(columns: list[Column]) -> str:
    """Describe the rows behind the chart. The model knows the rest, which it wrote itself."""
    series = {heading["name"]: as_numbers(heading["type"], cells) for heading, cells in columns}
    kind = f"A chart of {counted(len(columns[0][1]), 'row')}"
    return format_description(kind, {"values": shown_values(series)})
