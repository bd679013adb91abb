"""Starting an entry of a host's config as that host would."""

import os
import sys
from pathlib import Path

from support.hosts import StdioHost

# What Windows cannot run a program without.
_NEEDED = {name: os.environ[name] for name in ("SYSTEMROOT", "USERPROFILE") if name in os.environ}
_START = """
import ast, subprocess, sys
command, env, cwd = ast.literal_eval(sys.argv[1])
sys.exit(subprocess.call(command, env=env, cwd=cwd))
"""


def start_entry(home, entry, **options):
    """A host on `entry`, which runs in the root folder with only its own environment."""
    how = [entry["command"], *entry["args"]], _NEEDED | entry["env"], Path(home).anchor
    return StdioHost(home, command=[sys.executable, "-c", _START, repr(how)], **options)
