"""Chooses where a kept cell goes, so that Run All does things in the order that they were done."""

import re
from collections.abc import Collection, Sequence

from jupyter_mcp.protocol.cells import CellJson

_DEFINED = re.compile(r"(?m)^(?:(?:async )?def|class) +(\w+)|^(\w+) *=")


def place(
    cells: Sequence[CellJson],
    inputs: Sequence[str],
    names: Collection[str],
    earlier: Collection[str],
    later: Collection[str],
) -> int:
    """Return the index at which to insert a cell that uses the variables `names`.

    The cell goes after the last cell that ran, and below each cell that ran and uses one of the
    variables. A cell that only read a variable counts too, since it saw the earlier value. So does
    a cell that reaches the variable through a function or another name.

    Args:
        inputs: The sources that had run, by execution count, as in IPython's `In`.
        earlier: The ids of the kept cells that must stay above.
        later: The ids of the kept cells that must stay below.
    """
    run_at = {source.strip(): count for count, source in enumerate(inputs) if source.strip()}
    names = set(names)
    lowest = -1
    runs = []
    for index, cell in enumerate(cells):
        if cell["id"] in later:
            cells = cells[:index]
            break
        if cell["id"] in earlier:
            lowest = index
        source, shown_count = cell["source"], cell["execution_count"]
        # The count that a cell shows may be unsaved or from an earlier kernel, so the source comes
        # first. The count is for a cell that has been edited since it ran.
        count = run_at.get(source.strip(), shown_count)
        if cell["cell_type"] != "code" or count is None or count >= len(inputs):
            continue
        runs.append((count, source.strip() in run_at, count == shown_count, index))
        if names.intersection(re.findall(r"\w+", source)):
            names.update(function or variable for function, variable in _DEFINED.findall(source))
            lowest = index
    return max(lowest, max(runs)[-1]) + 1 if runs else len(cells)
