"""Adding our entry to a host's config, and taking it out."""

from contextlib import suppress
from itertools import count
from pathlib import Path

from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts.entries import entries_of
from jupyter_mcp.hosts.files import ConfigFile
from jupyter_mcp.hosts.known import Scope, host_named
from jupyter_mcp.hosts.ours import LAUNCH, Target, our_arguments
from jupyter_mcp.hosts.remotes import checked_token, checked_url, note_uses, store_token


def install(
    host: str,
    *,
    url: str | None = None,
    token: str | None = None,
    run: str | Path | None = None,
    name: str | None = None,
    scope: Scope | None = None,
) -> str:
    """Make a host start us, and give the message for the user.

    An entry that is there already gets this interpreter, and keeps what the user added to it.

    Args:
        host: A key of `HOSTS`.
        url: Reach this remote endpoint, in place of this machine's live notebooks.
        token: The token for `url`. It is stored owner-only, outside the host's config.
        run: Run and serve this notebook, in place of the live ones.
        name: What the host calls the entry.
        scope: Whether to write the user's config or that of the project in this folder.
    """
    known = host_named(host)
    target = _target(url, run)
    token = checked_token(token or "")
    if run and not Path(str(target.notebook)).is_file():
        raise UsageError(f"There is no notebook at {target.notebook}.")
    config = ConfigFile(known, known.file(scope))
    name = name or _name_for(target, config)
    entry = {**known.extras, **target.entry()}
    old = config.servers.get(name)
    if name in config.servers and Target.of(old) is None:
        raise UsageError(f"{config.path} has another server called {name!r}. Pick another --name.")
    if Target.of(old) == target and isinstance(old.get("env", {}), dict):
        config.set([name, "args"], [*LAUNCH, *(our_arguments(old) or ())])
        config.set([name, "command"], entry["command"])
        for variable, value in entry["env"].items():
            config.set([name, "env", variable], value)
    else:
        config.set([name], entry)
    backup = config.save()
    if url and token:
        store_token(url, token)
    message = f"{known.title} now has {name!r}, in {config.path}."
    if config.path != known.user_file():
        message += (
            f"\nThat holds only when it has {Path.cwd()} open. For every folder: --scope user"
        )
    if name not in entries_of(config):
        message += "\nThe entry is switched off there. Switch it on to use it."
    return _conclude(message, backup, config)


def uninstall(
    host: str,
    *,
    url: str | None = None,
    run: str | Path | None = None,
    name: str | None = None,
    scope: Scope | None = None,
) -> str:
    """Take all our entries out of a host's config, or only those that match, as in `install`."""
    known = host_named(host)
    wanted = _target(url, run) if url or run else None
    config = ConfigFile(known, known.file(scope))

    def matches(config: ConfigFile) -> list[str]:
        return [
            key
            for key, entry in config.servers.items()
            if (target := Target.of(entry)) and wanted in (None, target) and name in (None, key)
        ]

    if not (names := matches(config)):
        message = f"There is nothing to remove in {config.path}."
        for other in known.scopes:
            with suppress(UsageError):  # a config that was not asked for may be unreadable
                if matches(ConfigFile(known, known.file(other))):
                    message += f" There is in {known.file(other)}: add --scope {other}"
        return message
    for key in names:
        config.remove(key)
    message = f"Removed {', '.join(map(repr, names))} from {config.path}."
    return _conclude(message, config.save(), config)


def config_text(
    host: str, *, url: str | None = None, run: str | Path | None = None, name: str | None = None
) -> str:
    """A config that holds only the entry that `install` would write, to paste by hand."""
    known, target = host_named(host), _target(url, run)
    entry = {**known.extras, **target.entry()}
    return known.syntax.set("", (known.key, name or target.name), entry).rstrip()


def _target(url: str | None, run: str | Path | None) -> Target:
    if url and run:
        raise UsageError("--url and --run each name a server. Install them one at a time.")
    notebook = str(Path(run).expanduser().resolve()) if run else None
    return Target(url=checked_url(url) if url else None, notebook=notebook)


def _name_for(target: Target, config: ConfigFile) -> str:
    for name, entry in config.servers.items():
        if Target.of(entry) == target:
            return str(name)
    names = (target.name if n == 1 else f"{target.name}-{n}" for n in count(1))
    return next(name for name in names if name not in config.servers)


def _conclude(message: str, backup: Path | None, config: ConfigFile) -> str:
    """Delete the tokens that the saved `config` was the last to use, and say all that was done."""
    urls = {target.url for target in map(Target.of, config.servers.values()) if target}
    ended = [f"The token for {url} was deleted." for url in note_uses(config.path, urls)]
    kept = [f"The file as it was is in {backup}."] if backup else []
    return "\n".join([message, *ended, *kept, config.host.next_step])
