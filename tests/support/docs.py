"""The examples in the docs, so that tests can run them."""

import re

from support.programs import ROOT


def examples(page, language="python"):
    """The fenced blocks in `language` of a page under docs/, or of the README."""
    path = ROOT / page if page == "README.md" else ROOT / "docs" / page
    text = path.read_text(encoding="utf-8")
    blocks = re.findall(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    assert blocks, f"{page} has no {language} examples"
    return blocks
