"""`jupyter mcp`, as typed in a shell."""

import subprocess
import sys

from support.homes import environment


def jupyter_mcp(home, *words, stdin="", status=0, **variables):
    """Run the command in `home`, which must end with `status` and no traceback."""
    done = subprocess.run(
        [sys.executable, "-m", "jupyter_mcp", *map(str, words)],
        input=stdin,
        cwd=home,
        env=environment(home, PYTHONUTF8="1") | variables,
        capture_output=True,
        encoding="utf-8",
        check=False,
    )
    assert done.returncode == status, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return done
