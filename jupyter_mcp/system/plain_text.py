"""Converts HTML and terminal output to the plain text that a person would see."""

import re
from html.parser import HTMLParser

_MAX_HTML_LENGTH = 5_000_000
_BLOCK_TAGS = {
    *("p", "div", "br", "tr", "li", "pre", "dt", "dd", "caption", "text", "table", "section"),
    *("h1", "h2", "h3", "h4", "h5", "h6"),
}
_URL_ATTRIBUTES = {"a": "href", "iframe": "src", "img": "src"}
_CONTROL_CODES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
)


def terminal_text(text: str) -> str:
    """Return `text` without escape codes, and with only the last state of each redrawn line."""
    text = _CONTROL_CODES.sub("", text)
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def html_text(html: str) -> str:
    """Return the text of HTML or SVG: a line for each block and table row, and no scripts."""
    import nh3

    # Python's parser needs well-formed HTML, so nh3 repairs the markup first.
    tags = {*_BLOCK_TAGS, *_URL_ATTRIBUTES, "td", "th", "svg"}
    attributes = {tag: {name, "alt"} for tag, name in _URL_ATTRIBUTES.items()}
    reader = _TextExtractor()
    reader.feed(
        nh3.clean(
            html[:_MAX_HTML_LENGTH].encode(errors="replace").decode(), tags, attributes=attributes
        )
    )
    reader.close()
    if len(html) > _MAX_HTML_LENGTH:
        reader.pieces.append(
            f"\n<{len(html) - _MAX_HTML_LENGTH:,} more characters of HTML left out>"
        )
    lines = "".join(reader.pieces).split("\n")
    return "\n".join(text for line in lines if (text := line.removesuffix(" | ").rstrip()))


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces = ["\n"]
        self._in_pre = False
        self._address = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "pre":
            self._in_pre = True
        if tag in _BLOCK_TAGS:
            self.pieces.append("\n")
        elif tag in _URL_ATTRIBUTES:
            address = dict(attrs).get(_URL_ATTRIBUTES[tag]) or ""
            self._address = f" ({address})" if address.startswith(("http:", "https:")) else ""
        if tag == "img":
            self.handle_data((dict(attrs).get("alt") or "") + self._address)

    def handle_endtag(self, tag: str) -> None:
        if tag == "pre":
            self._in_pre = False
        if tag in _BLOCK_TAGS:
            self.pieces.append("\n")
        elif tag in ("td", "th"):
            self.pieces.append(" | ")
        elif tag in _URL_ATTRIBUTES:
            self.handle_data(self._address)

    def handle_data(self, data: str) -> None:
        if not self._in_pre:
            data = re.sub(r"\s+", " ", data)
            if self.pieces[-1].endswith(("\n", " ")):
                data = data.lstrip()
        if data:
            self.pieces.append(data)
