import re
import shutil
import subprocess
import sys

import pytest

from support.docs import examples
from support.programs import ROOT

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_examples_of_the_readme_run(home, kernel):
    shutil.copytree(ROOT / "notebooks", home / "notebooks")
    shown = [kernel.run(example).text for example in examples("README.md")]
    assert "Palmer" in shown[2]
    assert "sales" in shown[3]
    printed = ""
    for words in re.findall(r"\$ jupyter mcp ([^#\n]+)", "".join(examples("README.md", "console"))):
        command = [sys.executable, "-m", "jupyter_mcp", *words.split()]
        printed += subprocess.check_output(command, cwd=home, text=True)
    assert "340" in printed


def anchors(page):
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_every_link_between_pages_leads_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_readme_lists_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [page.name for page in ROOT.glob("docs/*.md") if f"docs/{page.name}" not in readme] == []


def test_the_figures_on_the_performance_page_are_those_of_the_last_benchmark():
    check = "from benchmarks.report import refreshed_page; print(refreshed_page()[0], end='')"
    done = subprocess.run(
        [sys.executable, "-X", "utf8", "-c", check], cwd=ROOT, capture_output=True, check=True
    )
    assert (
        done.stdout.decode().splitlines()
        == (ROOT / "docs/performance.md").read_text(encoding="utf-8").splitlines()
    )
