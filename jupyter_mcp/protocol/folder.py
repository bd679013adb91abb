"""The opt-in of `--folder`: where the owner's hosts may open notebooks, and with which rights."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Self

from jupyter_mcp.errors import UsageError
from jupyter_mcp.protocol.options import flag_for

RIGHTS = ("allow_read", "allow_edit", "allow_exec")


def require_jupyter_server(subject: str) -> None:
    """Raise `UsageError` with the fix if this environment cannot serve `--folder`."""
    if find_spec("jupyter_server") is None:
        raise UsageError(
            f"{subject} needs Jupyter Server, which this environment lacks. "
            "Run `jupyter mcp` from the environment that has Jupyter, or install JupyterLab "
            f'here: "{sys.executable}" -m pip install jupyterlab'
        )


@dataclass(frozen=True)
class FolderAccess:
    """A folder, and what a host may do with the notebooks in the folder.

    Attributes:
        path: Absolute, and with links resolved.
        rights: Some of `RIGHTS`.
    """

    path: Path
    rights: frozenset[str]

    @classmethod
    def checked(cls, folder: str | Path, **rights: bool | None) -> Self:
        """Return the access with the rights that are true, or raise `UsageError` with the fix."""
        path = Path(folder).expanduser().resolve()
        if not folder or not path.is_dir():
            raise UsageError(f'"{folder}" is not a folder. Create it, or name another one.')
        require_jupyter_server("Opening a folder's notebooks")
        return cls(path, frozenset(right for right in RIGHTS if rights.get(right)))

    def allows(self, tool: str) -> bool:
        """Return whether the rights include one of the folder tools."""
        if tool == "restart_notebook":
            return "allow_exec" in self.rights
        return tool == "list_notebooks" or bool(self.rights)

    def covers(self, notebook: str | None, needed: Iterable[str]) -> bool:
        """Return whether the notebook at this path is in the folder, with the `needed` rights."""
        rights = self.rights | {"allow_read"} if "allow_edit" in self.rights else self.rights
        is_inside = notebook is not None and Path(notebook).is_relative_to(self.path)
        return is_inside and rights.issuperset(needed)

    def arguments(self) -> list[str]:
        """Return the arguments that give `jupyter mcp stdio` this access."""
        flags = [flag_for(right) for right in RIGHTS if right in self.rights]
        return ["--folder", str(self.path), *flags]
