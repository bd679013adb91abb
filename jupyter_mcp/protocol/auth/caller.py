"""A caller's identity and rights.

Gateways use these rules to decide what to list, and the kernel applies the same ones to each call.
"""

import unicodedata
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from jupyter_mcp.protocol.catalog import Entry


class Caller(NamedTuple):
    """An authenticated caller. Every field comes from a token or a login, never from the request.

    Attributes:
        id: Stable and unique. Sessions, stored results and rate limits belong to it.
        name: The name in logs and `ctx.caller`; None for a caller who did not log in.
        owner: Whether this is someone who could run any code in the kernel anyway.
        tools: Globs for the tools, resources and prompts that a guest may use; None for all.
        notebooks: Absolute paths of the notebooks that a guest may reach; None for all.
    """

    id: str
    name: str | None = None
    owner: bool = False
    scopes: Sequence[str] = ()
    tenant: str | None = None
    tools: Sequence[str] | None = None
    notebooks: Sequence[str] | None = None

    def may_reach(self, path: str | None) -> bool:
        """Return whether this caller may see and use the notebook at `path`."""
        if self.notebooks is None or path in self.notebooks:
            return True
        return path is not None and any(
            _is_same_file_respelled(path, named) for named in self.notebooks
        )

    def may_use(self, entry: Entry) -> bool:
        """Return whether this caller may use a tool, resource or prompt of a reachable notebook."""
        if self.owner:
            return True
        if self.tools is not None and not any(fnmatchcase(entry.name, glob) for glob in self.tools):
            return False
        return not entry.folder_rights and all(scope in self.scopes for scope in entry.scopes)

    def to_json(self) -> dict[str, Any]:
        """Return the dict that is sent over a link. `Caller(**data)` reads it back."""
        return self._asdict()


OWNER = Caller(id="owner", name="owner", owner=True)


def folded(path: str) -> str:
    """Normalise `path` like a file system that ignores case and accent composition, as on macOS."""
    return unicodedata.normalize("NFC", path).casefold()


def _is_same_file_respelled(path: str, other: str) -> bool:
    """Return whether two paths name one file, and differ only in case or accent composition."""
    try:
        return folded(path) == folded(other) and Path(path).samefile(other)
    except OSError:
        return False
