"""`server.tools`: a server's tools as Python functions, with signatures for Tab and `?`."""

import keyword
import re
import unicodedata
from collections.abc import Iterable, Iterator
from inspect import Parameter, Signature
from typing import Any, Protocol

from jupyter_mcp.client.annotations import plain_type
from jupyter_mcp.client.calls import Calls, RemoteTool
from jupyter_mcp.client.errors import BadArguments, no_such
from jupyter_mcp.client.listings import Listing, tools_listing
from jupyter_mcp.client.result import Result
from jupyter_mcp.client.secrets import safe_text
from jupyter_mcp.client.waiting import wait


class ToolSource(Protocol):
    """The members of `ConnectedServer` that its tool functions use."""

    name: str
    calls: Calls

    def call(self, tool: str, arguments: dict[str, Any], /) -> Result: ...

    async def acall(self, tool: str, arguments: dict[str, Any], /) -> Result: ...


class NoSuchTool(BadArguments, AttributeError):
    """The server has no such tool. It is an AttributeError too, so that `hasattr` works."""


class Toolbox:
    """A server's tools, as attributes (`tools.get_sum`) or as items (`tools["get-sum"]`).

    The class has no public attributes of its own, so that none can hide a tool.
    """

    def __init__(self, server: ToolSource) -> None:
        self.__server = server

    def __tools(self, fresh: bool = False) -> dict[str, RemoteTool]:
        calls = self.__server.calls
        return calls.known if calls.is_current and not fresh else wait(calls.list_tools)

    def __getitem__(self, name: str) -> Any:
        return _tool_function(
            self.__server, wait(lambda cell: self.__server.calls.tool(cell, name))
        )

    def __getattr__(self, name: str) -> Any:
        # IPython and `copy` probe for many private names. Those must not cause a request.
        if name.startswith("_") and (name.startswith("_Toolbox") or name not in dir(self)):
            raise AttributeError(name)
        for fresh in (False, True):
            tools = self.__tools(fresh)
            if name in (names := python_names(tools)):
                return _tool_function(self.__server, tools[names[name]])
        raise NoSuchTool(no_such(f"{self.__server.name} has no tool", name, names))

    def __dir__(self) -> list[str]:
        return list(python_names(self.__server.calls.known))

    def _ipython_key_completions_(self) -> list[str]:
        return list(self.__server.calls.known)

    def __iter__(self) -> Iterator[Any]:
        return (_tool_function(self.__server, tool) for tool in self.__tools().values())

    def __contains__(self, name: object) -> bool:
        return name in self.__tools()

    def __len__(self) -> int:
        return len(self.__tools())

    def __listing(self) -> Listing:
        self.__tools()
        return tools_listing({self.__server.name: self.__server.calls})

    def __repr__(self) -> str:
        return repr(self.__listing())

    def _repr_html_(self) -> str:
        return self.__listing()._repr_html_()


def python_names(names: Iterable[str]) -> dict[str, str]:
    """Map a distinct Python identifier to each of `names`, in order.

    For example, `get_sum` stands for `get-sum`, and `from_` for `from`.
    """
    originals = list(names)
    taken = set(originals)
    found = {}
    for name in originals:
        letters = unicodedata.normalize("NFKC", name)  # as Python does to identifiers
        identifier = "".join(letter if f"_{letter}".isidentifier() else "_" for letter in letters)
        identifier = identifier if identifier.isidentifier() else f"_{identifier}"
        while keyword.iskeyword(identifier) or (identifier != name and identifier in taken):
            identifier += "_"
        taken.add(identifier)
        found[identifier] = name
    return found


def named_arguments(
    function: str, names: dict[str, str], values: tuple[Any, ...], keywords: dict[str, Any]
) -> dict[str, Any]:
    """Return a call's arguments under the server's names, which are the values of `names`."""
    given = dict(zip(names.values(), values, strict=False))
    given |= {names.get(key, key): value for key, value in keywords.items()}
    if len(given) != len(values) + len(keywords):
        raise BadArguments(f"Too many arguments for {function}({', '.join(names)}).")
    return given


class _Verbatim(str):
    """A string whose repr has no quotes, for the annotations and defaults in a signature."""

    __slots__ = ()

    def __repr__(self) -> str:
        return safe_text(str(self), 300)


def _tool_function(server: ToolSource, tool: RemoteTool) -> Any:
    """Return a function that calls `tool`, with a signature, a docstring and `acall`."""
    name, schema = tool.definition.name, tool.schema
    names = python_names(tool.parameters)

    def arguments(values: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]:
        given = named_arguments(name, names, values, keywords)
        # A caller that reads the signature may pass its defaults, which are only for show.
        return {key: value for key, value in given.items() if not isinstance(value, _Verbatim)}

    def call(*values: Any, **keywords: Any) -> Result:
        return server.call(name, arguments(values, keywords))

    async def acall(*values: Any, **keywords: Any) -> Result:
        return await server.acall(name, arguments(values, keywords))

    parameters, lines = [], []
    for identifier, key in names.items():
        field = schema.properties[key]
        shown = _Verbatim(repr(field.defaults[0]) if field.defaults else "...")
        parameters.append(
            Parameter(
                identifier,
                Parameter.POSITIONAL_OR_KEYWORD,
                default=Parameter.empty if key in schema.required else shown,
                annotation=_Verbatim(field.annotation),
            )
        )
        if field.description:
            lines.append(f"    {identifier}: " + re.sub(r"\s+", " ", field.description))
    signature = Signature(parameters)
    text = (tool.definition.description or "").strip()
    hints = {identifier: plain_type(schema.properties[key]) for identifier, key in names.items()}
    for function in (call, acall):
        function.__annotations__ = hints | {"return": Result}
        function.__name__ = function.__qualname__ = next(iter(python_names([name])))
        function.__doc__ = safe_text(
            "\n".join([text, "", "Args:", *lines]) if lines else text, 10**4
        )
        vars(function).update(__signature__=signature, definition=tool.definition)
    vars(call).update(acall=acall)
    return call
