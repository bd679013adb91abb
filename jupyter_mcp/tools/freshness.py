"""Works out which cells show outputs that are out of date.

A cell's outputs are out of date if this kernel did not produce them from the cell's present source.
They are also out of date if the cell uses a name that a cell above sets, and that cell has run
since or is out of date itself. Changes that the source does not show, such as those inside a method
call or a file, are not seen.
"""

import ast
import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from jupyter_mcp.protocol.cells import CellJson

_MAGIC_LINE = re.compile(r"^([ \t]*)[%!].*", re.MULTILINE)
_ESCAPE = re.compile(r"\\.", re.DOTALL)


def out_of_date(cells: list[CellJson], shell: Any) -> set[str]:
    """Return the ids of the cells, given in the notebook's order, whose outputs are out of date."""
    history: list[str] = shell.history_manager.input_hist_raw
    forgotten = max(shell.execution_count - len(history), 0)  # `%reset` empties the history
    outdated: set[str] = set()
    setters: dict[str, CellJson] = {}  # by name, the nearest cell above that sets the name
    for cell in cells:
        if not (count := cell.get("execution_count")) or not cell["source"].strip():
            continue
        used, assigned = _names(cell["source"])
        index = count - forgotten
        ran_unedited = 0 < index < len(history) and history[index].strip() == cell["source"].strip()
        if not ran_unedited or any(
            setters[name]["id"] in outdated or setters[name]["execution_count"] > count
            for name in used & setters.keys()
        ):
            outdated.add(cell["id"])
        setters |= dict.fromkeys(assigned, cell)
    return outdated


@lru_cache(maxsize=4096)
def _names(source: str) -> tuple[set[str], set[str]]:
    """Return the names that a cell uses, and the global names that it sets."""
    used: set[str] = set()
    assigned: set[str] = set()
    # Escapes hold no names, and the parser would warn about each invalid one.
    python = _ESCAPE.sub("", _MAGIC_LINE.sub(r"\1pass", source))
    with suppress(SyntaxError, ValueError, RecursionError, MemoryError):
        for statement in ast.parse(python).body:
            used |= _used_by(statement) - assigned
            assigned |= _set_by(statement)
    return used, assigned


def _used_by(statement: ast.stmt) -> set[str]:
    updated = statement.target if isinstance(statement, ast.AugAssign) else None
    names = (node for node in ast.walk(statement) if isinstance(node, ast.Name))
    return {name.id for name in names if isinstance(name.ctx, ast.Load) or name is updated}


def _set_by(node: ast.AST) -> set[str]:
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            return {node.name}
        case ast.alias():
            return {(node.asname or node.name).partition(".")[0]}
        case ast.comprehension():
            return set()
        case ast.Name(ctx=ast.Store()):
            return {node.id}
        case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
            owner = node.value  # `sales.loc[0, "x"] = 1` changes `sales`
            while isinstance(owner, ast.Attribute | ast.Subscript):
                owner = owner.value
            return {owner.id} if isinstance(owner, ast.Name) else set()
    return {name for child in ast.iter_child_nodes(node) for name in _set_by(child)}
