"""Tab completion of the values in a call such as `server.tools.query(topic=`."""

import re
from typing import Any

from jupyter_mcp.client.server import ConnectedServer
from jupyter_mcp.client.toolbox import python_names
from jupyter_mcp.system.shell import has_matcher_api, running_shell

_KEYWORD_AT_CURSOR = re.compile(
    r"""\b(\w+)\.tools\.(\w+)(?:\.acall)?\((?:[^()]*,)?\s*(\w+) *= *(['"]?)([^'"(),]*)$"""
)


def register_completer() -> None:
    """Make Tab offer a parameter's allowed values, which IPython's own completer cannot know."""
    shell = running_shell()
    if (
        shell
        and has_matcher_api()
        and _complete_keyword_value not in shell.Completer.custom_matchers
    ):
        shell.Completer.custom_matchers.append(_complete_keyword_value)


def _complete_keyword_value(context: Any) -> dict[str, Any]:
    """Complete the value of a keyword argument in a tool call. This is an IPython matcher."""
    from IPython.core.completer import SimpleCompletion

    earlier = context.full_text.split("\n")[: context.cursor_line]
    call = _KEYWORD_AT_CURSOR.search("\n".join([*earlier, context.text_until_cursor])[-1000:])
    if not call:
        return {"completions": []}
    variable, tool, keyword, quote, start = call.groups()
    choices = _choices(running_shell().user_ns.get(variable), tool, keyword)
    texts = [text for text in map(str if quote else repr, choices) if text.startswith(start)]
    return {
        "completions": [SimpleCompletion(text, type="value") for text in texts],
        "matched_fragment": start,
        "suppress": bool(texts and quote),
    }


# IPython's `context_matcher` decorator sets this, but using it would import IPython in scripts.
vars(_complete_keyword_value)["matcher_api_version"] = 2


def _choices(server: object, tool: str, keyword: str) -> list[Any]:
    """Return a parameter's allowed values from the cached schema, without asking the server."""
    known = server.calls.known if isinstance(server, ConnectedServer) else {}
    if not (name := python_names(known).get(tool)):
        return []
    schema = known[name].schema
    return schema.member(python_names(schema.properties).get(keyword, keyword)).choices
