"""Which notebook this process is."""

import os
import re
import sys
from pathlib import Path
from typing import Any


def locate(shell: Any, namespace: dict[str, Any]) -> str | None:
    """The real path of the notebook or script, if it has one."""
    if shell is None:
        given = getattr(sys.modules["__main__"], "__file__", None)
    elif hasattr(shell, "kernel"):
        given = namespace.get("__vsc_ipynb_file__") or os.environ.get("JPY_SESSION_NAME")
    else:
        return None
    if not given:
        return None
    # Where Jupyter gives only the file's name, the kernel started in its folder, which the
    # user may have left since.
    started_in = namespace.get("_dh", [Path.cwd()])[0]
    return os.path.realpath(Path(started_in, given))


def default_name(shell: Any, path: str | None) -> str:
    if path:
        return Path(path).stem
    return "python" if shell is None else "kernel" if hasattr(shell, "kernel") else "ipython"


def kernel_id(shell: Any) -> str | None:
    """Jupyter's id for this kernel, which is in the name of its connection file."""
    application = getattr(getattr(shell, "kernel", None), "parent", None)
    found = re.fullmatch(
        r"kernel-(.+)\.json", Path(getattr(application, "connection_file", "")).name
    )
    return found[1] if found else None
