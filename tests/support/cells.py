"""Notebook files, and a host's way with the cell tools."""

import re

import nbformat
import websocket

from support.hosts import text_of

# A cell that goes on from making the file `began` until the test makes the file `gate`.
HELD = """import pathlib, time
pathlib.Path("began").touch()
while not pathlib.Path("gate").exists(): time.sleep(0.01)
pathlib.Path("began").unlink(), pathlib.Path("gate").unlink()
print("ended")"""


def write_notebook(path, **sources):
    """A notebook of code cells, each with its keyword as id. A dict is a cell as it stands."""
    cells = [
        (nbformat.v4.new_code_cell(source) if isinstance(source, str) else source) | {"id": name}
        for name, source in sources.items()
    ]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    notebook = nbformat.v4.new_notebook(metadata={"kernelspec": kernel})
    notebook.cells = nbformat.from_dict(cells)
    nbformat.write(notebook, path)
    return path


def saved_cells(path):
    """The cells of a file, which must be valid, by id."""
    notebook = nbformat.read(path, 4)
    nbformat.validate(notebook)
    return {cell.id: cell for cell in notebook.cells}


def succeed(host, tool, **arguments):
    """The text of a call that must succeed."""
    result = host.call(tool, **arguments)
    assert not result.get("isError"), result
    return text_of(result)


def versions(host):
    """The version of each cell in the outline, by id and in order."""
    return dict(re.findall(r"^(\S+) (v[0-9a-f]{8}) ", succeed(host, "read_notebook"), re.MULTILINE))


def change(host, tool, cell_id, **arguments):
    """Call a tool on a cell as it is now."""
    return succeed(host, tool, cell_id=cell_id, version=versions(host)[cell_id], **arguments)


def open_socket(jupyter, route, token=None, **options):
    """A websocket to a Jupyter Server, with its own token unless another is given."""
    token = jupyter.token if token is None else token
    return websocket.create_connection(
        f"ws{jupyter.url.removeprefix('http')}{route}",
        header={"Authorization": f"token {token}"} if token else {},
        http_no_proxy=["127.0.0.1"],
        timeout=120,
        **options,
    )
