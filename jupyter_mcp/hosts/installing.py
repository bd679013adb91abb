"""Adds jupyter_mcp's entry to a host's config, and removes it."""

from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts.choice import Choice
from jupyter_mcp.hosts.entries import entries_of
from jupyter_mcp.hosts.files import ConfigFile, open_config
from jupyter_mcp.hosts.known import Scope, host_named
from jupyter_mcp.hosts.obstacles import config_obstacles, entry_obstacles
from jupyter_mcp.hosts.ours import LAUNCH, Target, our_arguments
from jupyter_mcp.hosts.remotes import checked_token, record_token_users, store_token
from jupyter_mcp.protocol.folder import require_jupyter_server


def install(
    host: str,
    *,
    token: str | None = None,
    name: str | None = None,
    scope: Scope | None = None,
    **choice: Any,
) -> str:
    """Add an entry that starts jupyter_mcp to a host's config. Return the message for the user.

    An existing entry is pointed at this interpreter, and keeps the user's own additions. New
    options replace its arguments.

    Args:
        host: A key of `HOSTS`.
        token: The token for `url`. It is stored owner-only, outside the host's config.
        name: The entry's name in the config.
        scope: Whether to write the user's config or that of the project in this folder.
        choice: The fields of `Choice`, which say what the entry serves.
    """
    host_info, chosen = host_named(host), Choice(**choice)
    token = checked_token(token or "")
    entry = chosen.entry(host_info)
    target = Target.of(entry)
    assert target
    config = open_config(host_info, scope)
    name = name or _name_for(target, config)
    old = config.servers.get(name)
    if name in config.servers and Target.of(old) is None:
        raise UsageError(f"{config.path} has another server called {name!r}. Pick another --name.")
    notes = []
    if Target.of(old) == target and isinstance(old.get("env", {}), dict):
        if not (chosen.has_options or target.bridge):
            kept = our_arguments(old) or []
            if any(word.startswith("--folder") for word in kept):
                require_jupyter_server(
                    f"{host_info.title} already has {name!r}, and nothing was changed. Its --folder"
                )
            if kept != our_arguments(entry):
                notes.append("It keeps the arguments that it had. Uninstall first to drop them.")
            entry["args"] = [*LAUNCH, *kept]
        config.set([name, "args"], entry["args"])
        config.set([name, "command"], entry["command"])
        for variable, value in entry["env"].items():
            config.set([name, "env", variable], value)
    else:
        config.set([name], entry)
    backup = config.save()
    if chosen.url and token:
        store_token(chosen.url, token)
    if config.path != host_info.user_file():
        project = host_info.project_folder()
        notes.append(f"That holds only when it has {project} open. For every folder: --scope user")
    if name not in entries_of(config):
        notes.append("The entry is switched off there. Switch it on to use it.")
    obstacles = [*config_obstacles(config), *entry_obstacles(host_info, entry)]
    notes += [f"Warning: {fact} {fix}" for fact, fix in obstacles]
    message = "\n".join([f"{host_info.title} now has {name!r}, in {config.path}.", *notes])
    return _finish_change(message, backup, config)


def uninstall(
    host: str, *, name: str | None = None, scope: Scope | None = None, **choice: Any
) -> str:
    """Remove jupyter_mcp's entries from a host's config. Return the message for the user.

    `name` and `choice` mean the same as in `install`, and limit which entries are removed.
    """
    host_info = host_named(host)
    wanted = Choice(**choice).target(host_info) if any(choice.values()) else None
    config = open_config(host_info, scope)

    def matches(config: ConfigFile) -> list[str]:
        return [
            key
            for key, entry in config.servers.items()
            if (target := Target.of(entry)) and wanted in (None, target) and name in (None, key)
        ]

    if not (names := matches(config)):
        message = f"There is nothing to remove in {config.path}."
        for other in host_info.scopes:
            with suppress(UsageError):  # a config that was not asked for may be unreadable
                if matches(ConfigFile(host_info, host_info.file(other))):
                    message += f" There is in {host_info.file(other)}: add --scope {other}"
        return message
    for key in names:
        config.remove(key)
    message = f"Removed {', '.join(map(repr, names))} from {config.path}."
    return _finish_change(message, config.save(), config)


def config_text(host: str, *, name: str | None = None, **choice: Any) -> str:
    """Return a config with only the entry that `install` would write, to paste by hand."""
    host_info, chosen = host_named(host), Choice(**choice)
    path = host_info.key, name or chosen.target(host_info).name
    return host_info.syntax.set("", path, chosen.entry(host_info)).rstrip()


def _name_for(target: Target, config: ConfigFile) -> str:
    """Return the name of the existing entry for `target`, or else a name that is still free."""
    for name, entry in config.servers.items():
        if Target.of(entry) == target:
            return str(name)
    names = (target.name if n == 1 else f"{target.name}-{n}" for n in count(1))
    return next(name for name in names if name not in config.servers)


def _finish_change(message: str, backup: Path | None, config: ConfigFile) -> str:
    """Delete the remote tokens that no config uses any more, and complete the user's message."""
    urls = {target.url for target in map(Target.of, config.servers.values()) if target}
    deleted = [f"The token for {url} was deleted." for url in record_token_users(config.path, urls)]
    kept = [f"The file as it was is in {backup}."] if backup else []
    return "\n".join([message, *deleted, *kept, config.host.next_step])
