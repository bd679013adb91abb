"""A notebook's instructions, read from its text, since the handshake comes before its cells run."""

import ast
import re
from collections.abc import Iterator
from functools import cache

from jupyter_mcp.errors import UsageError
from jupyter_mcp.headless.program import Program
from jupyter_mcp.quoting import split

_MAGIC = re.compile(r"^([ \t]*)(?:\w+ *= *)?[%!](.*(?:(?<=\\)\n.*)*)", re.MULTILINE)


@cache
def written_instructions(program: Program) -> str | None:
    """Those of the last `%mcp serve` or `serve()` at the top level, unless they are computed."""
    cells = (cell for cell in program.cells if "skip-execution" not in cell.tags)
    calls = [call for cell in cells if "serve" in cell.code for call in _serve_calls(cell.code)]
    for keyword in calls[-1].keywords if calls else ():
        match keyword:
            case ast.keyword("instructions", ast.Constant(str(text))):
                return text
    return None


def _serve_calls(code: str) -> Iterator[ast.Call]:
    try:
        statements = ast.parse(_MAGIC.sub(_as_python, code)).body
    except (SyntaxError, ValueError, UsageError):
        return
    for statement in statements:
        match getattr(statement, "value", None):
            case ast.Call(ast.Name("serve") | ast.Attribute(attr="serve")) as call:
                yield call


def _as_python(magic: re.Match[str]) -> str:
    indent, line = magic[1], magic[2].replace("\\\n", " ")
    if line.split()[:2] != ["mcp", "serve"]:
        return f"{indent}pass"
    words, text = iter(split(line)), None
    for word in words:
        flag, equals, value = word.partition("=")
        if flag == "--instructions":
            text = value if equals else next(words, None)
    return f"{indent}serve(instructions={text!r})"
