"""Implements `server.map`: one tool call for each row, several at a time, collected in a frame."""

import asyncio
import weakref
from collections.abc import Iterable, Mapping
from typing import Any

from jupyter_mcp.client.arguments import check_name
from jupyter_mcp.client.calls import Calls, RemoteTool
from jupyter_mcp.client.errors import BadArguments, CallFailed, ClientError
from jupyter_mcp.client.tables import frame_library, frame_like, plain_rows
from jupyter_mcp.client.validation import as_json
from jupyter_mcp.client.waiting import WaitingCell

_CELL_WIDTH = 500  # characters
_NOT_CALLED = "Interrupted before it was called."
_NOT_ANSWERED = "Interrupted. It may have run."


class Batch:
    """The calls of one `map`, with the result or error of each row so far."""

    def __init__(
        self, calls: Calls, tool: str, rows: Any, concurrency: int, shared: dict[str, Any]
    ) -> None:
        if not (isinstance(concurrency, int) and concurrency >= 1):
            raise BadArguments("concurrency must be a whole number, 1 or more.")
        if isinstance(rows, str | bytes | Mapping) or not (
            hasattr(rows, "__len__") or isinstance(rows, Iterable)
        ):
            raise BadArguments("map takes a frame, a column or a list, with one call in each row.")
        self._library = frame_library(rows)  # fail before any call if there is no pandas or polars
        self._calls = calls
        self._tool = tool
        self._shared = shared
        self._concurrency = concurrency
        self._input = rows
        plain = plain_rows(rows)
        self._rows = list(rows) if plain is None else plain
        self._is_table = hasattr(type(rows), "columns")
        self._results: list[Any] = [None] * len(self._rows)
        self._errors: list[str | None] = [_NOT_CALLED] * len(self._rows)

    async def run(self, cell: WaitingCell) -> None:
        """Make the calls on the background loop. A failed call is recorded as its row's error."""
        tool = await self._calls.tool(cell, self._tool, fresh=True)
        remaining = iter(enumerate(self._arguments(tool)))
        done = failed = 0

        async def work() -> None:
            nonlocal done, failed
            for position, arguments in remaining:
                self._errors[position] = _NOT_ANSWERED
                try:
                    arguments = tool.checked(as_json(arguments))
                    result = await self._calls.call(cell, self._tool, arguments)
                    # Fetching further pages blocks, so it must happen off the event loop.
                    value = await asyncio.to_thread(result.whole) if result.page else result.whole()
                    self._results[position] = value
                    self._errors[position] = None
                except ClientError as error:
                    self._errors[position] = str(error)
                    failed += 1
                    if isinstance(error, CallFailed) and error.code == "CANCELLED":
                        # If this notebook serves the tool, the user's interrupt reached the tool
                        # instead of this cell. Stop the whole batch, as the user meant.
                        for worker in workers:
                            worker.cancel()
                        return
                done += 1
                note = f"{self._tool}, {failed} failed" if failed else self._tool
                cell.progress.count(done, len(self._rows), note)

        cell.progress.count(0, len(self._rows), self._tool)
        async with asyncio.TaskGroup() as group:
            count = min(self._concurrency, len(self._rows))
            workers = [group.create_task(work()) for _ in range(count)]

    def _arguments(self, tool: RemoteTool) -> list[dict[str, Any]]:
        """Return each row's arguments, from a frame's columns, dicts or single values."""
        schema = tool.schema
        for name in self._shared:
            check_name(name, schema)
        required = [name for name in schema.required if name not in self._shared]
        rows = self._rows
        if self._is_table and rows:
            columns = [
                name for name in rows[0] if name in schema.properties or schema.takes_any_name
            ]
            if missing := [name for name in required if name not in columns]:
                raise BadArguments(
                    f"{self._tool} needs {', '.join(missing)}, and no column has that name. "
                    "Rename one, or give map a single column."
                )
            rows = [{name: row[name] for name in columns if row[name] is not None} for row in rows]
        elif not all(isinstance(row, Mapping) for row in rows):
            names = required or [name for name in schema.properties if name not in self._shared]
            if len(names) != 1:
                raise BadArguments(
                    f"It is not clear which parameter of {self._tool} these values are for. "
                    f"Give dicts or a frame, with these names: {', '.join(schema.properties)}."
                )
            rows = [{} if value is None else {names[0]: value} for value in rows]
        return [{**row, **self._shared} for row in rows]

    def to_frame(self) -> Any:
        """Return the results so far, with an `error` column.

        If every result is an object, each key gets a column. Otherwise there is one column,
        `result`.
        """
        # Copy the errors first. After an interrupt a call may still end on the background loop,
        # and it stores its result before it clears its error.
        errors = self._errors.copy()
        results = [
            None if error else result for result, error in zip(self._results, errors, strict=True)
        ]
        successes: list[Any] = [
            result for result, error in zip(results, errors, strict=True) if not error
        ]
        columns = {"result": results}
        if successes and all(isinstance(success, dict) for success in successes):
            keys = dict.fromkeys(key for success in successes for key in success)
            if "error" not in keys:
                columns = {key: [(result or {}).get(key) for result in results] for key in keys}
        frame = frame_like(self._input, self._library, columns | {"error": errors})
        _show_long_cells(frame, self._library)
        return frame


def _show_long_cells(frame: Any, library: Any) -> None:
    """Have a notebook show this one frame with long cells, so that results and errors can be read.

    Both libraries cut a cell after a few words. Their settings stay as the user left them.
    """
    reference = weakref.ref(frame)

    def html() -> Any:
        if library.__name__ == "pandas":
            settings = library.option_context("display.max_colwidth", _CELL_WIDTH)
        else:
            settings = library.Config(fmt_str_lengths=_CELL_WIDTH, fmt_table_cell_list_len=10)
        with settings:
            return library.DataFrame._repr_html_(reference())

    vars(frame)["_repr_html_"] = html
