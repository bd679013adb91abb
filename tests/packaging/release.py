"""The files in `dist`. `make dist` builds them, and runs these checks and those of the wheel."""

import os
import tarfile

from jupyter_mcp.version import __version__
from support.programs import ROOT

NAME = f"jupyter_mcp_magics-{__version__}"


def test_the_release_is_one_sdist_and_one_wheel_for_every_platform():
    files = sorted(path.name for path in ROOT.glob("dist/[!.]*"))
    assert files == [f"{NAME}-py3-none-any.whl", f"{NAME}.tar.gz"]


def test_the_sdist_holds_what_node_builds_and_no_installed_package():
    with tarfile.open(ROOT / "dist" / f"{NAME}.tar.gz") as sdist:
        names = {name.removeprefix(f"{NAME}/") for name in sdist.getnames()}
    built = {"jupyter_mcp/labextension/package.json", "jupyter_mcp/static/view.html"}
    assert {*built, "LICENSE", "labextension/src/index.ts"} <= names
    assert [name for name in names if "node_modules" in name or "site-packages" in name] == []


if tag := os.environ.get("RELEASE_TAG"):

    def test_the_tag_names_the_version():
        assert tag == f"v{__version__}"

    def test_the_changelog_starts_with_the_version():
        lines = (ROOT / "CHANGELOG.md").read_text(encoding="utf-8").splitlines()
        assert next(line for line in lines if line.startswith("## ")).split()[1] == __version__
