"""The text that a person would see in HTML or on a terminal."""

import re
from html.parser import HTMLParser

_LONGEST_HTML = 5_000_000
_UNSEEN = {"script", "style", "template", "noscript"}
_LINES = {"p", "div", "br", "tr", "li", "pre", "dt", "dd", "caption", "text", "table", "section"}
_LINES |= {f"h{level}" for level in range(1, 7)}
_CODES = re.compile(
    r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])?"
    r"|[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]"
)


def terminal_text(text: str) -> str:
    """`text` without colours, and with only the last state of each redrawn line."""
    text = _CODES.sub("", text)
    if "\r" not in text:
        return text
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))


def html_text(html: str) -> str:
    """The words of HTML or SVG, a line for each block and table row, without scripts or styles."""
    reader = _Reader()
    reader.feed(html[:_LONGEST_HTML])
    reader.close()
    if len(html) > _LONGEST_HTML:
        reader.pieces.append(f"\n<{len(html) - _LONGEST_HTML:,} more characters of HTML left out>")
    lines = (
        line.removesuffix("|").rstrip()
        for line in map(str.rstrip, "".join(reader.pieces).split("\n"))
    )
    return "\n".join(filter(None, lines))


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.pieces = ["\n"]
        self._open: set[str] = set()
        self._link = ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._open.add(tag)
        if tag in _LINES:
            self.pieces.append("\n")
        elif tag == "img":
            self.handle_data(dict(attrs).get("alt") or "")
        elif tag in ("a", "iframe"):
            address = dict(attrs).get("href" if tag == "a" else "src") or ""
            self._link = f" ({address})" if address.startswith(("http:", "https:")) else ""

    def handle_endtag(self, tag: str) -> None:
        self._open.discard(tag)
        if tag in _LINES:
            self.pieces.append("\n")
        elif tag in ("td", "th"):
            self.pieces.append(" | ")
        elif tag in ("a", "iframe"):
            self.handle_data(self._link)

    def handle_data(self, data: str) -> None:
        if not self._open.isdisjoint(_UNSEEN):
            return
        if "pre" not in self._open:
            data = re.sub(r"\s+", " ", data)
            if self.pieces[-1].endswith(("\n", " ")):
                data = data.lstrip()
        if data:
            self.pieces.append(data)
