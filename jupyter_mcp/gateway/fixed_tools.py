"""The four tools that the gateway always lists, because some hosts read the tool list only once.

Through these tools, a model can find and call the tools that a notebook serves later. `routing.py`
implements them.
"""

from typing import Any

from jupyter_mcp.errors import ToolError
from jupyter_mcp.gateway.host_habits import without_host_arguments
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.schemas import parse_json_text


def define_tool(
    name: str, title: str, description: str, hints: Message, required: str = "", /, **fields: Any
) -> Message:
    """Return a tool definition. `fields` are its parameters, of which one may be `required`."""
    schema = {"type": "object", "properties": fields}
    return {
        "name": name,
        "title": title,
        "description": description,
        "inputSchema": schema | {"required": [required]} if required else schema,
        "annotations": hints,
    }


_READ_ONLY_HINTS = {"readOnlyHint": True, "openWorldHint": False}
_DESTRUCTIVE_HINTS = {"readOnlyHint": False, "destructiveHint": True, "openWorldHint": True}
_PROXY_PARAMETERS = {
    "name": {"type": "string", "description": "A name from list_notebook_tools."},
    "arguments": {
        "type": "object",
        "description": "As that tool's inputSchema describes.",
        "additionalProperties": True,  # without this, some providers send only {}
    },
}

FIXED_TOOLS = {
    tool["name"]: tool
    for tool in (
        define_tool(
            "list_notebook_tools",
            "List notebook tools",
            "The live notebooks and the tools that they serve now, with schemas. Tools come and "
            "go as the user works, so look here for one that is not in your list.",
            _READ_ONLY_HINTS,
            offset={"type": "integer", "description": "The tool to start at, in a long list."},
        ),
        define_tool(
            "call_notebook_tool",
            "Call a notebook tool",
            "Call a tool from list_notebook_tools.",
            _DESTRUCTIVE_HINTS,
            "name",
            **_PROXY_PARAMETERS,
        ),
        define_tool(
            "change_notebook",
            "Change a notebook",
            "Call a tool from list_notebook_tools that changes data or cells, or runs code.",
            _DESTRUCTIVE_HINTS,
            "name",
            **_PROXY_PARAMETERS,
        ),
        define_tool(
            "get_notebook_result",
            "Get a notebook result",
            "Wait for a call that answered STILL_RUNNING, or read more of a truncated result.",
            _READ_ONLY_HINTS,
            "id",
            id={"type": "string", "description": "The id that the earlier result gave."},
            offset={"type": "integer", "description": "The row or character to start at."},
        ),
    )
}

PROXY_TOOLS = ("call_notebook_tool", "change_notebook")
"""The fixed tools that call another tool by name."""

_TYPES = {"string": str, "object": dict, "integer": int, "boolean": bool}


def read_arguments(name: str, given: Message, tools: dict[str, Message] = FIXED_TOOLS) -> Message:
    """Return the validated arguments of a fixed tool, or raise `INVALID_ARGUMENTS`.

    Models often send a number or an object as JSON text, so such text is parsed. Null and the empty
    string count as an omitted argument.
    """
    schema = tools[name]["inputSchema"]
    properties = schema["properties"]
    arguments, faults = {}, []
    for key, value in without_host_arguments(given, tools[name]).items():
        if key not in properties:
            faults.append(f"{key}: not a parameter of {name} ({', '.join(properties) or 'none'})")
        elif value is not None and value != "":
            kind = properties[key]["type"]
            is_text = kind == "string"
            arguments[key] = value if is_text else parse_json_text(value, allow_inf_nan=False)
            if type(arguments[key]) is not _TYPES[kind]:
                faults.append(f"{key}: should be of type {kind}")
    faults += [f"{key}: required" for key in schema.get("required", ()) if key not in arguments]
    if faults:
        raise ToolError("; ".join(faults), "INVALID_ARGUMENTS")
    return arguments
