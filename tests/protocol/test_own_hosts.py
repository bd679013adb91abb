"""The names under which the package's own calls appear."""

import subprocess
import sys

from jupyter_mcp.protocol.own_hosts import host_label
from support.command import jupyter_mcp
from support.homes import environment
from support.kernels import SERVER, Kernel

CALL = "import jupyter_mcp; jupyter_mcp.connect('other', notebook='analysis').call('f')"


def test_a_call_is_named_after_the_notebook_command_or_script_that_made_it(served):
    served.kernel.run("def f(): pass\n%mcp serve f")
    served.kernel.run("%mcp_call self f")
    card = served.kernel.run("%mcp status").text
    assert "None has called lately" in card
    assert "Called by  this notebook" in card
    assert "owner (this notebook)" in served.kernel.run("%mcp log").text

    other = Kernel(served.home, "other.ipynb")
    try:
        other.run(CALL)
    finally:
        other.close()
    jupyter_mcp(served.home, "call", "f")
    subprocess.run([sys.executable, "-c", CALL], env=environment(served.home), check=True)
    assert served.kernel.value(f"[record.host for record in {SERVER}.log]") == [
        "this notebook",
        "another notebook",
        "jupyter mcp call",
        "jupyter-mcp script",
    ]


def test_a_host_cannot_pass_for_this_notebook():
    assert host_label("this notebook", "a guessed key") == '"this notebook"'
