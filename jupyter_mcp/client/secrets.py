"""Keeps the secrets in a server's settings out of the notebook.

Any header, environment variable or query value may be a secret, whatever its name or form. So each
value is registered for redaction, unless it is a standard setting, an existing path, or was typed
into a cell, where it is visible anyway. Text from a server passes `safe_text` before it is shown.
"""

import os
import re
from collections.abc import Iterable
from urllib.parse import unquote, unquote_plus

from jupyter_mcp.errors import UsageError
from jupyter_mcp.protocol.values.encoding import well_formed
from jupyter_mcp.redaction import is_secret_name, remember_secret, scrub
from jupyter_mcp.system.plain_text import terminal_text
from jupyter_mcp.system.shell import running_shell

# A value that looks like a token: it is long or mixes letters and digits, and it does not look like
# a path, a URL, a date or a time zone.
_TOKEN = re.compile(
    r"[\w+=-]{16,}|(?=.*\d)(?=.*[A-Za-z])(?!.*://)\w(?:[\w.+=-]{7,}|[\w.+=/~:-]{23,})"
)
_STANDARD_SETTING = re.compile(
    r"LANG|LC_\w+|TZ|NODE_ENV|\w*LOG_?LEVEL|Accept(-\w+)?|Content-Type|User-Agent", re.IGNORECASE
)
_URL = re.compile(r"[\w+:]+://(?:([^/?]*)@)?[^/?]*([^?]*)\??(.*)")

_LONGEST_SECRET = 4096


def hide_secrets(named: Iterable[tuple[str, str]]) -> None:
    """Register for redaction each value that may be a secret, given (name, value) pairs.

    Parts that a server may echo alone, such as the token after `Bearer`, are registered too.
    """
    for name, value in named:
        word = value.strip().rpartition(" ")[2]  # a header may start with a scheme, like Bearer
        looks_secret = (
            is_secret_name(name) or name.lower().endswith("key") or _TOKEN.fullmatch(word)
        )
        is_url = hide_url_secrets(value)
        if looks_secret or not (is_url or _is_public(name, value)):
            remember_secret(word if len(value.split()) <= 2 else value.strip())
            for key, part in re.findall(r"([\w.-]+)=([^\s;&]+)", value):  # a cookie, or a DSN
                if name.lower() == "cookie" or is_secret_name(key):
                    remember_secret(part)


def hide_url_secrets(text: str) -> bool:
    """Register a URL's password, long path segments and query values for redaction.

    Return False if `text` is not a URL.
    """
    if not (url := _URL.fullmatch(text)):
        return False
    login, path, query = url.groups("")
    password = login.partition(":")[2] or (login if text.startswith("http") else "")
    parts = [("password", password)]
    parts += [("", segment) for segment in path.split("/") if len(segment) >= 16]
    parts += re.findall(r"([^&=]*)=([^&]*)", query)
    hide_secrets(
        {(name, read(part)) for name, part in parts for read in (str, unquote, unquote_plus)}
    )
    return True


def _is_public(name: str, value: str) -> bool:
    """Return True for a standard setting, an existing path, or a value typed into a cell."""
    if _STANDARD_SETTING.fullmatch(name):
        return True
    if os.path.isabs(value) and os.path.exists(value):  # noqa: PTH110, PTH117 (Path may raise)
        return True
    cells = shell.history_manager.input_hist_raw if (shell := running_shell()) else ()
    return any(value in cell for cell in cells)


def expand(text: str) -> str:
    """Replace each `${VAR}` from the environment, so that no secret has to be typed into a cell."""
    return re.sub(r"\$\{(\w+)\}", lambda match: variable(match[1]), text)


def variable(name: str) -> str:
    """Return an environment variable's value, and have it redacted if it may be a secret."""
    if name not in os.environ:
        raise UsageError(
            f"The environment variable {name} is not set in this kernel. Set it before Jupyter "
            f"starts, or with os.environ[{name!r}] = getpass.getpass()."
        )
    hide_secrets([(name, os.environ[name])])
    return os.environ[name]


def safe_text(text: str, limit: int) -> str:
    """Return `text` without secrets or terminal codes, truncated to `limit` characters plus "…"."""
    # Redact before truncating, or the first half of a secret could be left at the end.
    window = limit + _LONGEST_SECRET
    clean = scrub(well_formed(terminal_text(text[:window])))
    return clean if len(clean) <= limit and len(text) <= window else clean[:limit] + "…"
