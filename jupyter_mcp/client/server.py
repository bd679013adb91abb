"""`ConnectedServer`, the object that `connect` returns.

The methods run on the caller's thread, and hand each request to the background loop.
"""

import asyncio
import sys
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from jupyter_mcp.client.agents import agent_tools
from jupyter_mcp.client.calls import Calls
from jupyter_mcp.client.connection import ServerConnection
from jupyter_mcp.client.errors import BadArguments
from jupyter_mcp.client.listings import Listing, prompts_listing, resources_listing
from jupyter_mcp.client.mapping import Batch
from jupyter_mcp.client.result import Result
from jupyter_mcp.client.secrets import safe_text
from jupyter_mcp.client.toolbox import Toolbox
from jupyter_mcp.client.validation import as_json
from jupyter_mcp.client.waiting import Work, await_, wait
from jupyter_mcp.system.wording import counted

Arguments = Mapping[str, Any] | None


class ConnectedServer:
    """An MCP server, used like a Python library.

    Each method that makes a request has an async form whose name starts with `a`, such as `acall`.

    Attributes:
        tools: The tools as functions: `server.tools.query(q="penguins")`.
        cut_short: The partial frame of the last `amap` that was cancelled.
        calls: Internal. Connecting the same name again replaces it, so this object keeps working.
    """

    def __init__(self, connection: ServerConnection) -> None:
        self.name = connection.name
        self.calls = Calls(connection)
        self.tools = Toolbox(self)
        self.cut_short: Any = None

    def __repr__(self) -> str:
        connection = self.calls.connection
        state = "not connected"
        if client := connection.client:
            tools = counted(len(self.calls.known), "tool")
            state = f"connected, {tools}, MCP {client.protocol_version}"
            if malformed := connection.left_out["tools"]:
                state += f". Left out as not valid MCP: {', '.join(malformed)}"
        return safe_text(f"{self.name} ({connection.transport}): {state}", 500)

    @property
    def protocol_version(self) -> str | None:
        """The MCP version of the open session, or None if the server is not connected."""
        client = self.calls.connection.client
        return client.protocol_version if client else None

    @property
    def instructions(self) -> str | None:
        """The server's instructions for its use, or None if it has none or is not connected."""
        client = self.calls.connection.client
        return client.instructions if client else None

    @property
    def timeout(self) -> float:
        """Seconds to wait for a result or progress. A new value holds for later requests."""
        return self.calls.connection.pending.timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self.calls.connection.pending.timeout = seconds

    def call(self, tool: str, arguments: Arguments = None, /, **keywords: Any) -> Result:
        """Call a tool. Give an argument in the dict if Python reserves its name, such as `from`."""
        return wait(self._call(tool, arguments, keywords))

    async def acall(self, tool: str, arguments: Arguments = None, /, **keywords: Any) -> Result:
        return await await_(self._call(tool, arguments, keywords))

    def agent_tools(self, *names: str, blocking: bool = False) -> list[Callable[..., Any]]:
        """Return the tools as plain functions, for any agent framework.

        Each function returns text for a model to read, also when the tool fails.

        Args:
            names: The tools to include. The default is all of them.
            blocking: Return ordinary functions instead of `async` ones.
        """
        return agent_tools(self, names, blocking)

    def map(self, tool: str, rows: Any, /, concurrency: int = 8, **shared: Any) -> Any:
        """Call a tool for each row of a frame, or for each dict or value of a list or column.

        Args:
            rows: The arguments of each call. Missing values are left out, and so are columns that
                match no parameter.
            concurrency: How many calls may be in flight at once.
            shared: Arguments for every call.

        Returns:
            A frame with the input's index, the results and an `error` column. An interrupt cancels
                the remaining calls and returns the rows finished so far.
        """
        batch = Batch(self.calls, tool, rows, concurrency, as_json(shared))
        try:
            wait(batch.run)
        except KeyboardInterrupt:
            print("Interrupted. Unfinished rows say so in the error column.", file=sys.stderr)
        return batch.to_frame()

    async def amap(self, tool: str, rows: Any, /, concurrency: int = 8, **shared: Any) -> Any:
        """The async form of `map`.

        Cancellation must propagate in asyncio, so no frame can be returned then. The rows finished
        so far are stored in `cut_short` instead.
        """
        batch = Batch(self.calls, tool, rows, concurrency, as_json(shared))
        try:
            await await_(batch.run)
        except asyncio.CancelledError:
            self.cut_short = batch.to_frame()
            print("Cancelled. The server's .cut_short has the finished rows.", file=sys.stderr)
            raise
        return batch.to_frame()

    def resources(self) -> Listing:
        """List the server's resources, followed by its resource templates."""
        return resources_listing(wait(self.calls.resources))

    async def aresources(self) -> Listing:
        return resources_listing(await await_(self.calls.resources))

    def read(self, uri: str) -> Result:
        """Read a resource."""
        return wait(partial(self.calls.read, uri=uri))

    async def aread(self, uri: str) -> Result:
        return await await_(partial(self.calls.read, uri=uri))

    def prompts(self) -> Listing:
        """List the server's prompts."""
        return prompts_listing(wait(self.calls.prompts))

    async def aprompts(self) -> Listing:
        return prompts_listing(await await_(self.calls.prompts))

    def prompt(self, name: str, arguments: Arguments = None, /, **keywords: Any) -> Result:
        """Fill in a prompt. The result's `data` is its messages, each a `role` and a `content`."""
        return wait(self._prompt(name, arguments, keywords))

    async def aprompt(self, name: str, arguments: Arguments = None, /, **keywords: Any) -> Result:
        return await await_(self._prompt(name, arguments, keywords))

    def complete(self, name: str, argument: str, start: str = "", /, **given: str) -> list[str]:
        """Return the server's suggestions for an argument of a prompt or a resource template.

        Args:
            name: The prompt's name, or the URI template.
            start: The part of the value that has been typed.
            given: The values of other arguments.
        """
        return wait(lambda cell: self.calls.complete(cell, name, argument, start, given))

    async def acomplete(
        self, name: str, argument: str, start: str = "", /, **given: str
    ) -> list[str]:
        return await await_(lambda cell: self.calls.complete(cell, name, argument, start, given))

    def disconnect(self) -> None:
        """Close the connection. If the server was started from a command, end its processes."""
        wait(lambda _: self.calls.connection.close())

    def _call(self, tool: str, arguments: Arguments, keywords: dict[str, Any]) -> Work[Result]:
        return partial(self.calls.call, name=tool, arguments=as_json(_merge(arguments, keywords)))

    def _prompt(self, name: str, arguments: Arguments, keywords: dict[str, Any]) -> Work[Result]:
        given = _merge(arguments, keywords)
        texts = {key: str(value) for key, value in given.items() if value is not None}
        return lambda cell: self.calls.prompt(cell, name, texts)


def _merge(arguments: Arguments, keywords: dict[str, Any]) -> Mapping[str, Any]:
    if arguments is None:
        return keywords
    if not isinstance(arguments, Mapping):
        raise BadArguments("Give the arguments by name, as keywords or in a dict.")
    return {**arguments, **keywords}
