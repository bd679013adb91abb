"""List connected MCP servers and their tools for the JupyterLab panel.

The panel evaluates `list_servers` and `list_tools` in the kernel as user expressions.
"""

import json
import re

from IPython.display import JSON

from jupyter_mcp.client import registry
from jupyter_mcp.client.schemas import Schema

_PLAIN = re.compile(r"[\w .+\[\]{}-]*")
_EXAMPLES = {"integer": "0", "number": "0", "boolean": "false", "array": "[]", "object": "{}"}


def list_servers() -> JSON:
    """List the known servers without starting any."""
    servers = registry.servers().items()
    return JSON([{"name": name, "description": repr(server)} for name, server in servers])


def list_tools(server: str) -> JSON:
    """List a server's tools, each with its parameters and the source of a cell that calls it."""
    definitions = [tool.definition for tool in registry.find(server).tools]
    return JSON(
        [
            {
                "name": tool.name,
                "description": tool.description or "",
                "parameters": _parameters(Schema.of(tool.input_schema)),
                "cell": call_cell(server, tool.name, tool.input_schema),
            }
            for tool in definitions
        ]
    )


def _parameters(schema: Schema) -> list[dict[str, str]]:
    parameters = []
    for name, member in schema.properties.items():
        if name in schema.required:
            need = "required"
        elif member.defaults not in ([], [None]):
            need = f"default {json.dumps(member.defaults[0], ensure_ascii=False)}"
        else:
            need = "optional"
        summary = f"{member.annotation}, {need}"
        parameters.append({"name": name, "summary": summary, "description": member.description})
    return parameters


def call_cell(server: str, tool: str, input_schema: object) -> str:
    """Return the source of a `%%mcp_call` cell, with a line for each required parameter."""
    schema = Schema.of(input_schema)
    lines = []
    for name in schema.required:
        member = schema.member(name)
        example = next(iter(member.choices), _EXAMPLES.get(next(iter(member.types), ""), ""))
        # Names and examples come from the server: none may add a line or refer to a variable.
        if _PLAIN.fullmatch(name):
            lines.append(f"{name}: {example if _PLAIN.fullmatch(str(example)) else ''}")
    return f"%%mcp_call {_quoted_argument(server)} {_quoted_argument(tool)}\n" + "\n".join(lines)


def _quoted_argument(text: str) -> str:
    """Quote `text`, if necessary, so that a magic reads it as one argument on one line."""
    if re.fullmatch(r"\w[\w.-]*", text):
        return text
    return '"' + " ".join(text.splitlines()).replace('"', '"\'"\'"') + '"'
