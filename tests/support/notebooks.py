"""Running the notebooks that ship with the project."""

import shutil
import subprocess
import sys

import nbformat

from support.homes import environment
from support.programs import ROOT

_EXECUTE = """
import sys, nbclient, nbformat
nbformat.write(nbclient.execute(nbformat.read(sys.argv[1], 4)), sys.argv[1])
"""


def execute(home, name, python=sys.executable):
    """Run a copy of a notebook to its end in that Python's kernel, and give its cells by id.

    The copy ends with the cell `final-card`, which shows the status card.
    """
    folder = shutil.copytree(ROOT / "notebooks", home / "notebooks")
    notebook = nbformat.read(folder / name, 4)
    notebook.cells.append(nbformat.v4.new_code_cell("%mcp status", id="final-card"))
    nbformat.write(notebook, folder / name)
    done = subprocess.run(
        [python, "-c", _EXECUTE, name],
        cwd=folder,
        env=environment(home, JPY_SESSION_NAME=str(folder / name)),
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        check=False,
    )
    assert done.returncode == 0, done.stderr
    return {cell.id: cell for cell in nbformat.read(folder / name, 4).cells}
