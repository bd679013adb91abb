"""`jupyter mcp token`: show the owner's token, and create, list and revoke guests' tokens.

Only the token is printed to stdout, so that a script can capture it. Advice goes to stderr.
"""

import asyncio
import os
import re
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts.remotes import OTHER_HOSTS, checked_url, install_command
from jupyter_mcp.protocol.auth.caller import OWNER
from jupyter_mcp.protocol.auth.mistakes import find_doubts
from jupyter_mcp.protocol.auth.ports import served_ports
from jupyter_mcp.protocol.auth.sign_ins import SignIn, SignIns
from jupyter_mcp.protocol.auth.tokens import DEFAULT_LIFETIME, Guest, Tokens, owner_token
from jupyter_mcp.protocol.catalog import Catalog

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}


def configure(parser: ArgumentParser) -> None:
    parser.set_defaults(action=_show_owner)
    actions = parser.add_subparsers(metavar="[ACTION]")

    create = actions.add_parser("create", help="make a guest's token, which is shown only once")
    create.set_defaults(action=_create)
    create.add_argument("name", metavar="NAME", help="the guest's name in logs and ctx.caller")
    reach = create.add_mutually_exclusive_group(required=True)
    reach.add_argument("--notebook", metavar="PATH", action="append", help="allow this notebook")
    reach.add_argument("--all-notebooks", action="store_true", help="allow every served notebook")
    create.add_argument(
        "--tool", metavar="GLOB", action="append", help="allow only the matching tools"
    )
    create.add_argument("--scope", metavar="S", action="append", help="grant this scope")
    create.add_argument("--tenant", metavar="T", help="the value of ctx.tenant")
    create.add_argument("--expires", metavar="TIME", help="such as 12h or never (default: 30d)")
    create.add_argument("--url", help="the endpoint's URL to print in the guest's instructions")
    create.add_argument(
        "--force", action="store_true", help="accept a tool or scope that looks mistyped"
    )

    actions.add_parser("list", help="list guests and sign-ins").set_defaults(action=_list)

    revoke = actions.add_parser("revoke", help="revoke a guest's token immediately")
    revoke.set_defaults(action=_revoke)
    revoke.add_argument("name", metavar="NAME")


def run(arguments: Namespace) -> int:
    arguments.action(arguments)
    return 0


def _show_owner(_: Namespace) -> None:
    print(owner_token())


def _create(arguments: Namespace) -> None:
    notebooks = arguments.notebook and [_existing_notebook(path) for path in arguments.notebook]
    urls = [checked_url(arguments.url)] if arguments.url else _endpoints(notebooks)
    warnings = _check_names(arguments, notebooks)
    token = Tokens().create(
        arguments.name,
        notebooks=notebooks,
        tools=arguments.tool,
        scopes=arguments.scope or (),
        tenant=arguments.tenant,
        lifetime=_lifetime(arguments.expires),
    )
    try:
        print(token, flush=True)
    except OSError:
        # Nobody has seen the token, and keeping it would block the guest's name.
        Tokens().revoke(arguments.name)
        raise
    lines = [f"Give {arguments.name} this token, which cannot be shown again. They run:"]
    lines += [f"    {install_command(url)}" for url in urls or ["URL"]]
    lines.append(f"({OTHER_HOSTS})")
    if not urls:
        lines.append("URL is your Jupyter's address followed by /mcp, or that of --port.")
    elif not arguments.url:
        lines.append("From another machine, they need the address by which it reaches this one.")
    print(*lines, *warnings, sep="\n", file=sys.stderr)


def _check_names(arguments: Namespace, notebooks: Sequence[Path] | None) -> list[str]:
    """Refuse a tool or scope that looks mistyped, and return warnings on other unknown ones."""
    if not (arguments.tool or arguments.scope):
        return []
    catalogs = asyncio.run(_live_catalogs(notebooks))
    doubts = find_doubts(arguments.tool or (), arguments.scope or (), catalogs)
    if not arguments.force and (typos := [doubt.message for doubt in doubts if doubt.is_typo]):
        raise UsageError(f"{' '.join(typos)} If you will serve that name later, add --force.")
    return [f"Warning: {doubt.message}" for doubt in doubts]


