"""The MCP requests that the client makes: tools, resources, prompts and completions.

Every coroutine here runs on the background event loop. Arguments are validated before they are
sent.
"""

from functools import cached_property, partial
from typing import Any

import mcp_types as types
from mcp import Client
from mcp_types.version import MODERN_PROTOCOL_VERSIONS

from jupyter_mcp.client.arguments import check_name
from jupyter_mcp.client.connection import ServerConnection
from jupyter_mcp.client.errors import BadArguments, CallFailed, no_such
from jupyter_mcp.client.plain_schemas import is_plain
from jupyter_mcp.client.result import Prompt, Result
from jupyter_mcp.client.schemas import Schema
from jupyter_mcp.client.validation import Validator, preload_jsonschema
from jupyter_mcp.client.waiting import WaitingCell, wait
from jupyter_mcp.errors import parse_error
from jupyter_mcp.protocol.truncation import META_KEY

RESULT_TOOL = "get_notebook_result"
PROXY_TOOLS = ("list_notebook_tools", "call_notebook_tool", "change_notebook")
"""The tools through which a host with an old list reaches a served notebook's newer tools."""


class RemoteTool:
    """A tool of a connected server: its definition, and its input schema ready for validation."""

    def __init__(self, definition: types.Tool) -> None:
        self.definition = definition
        self.schema = Schema.of(definition.input_schema)

    @property
    def parameters(self) -> list[str]:
        """The names of the parameters, with the required ones first."""
        return sorted(self.schema.properties, key=lambda name: name not in self.schema.required)

    @cached_property
    def _output_validator(self) -> Validator:
        return Validator(self.definition.output_schema or {})

    def output_problems(self, structured: Any) -> list[str]:
        """Return each violation of the output schema by a result's structured content."""
        if self.definition.output_schema is None:
            return []
        if structured is None:
            return ["it has no structured content"]
        return self._output_validator.problems(structured)

    @cached_property
    def _validator(self) -> Validator:
        return Validator(self.schema.node)

    def checked(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return `arguments` as they should be sent, or raise BadArguments."""
        given = {}
        for name, value in arguments.items():
            check_name(name, self.schema)
            json_types = self.schema.member(name).types
            if value is None and json_types and "null" not in json_types:
                continue  # None means "left out" for a parameter that cannot be null
            if isinstance(value, float) and value.is_integer() and "integer" in json_types:
                given[name] = int(value)  # pandas stores integers as floats if one is missing
            else:
                given[name] = value
        if problems := self._validator.problems(given):
            raise BadArguments(f"{self.definition.name}: {'; '.join(problems)}.")
        return given


class Calls:
    """Makes the requests of one connection, and caches the server's tools and prompts.

    Attributes:
        known: The tools by name, as last listed. The dict is replaced and never mutated, so any
            thread may read it.
    """

    def __init__(self, connection: ServerConnection) -> None:
        self.connection = connection
        self.known: dict[str, RemoteTool] = {}
        self._prompts: dict[str, RemoteTool] = {}
        self._listed_version: object = None

    @property
    def is_current(self) -> bool:
        """Whether `known` was listed in the open session, with no change announced since."""
        return self._listed_version == self.connection.tools_version

    async def list_tools(self, cell: WaitingCell) -> dict[str, RemoteTool]:
        """List the server's tools, connecting if necessary, and cache them in `known`."""
        await self.connection.open(cell)
        self.connection.subscribe_to_tool_changes()
        tools_version = self.connection.tools_version
        listed = await self.connection.list_all(cell, "tools")
        listed.sort(key=lambda tool: tool.name in (*PROXY_TOOLS, RESULT_TOOL))  # the user's first
        self.known = {tool.name: RemoteTool(tool) for tool in listed}
        self._listed_version = tools_version
        return self.known

    def prepare_validation(self) -> None:
        """Start importing jsonschema, if a known tool has a schema that needs it."""
        tools = (tool.definition for tool in self.known.values())
        if not all(is_plain(t.input_schema) and is_plain(t.output_schema or {}) for t in tools):
            preload_jsonschema()

    async def tool(self, cell: WaitingCell, name: str, fresh: bool = False) -> RemoteTool:
        """Return the tool called `name`, from the cache unless that is stale or `fresh` is set."""
        if fresh or not self.is_current or name not in self.known:
            await self.list_tools(cell)
        if name not in self.known:
            if fault := self.connection.left_out["tools"].get(name):
                raise BadArguments(f"The server's definition of {name} is not valid MCP: {fault}")
            raise BadArguments(no_such(f"{self.connection.name} has no tool", name, self.known))
        return self.known[name]

    async def call(self, cell: WaitingCell, name: str, arguments: dict[str, Any]) -> Result:
        """Call a tool and return its result, or raise CallFailed if the tool reports an error.

        When a served notebook answers STILL_RUNNING, keep asking it for the result of that call.
        """
        tool = await self.tool(cell, name)
        try:
            given = tool.checked(arguments)
        except BadArguments:
            # The cached schema may be stale: not every server announces changes to its tools.
            tool = await self.tool(cell, name, fresh=True)
            given = tool.checked(arguments)
        response = await self._send(cell, tool, given)
        while response.is_error:
            failure = _failure(name, response)
            match failure.code, failure.details:
                case "STILL_RUNNING", {"id": call_id} if RESULT_TOOL in self.known:
                    response = await self._send(cell, self.known[RESULT_TOOL], {"id": call_id})
                case _:
                    raise failure
        result = Result(response.content, response.structured_content, response.meta)
        result.problems = partial(tool.output_problems, result.structured)
        if response.meta and META_KEY in response.meta:
            result.page = lambda **position: wait(
                lambda cell: self.call(cell, RESULT_TOOL, position)
            )
        return result

    async def _send(
        self, cell: WaitingCell, tool: RemoteTool, arguments: dict[str, Any]
    ) -> types.CallToolResult:
        """Send one `tools/call`, as a task if the tool requires that under protocol 2025-11-25."""
        name, execution = tool.definition.name, tool.definition.execution

        async def send(client: Client, report: Any) -> types.CallToolResult:
            needs_task = execution and execution.task_support == "required"
            if needs_task and client.protocol_version not in MODERN_PROTOCOL_VERSIONS:
                tasks = self.connection.tasks
                return await tasks.call_as_task(client.session, name, arguments, cell.meta)
            return await client.call_tool(name, arguments, progress_callback=report, meta=cell.meta)

        return await self.connection.request(cell, send)

    async def resources(self, cell: WaitingCell) -> list[Any]:
        list_all = partial(self.connection.list_all, cell)
        return await list_all("resources") + await list_all("resource_templates")

    async def read(self, cell: WaitingCell, uri: str) -> Result:
        response = await self.connection.request(
            cell, lambda client, _: client.read_resource(uri, meta=cell.meta)
        )
        return Result([types.EmbeddedResource(resource=part) for part in response.contents])

    async def prompts(self, cell: WaitingCell) -> list[types.Prompt]:
        listed = await self.connection.list_all(cell, "prompts")
        self._prompts = {prompt.name: _as_tool(prompt) for prompt in listed}
        return listed

    async def prompt(self, cell: WaitingCell, name: str, arguments: dict[str, str]) -> Result:
        try:
            self._check_prompt(name, arguments)
        except BadArguments:  # the cached prompts may be stale, or not listed yet
            await self.prompts(cell)
            self._check_prompt(name, arguments)
        response = await self.connection.request(
            cell, lambda client, _: client.get_prompt(name, arguments, meta=cell.meta)
        )
        return Prompt(response.messages)

    def _check_prompt(self, name: str, arguments: dict[str, str]) -> None:
        if name not in (known := self._prompts):
            raise BadArguments(no_such(f"{self.connection.name} has no prompt", name, known))
        known[name].checked(arguments)

    async def complete(
        self, cell: WaitingCell, name: str, argument: str, start: str, given: dict[str, str]
    ) -> list[str]:
        """Return the server's completions for an argument of a prompt or a resource template.

        A server without the completions capability has none.
        """
        reference: types.ResourceTemplateReference | types.PromptReference
        if "{" in name:
            reference = types.ResourceTemplateReference(uri=name)
        else:
            reference = types.PromptReference(name=name)
        params = types.CompleteRequestParams(
            ref=reference,
            argument=types.CompletionArgument(name=argument, value=start),
            context=types.CompletionContext(arguments=given) if given else None,
            _meta=cell.meta,
        )

        async def send(client: Client, _: Any) -> list[str]:
            request = types.CompleteRequest(params=params)
            response = await client.session.send_request(request, types.CompleteResult)
            return response.completion.values

        try:
            return await self.connection.request(cell, send)
        except CallFailed as failure:
            if failure.code == types.METHOD_NOT_FOUND:
                return []
            raise


def prompt_schema(prompt: types.Prompt) -> dict[str, Any]:
    """Return a JSON Schema for a prompt's arguments, so that they can be checked like a tool's."""
    arguments = prompt.arguments or []
    return {
        "type": "object",
        "properties": {argument.name: {"type": "string"} for argument in arguments},
        "required": [argument.name for argument in arguments if argument.required],
    }


def _as_tool(prompt: types.Prompt) -> RemoteTool:
    return RemoteTool(types.Tool(name=prompt.name, input_schema=prompt_schema(prompt)))


def _failure(name: str, response: types.CallToolResult) -> CallFailed:
    """Build the exception for an error result, with the code that a served notebook gives."""
    text = Result(response.content).text
    match parse_error(text):
        case str(code), str(message), details:
            return CallFailed(f"{name} failed ({code}): {message}", code, details)
    return CallFailed(
        f"{name} failed: {text or 'no reason given'}", None, response.structured_content
    )
