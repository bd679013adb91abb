"""Stores this OS user's tokens for remote Jupyter servers, outside the hosts' configs.

Several configs may have an entry for one URL, and a guest's token cannot be shown again. So each
token's file lists the configs that use it, and is deleted only with the last such entry.
"""

import hashlib
import json
import os
import shlex
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

from jupyter_core.paths import jupyter_data_dir

from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts.known import HOSTS
from jupyter_mcp.system.files import private_folder, retry_while_locked, write_atomically
from jupyter_mcp.system.loopback import is_loopback

_VERSION = 1
_EXAMPLE_HOST, *_OTHER_HOSTS = HOSTS
OTHER_HOSTS = f"for another host, replace {_EXAMPLE_HOST} with one of {', '.join(_OTHER_HOSTS)}"


def checked_url(url: str) -> str:
    """Return `url`, or raise `UsageError` if it is invalid or would expose a credential."""
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or not url.isprintable():
        raise UsageError("--url takes a URL such as https://hub.example/user/ana/mcp")
    if parts.scheme == "http" and not is_loopback(parts.hostname or ""):
        raise UsageError(
            f"Over http, the token would cross the network to {parts.hostname} in the clear. Use "
            "https, or forward its port with ssh -L and give http://localhost:PORT/…"
        )
    if parts.username or parts.password or "token" in parse_qs(parts.query):
        raise UsageError(
            "Take the token or password out of the URL, where other programs could read it. "
            "`jupyter mcp install` asks for the token."
        )
    return url


def checked_token(token: str) -> str:
    """Return `token` stripped of whitespace, or raise `UsageError` if no header can carry it."""
    token = token.strip()
    if not (token.isascii() and token.isprintable()):
        raise UsageError("That token has a character that no token has. Copy it again.")
    return token


def install_command(url: str, host: str = _EXAMPLE_HOST) -> str:
    """Return the command that adds this endpoint to a host on the reader's own machine.

    Where the reader's host is not known, show `OTHER_HOSTS` with the command.
    """
    return f"jupyter mcp install {host} --url {shlex.quote(url)}"


def store_token(url: str, token: str) -> None:
    path = _path(url)
    private_folder(path.parent.parent)
    private_folder(path.parent)
    _write(path, _read(path) | {"version": _VERSION, "url": url, "token": token})


def stored_token(url: str) -> str | None:
    """Return the token stored for exactly this URL, so that no token reaches another server."""
    if not (path := _path(url)).exists():
        return None
    if not (record := _read(path)):
        raise UsageError(
            f"{path} cannot be read. Run again ({OTHER_HOSTS}): {install_command(url)}"
        )
    return str(record["token"])


def token_for(url: str) -> str:
    """Return JUPYTER_MCP_TOKEN, or else the token that `install` stored for `url`, or else ""."""
    return checked_token(os.environ.get("JUPYTER_MCP_TOKEN") or stored_token(url) or "")


def record_token_users(config: Path, urls: Collection[str | None]) -> list[str]:
    """Record that `config` now uses exactly `urls`, and delete tokens that no config uses.

    Return the URLs whose tokens were deleted.
    """
    config_path = str(config.resolve())
    deleted = []
    for path in sorted(_folder().glob("*.json")):
        if not (record := _read(path)):
            continue
        before = set(record.get("configs", ()))
        after = before | {config_path} if record["url"] in urls else before - {config_path}
        if before and not after:
            retry_while_locked(path.unlink)
            deleted.append(record["url"])
        elif after != before:
            _write(path, record | {"configs": sorted(after)})
    return deleted


def _read(path: Path) -> dict[str, Any]:
    """Return the record in a token file, or {} if it is missing, damaged or of another version."""
    with suppress(FileNotFoundError, ValueError):
        match json.loads(path.read_bytes()):
            case {"version": version, "url": str(), "token": str()} as known if version == _VERSION:
                return dict(known)
    return {}


def _write(path: Path, record: dict[str, Any]) -> None:
    write_atomically(path, json.dumps(record).encode())


def _folder() -> Path:
    return Path(jupyter_data_dir(), "mcp", "remotes")


def _path(url: str) -> Path:
    return _folder() / f"{hashlib.sha256(url.encode()).hexdigest()[:32]}.json"
