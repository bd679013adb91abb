import re
import subprocess
import sys

import pytest

from support.homes import environment
from support.notebooks import execute
from support.programs import ROOT

# What a cell must show, by notebook, cell id and media type.
SHOWN = {
    "quickstart.ipynb": [
        ("serve", "text/plain", "revenue_chart"),
        ("tools", "text/plain", "The best-selling products"),
        ("frame", "text/html", "tent"),
        ("plot", "image/png", "iVBOR"),
        ("search", "text/html", "Torgersen"),
        ("to-frame", "text/plain", "Krill"),
    ],
    "client.ipynb": [("slow", "text/html", "<progress"), ("forget", "text/plain", "search asks")],
    "agent.ipynb": [("tools", "text/plain", "forecast"), ("run", "text/html", "simulating")],
    "data.ipynb": [
        ("share", "text/plain", "100,000 rows"),
        ("query", "text/html", "north"),
        ("apply", "text/plain", "99997"),
        ("undo", "text/plain", "100000"),
    ],
}


@pytest.fixture(scope="module", autouse=True)
def _font_cache(tmp_path_factory):
    """matplotlib warns if building this takes it long."""
    env = environment(tmp_path_factory.mktemp("home"))
    subprocess.run([sys.executable, "-c", "import matplotlib.font_manager"], env=env, check=True)


@pytest.mark.parametrize("name", sorted(path.name for path in ROOT.glob("notebooks/*.ipynb")))
def test_each_notebook_runs_from_top_to_bottom_with_no_warning(home, name):
    cells = execute(home, name)
    outputs = [output for cell in cells.values() for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    assert "Last error" not in str(cells["final-card"].outputs)
    for cell, kind, part in SHOWN.get(name, ()):
        assert any(part in output.get("data", {}).get(kind, "") for output in cells[cell].outputs)


def test_the_notebooks_link_only_to_files_beside_them():
    """`make demo` makes their folder Jupyter's root, and Jupyter opens nothing above its root."""
    files = list(ROOT.glob("notebooks/*.*"))
    text = "".join(path.read_text("utf-8") for path in files if path.suffix == ".ipynb")
    links = set(re.findall(r"\]\((?!https:)([\w./]+)\)", text))
    assert links
    assert links <= {path.name for path in files}
