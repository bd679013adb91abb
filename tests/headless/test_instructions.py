"""What a handshake says before the cells have run."""

from pathlib import Path

import pytest

from jupyter_mcp.access.caller import OWNER, Caller
from jupyter_mcp.headless.instructions import written_instructions
from jupyter_mcp.headless.program import Cell, Program
from jupyter_mcp.headless.workers import Workers


def program(*cells):
    return Program(Path("a.ipynb").resolve(), cells=tuple(Cell("", code) for code in cells))


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        (r"""%mcp serve f --instructions "It's in C:\data # 1" # why""", r"It's in C:\data # 1"),
        ("!ls\nr = %time f()\n%mcp serve f \\\n  --instructions='a b'", "a b"),
        ("server = jupyter_mcp.serve(f, instructions='a ' 'b')", "a b"),
        ("%mcp serve f # --instructions old", None),
        ("%mcp serve --instructions old\n%mcp serve", None),
        ("if testing:\n    %mcp serve --instructions test", None),
        ('"""\n%mcp serve --instructions example\n"""', None),
        ("serve(instructions=f'About {year}')", None),
        ("%mcp serve --instructions 'unclosed", None),
    ],
)
def test_only_instructions_that_are_spelled_out_are_read(code, expected):
    assert written_instructions(program(code)) == expected


def test_the_command_line_wins_and_a_guest_of_another_notebook_hears_nothing():
    workers = Workers(program("%mcp serve --instructions theirs"), 1, {"instructions": "ours"})
    assert workers.early_instructions(OWNER) == "ours"
    assert workers.early_instructions(Caller("guest", notebooks=["other.ipynb"])) is None
