"""The entry by which a host starts us, and how to tell one among the user's others."""

import os
import re
import sys
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path, PureWindowsPath
from typing import Any, Self
from urllib.parse import unquote, urlsplit

from jupyter_core.paths import jupyter_data_dir, jupyter_runtime_dir

# -P, or a file such as json.py in the host's working folder would be imported.
LAUNCH = ("-P", "-m", "jupyter_mcp")


@dataclass(frozen=True)
class Target:
    """What an entry serves: a remote Jupyter, a notebook to run, or else the live notebooks."""

    url: str | None = None
    notebook: str | None = None

    @classmethod
    def of(cls, entry: Any) -> Self | None:
        """The target of an entry as it is written in a config, if `install` could have made it."""
        match our_arguments(entry):
            case ["run", notebook, *_] if not notebook.startswith("-"):
                return cls(notebook=notebook)
            case ["stdio", *options]:
                joined = (o.removeprefix("--url=") for o in options if o.startswith("--url="))
                return cls(url=next(joined, dict(pairwise(options)).get("--url")))
        return None

    @property
    def name(self) -> str:
        """A name for the entry. Hosts put it before each tool's, within 64 characters in all."""
        words = ""
        if self.url:
            parts = urlsplit(self.url)
            last = unquote(parts.path.rstrip("/").rpartition("/")[2])
            words = f"jupyter {parts.hostname}" if last in ("", "mcp") else last
        elif self.notebook:
            words = Path(self.notebook).stem
        return "-".join(re.findall("[a-z0-9]+", words.lower()))[:17].rstrip("-") or "jupyter-mcp"

    def entry(self) -> dict[str, Any]:
        """A command that works from any folder and with no environment, as hosts start it."""
        arguments = ["run", self.notebook] if self.notebook else ["stdio"]
        if self.url:
            arguments += ["--url", self.url]
        folders = {
            "JUPYTER_RUNTIME_DIR": jupyter_runtime_dir(),
            "JUPYTER_DATA_DIR": jupyter_data_dir(),
            "JUPYTER_CONFIG_DIR": os.environ.get("JUPYTER_CONFIG_DIR"),
        }
        return {
            "command": sys.executable,
            "args": [*LAUNCH, *arguments],
            "env": {name: str(Path(path).absolute()) for name, path in folders.items() if path},
        }


def our_arguments(entry: Any) -> list[str] | None:
    """What follows `jupyter mcp`, however that is spelt, if `entry` starts it to serve."""
    match entry:
        case {"command": str(command), "args": list(arguments)}:
            words = [PureWindowsPath(command).stem, *map(str, arguments)]
        case _:
            return None
    for index, word in enumerate(words):
        if word in ("stdio", "run"):
            match words[:index]:
                case [*_, "-m", "jupyter_mcp"] | [*_, "jupyter", "mcp"] | [*_, "jupyter-mcp"]:
                    return words[index:]
    return None
