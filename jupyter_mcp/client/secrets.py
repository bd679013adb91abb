"""The secrets in a server's settings: read from the environment, and kept from being shown."""

import os
import re
from collections.abc import Iterable

from jupyter_mcp.errors import UsageError
from jupyter_mcp.redaction import is_secret_name, remember_secret

# Long, or of letters and digits; and unlike a path, a URL, a date or a time zone.
_TOKEN = re.compile(
    r"[\w+=-]{16,}|(?=.*\d)(?=.*[A-Za-z])(?!.*://)\w(?:[\w.+=-]{7,}|[\w.+=/~:-]{23,})"
)


def note_secrets(named: Iterable[tuple[str, str]]) -> None:
    """Hide each value that has a secret's name or a token's look."""
    for name, value in named:
        word = value.strip().rpartition(" ")[2]  # a header may start with a scheme, like Bearer
        if is_secret_name(name) or name.lower().endswith("key") or _TOKEN.fullmatch(word):
            remember_secret(word if len(value.split()) <= 2 else value)


def expand(text: str) -> str:
    """`text` with each `${VAR}` filled in, so that no secret need be typed into a cell."""
    return re.sub(r"\$\{(\w+)\}", lambda match: variable(match[1]), text)


def variable(name: str) -> str:
    if name not in os.environ:
        raise UsageError(
            f"The environment variable {name} is not set in this kernel. Set it before Jupyter "
            f"starts, or with os.environ[{name!r}] = getpass.getpass()."
        )
    note_secrets([(name, os.environ[name])])
    return os.environ[name]
