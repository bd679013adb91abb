"""The cells that each kernel of a service runs.

The notebook is read once, so every worker runs the same code, even if the file changes later.
"""

import keyword
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ValidationError

from jupyter_mcp.errors import UsageError
from jupyter_mcp.system.wording import describe_validation_error

_LITERAL = re.compile(r"True|False|None|[+-]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][+-]?\d+)?", re.ASCII)


@dataclass(frozen=True)
class ProgramCell:
    """One cell's code and tags, with the label that names the cell in error messages."""

    label: str
    code: str
    tags: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Program:
    """The cells of the notebook at `path`.

    Attributes:
        kernel_name: Its kernelspec, or None for the Python that runs this command.
    """

    path: Path
    kernel_name: str | None = None
    cells: tuple[ProgramCell, ...] = ()

    def tagged(self, tag: str) -> int | None:
        """Return the index of the first cell that has `tag`, or None."""
        return next((index for index, cell in enumerate(self.cells) if tag in cell.tags), None)


# These models replace nbformat, whose import would delay a host's handshake by seconds.
class _Kernelspec(BaseModel):
    name: str = ""


class _Metadata(BaseModel):
    kernelspec: _Kernelspec = _Kernelspec()
    tags: frozenset[str] = frozenset()


class _SavedCell(BaseModel):
    cell_type: Literal["code", "markdown", "raw"]
    source: str | list[str]
    metadata: _Metadata = _Metadata()


class _SavedNotebook(BaseModel):
    nbformat: Literal[4]
    cells: list[_SavedCell]
    metadata: _Metadata = _Metadata()


def read_notebook(path: Path) -> Program:
    """Read a notebook's code cells and kernelspec. Raise `UsageError` if the file is not valid."""
    try:
        saved = _SavedNotebook.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeError:
        raise UsageError(f"{path} is not in UTF-8, as a notebook must be.") from None
    except ValidationError as error:
        fault = describe_validation_error(error)
        raise UsageError(
            f"{path} is not a notebook of format 4 ({fault}). Save it from Jupyter, as .ipynb."
        ) from None
    cells = []
    for number, cell in enumerate(saved.cells, 1):
        if cell.cell_type == "code":
            code = "".join(cell.source)
            cells.append(ProgramCell(f"Cell {number} of {path.name}", code, cell.metadata.tags))
    return Program(path, saved.metadata.kernelspec.name or None, tuple(cells))


def as_source(value: str) -> str:
    """Return Python source for a `-p` value: a number, `True`, `False`, `None` or else a string."""
    return value if _LITERAL.fullmatch(value) else repr(value)


def with_parameters(program: Program, sources: Mapping[str, str]) -> Program:
    """Add a cell that assigns the parameters, in the position where papermill would put it."""
    for name in sources:
        if not name.isidentifier() or keyword.iskeyword(name):
            raise UsageError(f"{name!r} cannot be a parameter: it is not a Python name.")
        if not any(re.search(rf"\b{name}\b", cell.code) for cell in program.cells):
            raise UsageError(f"{program.path.name} never uses {name}. Check the name's spelling.")
    code = "\n".join(f"{name} = {source}" for name, source in sources.items())
    cells = list(program.cells)
    if (start := program.tagged("injected-parameters")) is not None:
        del cells[start]
    else:
        defaults = program.tagged("parameters")
        start = 0 if defaults is None else defaults + 1
    cells.insert(start, ProgramCell("Setting the parameters", code))
    return replace(program, cells=tuple(cells))


def with_workspace(program: Program, workspace: Path, init: bool) -> Program:
    """Add a last cell that shares a durable workspace."""
    code = f"__import__('jupyter_mcp').share(workspace={str(workspace)!r}, init={init});"
    return replace(program, cells=(*program.cells, ProgramCell("Opening the workspace", code)))
