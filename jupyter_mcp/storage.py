"""Writing files so that no reader sees half of one, and no other OS user sees ours at all."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# Windows will not replace or delete a file for the moment that a reader has it open.
_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6) if sys.platform == "win32" else ()  # seconds


def write_atomically(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Replace `path` in one step. The new file is never more open than `mode`."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    draft = Path(temporary)
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
        draft.chmod(mode)
        despite_readers(lambda: draft.replace(path))
    finally:
        draft.unlink(missing_ok=True)


def despite_readers(change: Callable[[], object]) -> None:
    """Replace or delete a file that another process may be reading just now."""
    for pause in _PAUSES:
        with suppress(PermissionError):
            change()
            return
        time.sleep(pause)
    change()


def private_folder(path: Path) -> Path:
    """Make `path` a folder that only this OS user can enter."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    path.chmod(0o700)
    return path
