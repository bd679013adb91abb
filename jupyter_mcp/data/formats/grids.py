"""The types that the readers of imported text share.

Content that could be read in two ways is never guessed at. The host gets a message that names the
argument with which to decide.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from jupyter_mcp.data.limits import Limits
from jupyter_mcp.errors import ToolError

Format = Literal["csv", "json", "jsonl"]
NUL = "\0"  # CSV that holds this character is refused, so it can separate cells


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The arguments of `workspace_import` that say how to read ambiguous content."""

    delimiter: str | None = None
    skip_rows: int | None = None
    header: bool | None = None
    pad_rows: bool = False
    totals: Literal["keep", "drop"] | None = None
    decimal: Literal[".", ","] | None = None
    date_format: str | None = None
    nulls: Sequence[str] = ()


@dataclass(frozen=True)
class Packed:
    """A column of text cells as one string, with a NUL after each cell.

    A string for each cell takes several times the memory, and most of an import's time.
    """

    text: str

    def __iter__(self) -> Iterator[str]:
        return iter(self.text.split(NUL)[:-1])


@dataclass(frozen=True)
class Grid:
    """An imported table whose columns have no types yet.

    Attributes:
        labels: The heading of each column, which may be empty or repeated.
        columns: The cells. Those from CSV are packed text; those from JSON may also be a
            `Number`, a boolean, None, a list or a dict.
        notes: Remarks for the host on how the content was read.
    """

    labels: Sequence[str]
    columns: Sequence[Packed | Sequence[Any]]
    from_json: bool = False
    notes: Sequence[str] = ()


def bad_import(message: str) -> ToolError:
    return ToolError(message, "BAD_IMPORT")


def check_size(rows: int, columns: int, limits: Limits) -> None:
    limits.check("max_import_rows", rows)
    limits.check("max_import_columns", columns)
    limits.check("max_import_cells", rows * columns)
