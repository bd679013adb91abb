"""`jupyter mcp open`: show in the browser the Jupyter Server in which hosts work on a folder."""

import html
import webbrowser
from argparse import ArgumentParser, Namespace
from pathlib import Path
from urllib.parse import quote, urlencode

from jupyter_mcp.cli.folder_server import find_or_start_server, find_server, root_of, state_file
from jupyter_mcp.errors import UsageError
from jupyter_mcp.protocol.folder import FolderAccess
from jupyter_mcp.system.files import write_atomically
from jupyter_mcp.system.jupyter_servers import running_servers


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", metavar="PATH", help="a folder or a notebook (default: the one in use)"
    )


def run(arguments: Namespace) -> int:
    path = Path(arguments.path).expanduser().resolve() if arguments.path else _folder_in_use()
    if not path.exists():
        raise UsageError(f"{path} does not exist. Name a folder or a notebook.")
    folder = FolderAccess.checked(path.parent if path.is_file() else path).path
    server = find_or_start_server(folder)
    parts = path.relative_to(root_of(server)).parts
    route = "/".join(["lab", "tree", *parts]) if parts else "lab"  # lab/tree is not found
    url = server["url"] + quote(route)
    # As Jupyter does, pass the token in a private file: a command line is visible to other users,
    # and this command's output may be read by a model.
    target = html.escape(f"{url}?{urlencode({'token': server['token']})}")
    page = state_file(folder, ".html")
    write_atomically(page, f'<meta http-equiv="refresh" content="0;url={target}">'.encode())
    if webbrowser.open(page.as_uri()):
        print(f"Opened {url}")
    else:
        print(f"Jupyter is at {url}\nTo log in, open this file in a browser: {page}")
    return 0


def _folder_in_use() -> Path:
    """Return the current folder if a server has it, or else the one that `--folder` started."""
    here = Path.cwd().resolve()
    if find_server(here):
        return here
    roots = {root_of(server) for server in running_servers()}
    started = {root for root in roots if state_file(root, ".log").exists()} or roots
    if len(started) == 1:
        return started.pop()
    choices = f" Jupyter is running in: {', '.join(sorted(map(str, started)))}" if started else ""
    raise UsageError(f"Name the folder or notebook: jupyter mcp open PATH.{choices}")