async def _live_catalogs(notebooks: Sequence[Path] | None) -> list[Catalog]:
    """Return the catalogs of those of these notebooks that are serving, or of all for None."""
    # The gateway is slow to import, and most uses of this command do not need it.
    from jupyter_mcp.cli.endpoint import local_gateway

    paths = None if notebooks is None else [str(path) for path in notebooks]
    async with local_gateway() as gateway:
        return [
            notebook.catalog
            for notebook in gateway.view_for(OWNER._replace(notebooks=paths)).labels
        ]


def _existing_notebook(text: str) -> Path:
    path = Path(text).expanduser().resolve()
    if not path.is_file():
        raise UsageError(f"There is no notebook at {path}. --notebook takes a file's path.")
    return path


def _lifetime(text: str | None) -> float | None:
    """Parse `--expires` into seconds, or None for a token that never expires."""
    if text is None:
        return DEFAULT_LIFETIME
    if text == "never":
        return None
    if not (match := re.fullmatch(r"([1-9][0-9]{0,4})([smhdw])", text)):
        raise UsageError(f"--expires takes a time such as 90m, 12h, 30d or never, not {text!r}.")
    return int(match[1]) * _SECONDS[match[2]]


def _endpoints(notebooks: Sequence[Path] | None) -> list[str]:
    """Return the URLs that serve these notebooks: each one's `--port`, or else Jupyter Server's."""
    ports = list(served_ports())
    if notebooks is None:
        return [*_jupyter_endpoints(()), *(url for url, _ in ports)]
    urls = [url for url, path in ports if path and Path(path) in notebooks]
    without_port = [
        notebook for notebook in notebooks if all(path != str(notebook) for _, path in ports)
    ]
    return urls + _jupyter_endpoints(without_port) if without_port else urls


def _jupyter_endpoints(notebooks: Sequence[Path]) -> list[str]:
    """Return the MCP URLs of the Jupyter Servers whose root folder holds all these notebooks."""
    # These are slow to import, and needed only here.
    from jupyter_mcp.gateway.settings import load_settings
    from jupyter_mcp.system.jupyter_servers import running_servers

    endpoint = load_settings().path.strip("/")
    if public := os.environ.get("JUPYTERHUB_PUBLIC_URL"):
        return [f"{public.rstrip('/')}/{endpoint}"]
    return [
        f"{server['url']}{endpoint}"
        for server in running_servers()
        if server["url"].startswith(("http:", "https:"))
        and all(path.is_relative_to(Path(server["root_dir"]).resolve()) for path in notebooks)
    ]


def _list(_: Namespace) -> None:
    guests = Tokens().list(lambda damage: print(f"jupyter mcp: {damage}", file=sys.stderr))
    sign_ins = SignIns(Tokens()).list()
    print("\n\n".join(_describe(guest, sign_ins) for guest in guests) or "There are no guests.")


def _describe(guest: Guest, sign_ins: Sequence[SignIn]) -> str:
    expiry = "never"
    if guest.expires is not None:
        expiry = f"{datetime.fromtimestamp(guest.expires):%Y-%m-%d %H:%M}"
    notebooks = (
        path if guest.is_shared(path) else f"{path} (closed to them: it is gone or replaced)"
        for path in guest.notebooks or ()
    )
    facts = {
        "notebooks": "all" if guest.notebooks is None else ", ".join(notebooks),
        "tools": "all" if guest.tools is None else ", ".join(guest.tools),
        "scopes": ", ".join(guest.scopes),
        "tenant": guest.tenant,
        "expired" if guest.expired else "expires": expiry,
    }
    lines = [f"  {label:<10} {fact}" for label, fact in facts.items() if fact]
    lines += [
        f"  signed in  {datetime.fromtimestamp(sign_in.created):%Y-%m-%d %H:%M} from "
        f"{sign_in.request.client_name} ({urlsplit(sign_in.request.redirect_uri).hostname}) "
        f"to {sign_in.request.resource}"
        for sign_in in sign_ins
        if sign_in.guest_sha256 == guest.sha256
    ]
    return "\n".join([guest.name, *lines])


def _revoke(arguments: Namespace) -> None:
    Tokens().revoke(arguments.name)
    print(f"{arguments.name}'s token no longer works.")
