"""Builds the notebook outputs (MIME bundles) that show a server's content.

- Text from a server is never trusted as HTML, and no output makes the browser fetch anything.
- Every output has a size limit, and a `text/plain` form for terminals.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from html import escape
from itertools import islice
from string import punctuation
from typing import Any
from urllib.parse import quote

from jupyter_mcp.client.person import in_kernel
from jupyter_mcp.client.secrets import safe_text
from jupyter_mcp.redaction import REDACTED, is_secret_name
from jupyter_mcp.system.shell import running_shell

Bundle = dict[str, Any]

MOST_ROWS = 20
MOST_COLUMNS = 20
_MOST_TEXT = 20_000  # characters
_MOST_NODES = 500
_MOST_MEDIA = 4_000_000  # characters of base64

_MARKDOWN_SIGNS = [
    re.compile(sign, re.MULTILINE)
    for sign in (
        r"^#{1,6} \S",
        r"^```",
        r"^\|? ?:?-{3,}:? ?\|",
        r"^(?:[-*]|\d+\.) \S",
        r"(?<!\S)\*\*\w[^*\n]{0,200}\S\*\*",
        r"\]\(https?://",
    )
]

# Names under which a tokenizer or a language model gives words. `access_token` is not among them.
_TEXT_TOKEN_NAME = re.compile(
    r"(?i)((top|next|prev|previous|first|last|input|output|source|target|head|word|sub|predicted"
    r"|bos|eos|pad|unk|sep|cls|mask|stop|special)[_ -]?)?token([_ -]?(string|value|\d+))?"
)
# Anything short, or a word in one case between marks, such as `##ization` or `<|endoftext|>`.
_WORD = re.compile(r"(?s).{0,5}|[\W_Ġ]{0,4}([^\W\d_][^\W\d_A-Z]{0,19}|[A-Z]{1,15})\W{0,4}")


def show(bundle: Bundle) -> None:
    """Display a MIME bundle in the running cell, or print its plain text outside IPython."""
    if running_shell():
        from IPython.display import display

        is_short_tree = "application/json" in bundle and bundle["text/plain"].count("\n") < 40
        metadata = {"application/json": {"expanded": True}} if is_short_tree else None
        display(bundle, metadata=metadata, raw=True)
    else:
        print(bundle["text/plain"])


def inert(html: str) -> str:
    """Wrap HTML that we built so that MathJax does not typeset the server's text inside it."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'


def text(content: str, mime_type: str | None = None) -> Bundle:
    """Return the bundle for a text, rendered if its type or its look says Markdown."""
    shown = safe_text(content, _MOST_TEXT)
    if len(content) > _MOST_TEXT:
        shown += f"\n\n({len(content):,} characters in all; the result's .text has them)"
    bundle = {"text/plain": shown or "(empty text)"}
    # One sign is not enough: a script's comments look like headings, and a diff like a list.
    signs = sum(bool(sign.search(shown)) for sign in _MARKDOWN_SIGNS)
    if mime_type == "text/markdown" or (mime_type is None and signs > 1):
        bundle["text/html"] = inert(_markdown(shown))
    return bundle


def _markdown(source: str) -> str:
    """Render Markdown as sanitized HTML. Images become links, so that nothing is fetched."""
    import mistune
    import nh3

    class Renderer(mistune.HTMLRenderer):
        def image(self, text: str, url: str, title: str | None = None) -> str:
            return self.link(text or "image", url, title)

    html = mistune.create_markdown(renderer=Renderer(escape=True), plugins=["table"])(source)
    tags = nh3.ALLOWED_TAGS - {"img"}
    # A relative link would lead into the user's own Jupyter.
    return nh3.clean(str(html), tags=tags, url_schemes={"http", "https"}, url_relative="deny")


@contextmanager
def temporary_link(url: str, label: str) -> Iterator[None]:
    """Show a working link during the `with` block, and then replace it with a redacted one.

    The URL may contain a secret, which must not remain in the saved notebook.
    """
    full_link = _link(quote(url[:_MOST_TEXT], safe=punctuation, errors="replace"), label)
    if not in_kernel():
        show(full_link)
        yield
        return
    from IPython.display import display

    handle = display(full_link, raw=True, display_id=True)
    try:
        yield
    finally:
        handle.update(link(url, label), raw=True)


def link(url: str, label: str) -> Bundle:
    """Return the bundle for a link, with secrets redacted. Only HTTP(S) links are clickable."""
    return _link(safe_text(url, 2000), safe_text(label, 200))


def _link(url: str, label: str) -> Bundle:
    bundle = {"text/plain": f"{label}: {url}"}
    if url.startswith(("http://", "https://")):
        anchor = f'<a href="{escape(url)}" target="_blank" rel="noopener noreferrer">'
        bundle["text/html"] = inert(f"{escape(label)}: {anchor}{escape(url)}</a>")
    return bundle


def media(data: str, mime_type: str) -> Bundle:
    """Return the bundle for base64 data: an image, an audio player, or else only its size."""
    mime_type = safe_text(mime_type, 100)
    bundle = {"text/plain": f"[{mime_type}, {len(data) * 3 // 4:,} bytes, in .content]"}
    if len(data) > _MOST_MEDIA:
        return bundle
    source = escape(f"data:{mime_type};base64,{data}")
    if mime_type in ("image/png", "image/jpeg"):
        if re.fullmatch(r"[A-Za-z0-9+/=\s]+", data):  # nbconvert writes it into a page as it is
            bundle[mime_type] = data
    elif mime_type.startswith("image/"):
        # In an <img>, an SVG runs no script and loads nothing.
        bundle["text/html"] = f'<img src="{source}" alt="An image from the server">'
    elif mime_type.startswith("audio/"):
        bundle["text/html"] = f'<audio controls src="{source}"></audio>'
    return bundle


def tree(data: Any) -> Bundle:
    """Return the bundle for JSON data, which JupyterLab shows as a collapsible tree."""
    pruned = _abridge(data, iter(range(_MOST_NODES)))
    plain = json.dumps(pruned, indent=2, ensure_ascii=False)
    if len(plain) > _MOST_TEXT:
        return {"text/plain": plain[:_MOST_TEXT] + "…\n(the result's .data has the rest)"}
    return {"text/plain": plain, "application/json": pruned}


def _abridge(value: Any, allowance: Iterator[int], depth: int = 0) -> Any:
    """Return a copy of JSON data that is small enough to show, with secrets redacted.

    Every list item and dict entry uses up one element of `allowance`, which all levels share.
    """
    if isinstance(value, dict | list):
        pairs = value.items() if isinstance(value, dict) else enumerate(value)
        most_items = 100 if depth < 20 else 0
        kept = {
            _label(key): REDACTED if _is_secret(key, item) else _abridge(item, allowance, depth + 1)
            for (key, item), _ in zip(islice(pairs, most_items), allowance, strict=False)
        }
        if len(kept) < len(value):
            kept["…"] = f"… {len(value) - len(kept):,} more"
        return kept if isinstance(value, dict) else list(kept.values())
    if isinstance(value, str):
        return safe_text(value, 2000 if depth < 2 else 300)
    # A browser would round a huge integer, and a notebook's JSON cannot hold NaN or infinity.
    is_huge = isinstance(value, int) and abs(value) > 2**53
    is_not_finite = isinstance(value, float) and not math.isfinite(value)
    return safe_text(str(value), 300) if is_huge or is_not_finite else value


def _label(key: str | int) -> str | int:
    return safe_text(key, 100) if isinstance(key, str) else key


def _is_secret(name: object, value: object) -> bool:
    """Return True for a text under a secret name, except a word that is a token of some text."""
    if not (isinstance(name, str) and isinstance(value, str) and is_secret_name(name[:100])):
        return False
    return not (_TEXT_TOKEN_NAME.fullmatch(name) and _WORD.fullmatch(value))


def table(
    columns: Sequence[str], rows: Sequence[Sequence[Any]], total: int | None, width: int
) -> Bundle:
    """Return the bundle for a table.

    Args:
        rows: The rows to show, from the start of the table.
        total: The number of rows in the whole table, or None if the server does not say.
        width: The most characters to show in one cell.
    """
    head = [_cell_text(None, name, width) for name in columns[:MOST_COLUMNS]]
    by_column = [
        [_cell_text(name, value, width) for value in _format_floats(values)]
        for name, values in zip(head, zip(*rows, strict=False), strict=False)
    ]
    body = [[column[position] for column in by_column] for position in range(len(rows))]
    notes = []
    if total != len(rows):
        notes.append(f"first {len(rows)} " + (f"of {total:,} rows" if total else "rows"))
    if len(head) < len(columns):
        notes.append(f"first {len(head)} of {len(columns):,} columns")
    note = ", ".join(notes) if rows else "no rows"

    widths = [max(map(len, column)) for column in zip(head, *body, strict=False)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (head, *body)]
    thead = _html_row(head, "th", rows[0] if rows else ())
    tbody = "".join(_html_row(row, "td", values) for row, values in zip(body, rows, strict=True))
    html = f"<table><thead>{thead}</thead><tbody>{tbody}</tbody></table>"
    return {
        "text/plain": "\n".join([*lines, f"({note})"] if note else lines),
        "text/html": inert(html + (f"<p>{note}</p>" if note else "")),
    }


def _format_floats(column: Sequence[Any]) -> Sequence[Any]:
    """Format a column of floats as pandas does: up to six decimals, the same number in each row.

    Return any other column unchanged, also one with an integer that a float would round.
    """
    numbers = [value for value in column if value is not None]
    if not any(type(value) is float for value in numbers) or not all(
        type(value) is float or (type(value) is int and abs(value) <= 2**53) for value in numbers
    ):
        return column
    sizes = [abs(value) for value in numbers if math.isfinite(value)]
    decimals = max([1, *(len(f"{size:.6f}".rstrip("0").partition(".")[2]) for size in sizes)])
    largest = max(sizes, default=0)
    is_too_long = largest > 1e6 and len(f"{largest: .{decimals}f}") > 12
    style = ".6e" if is_too_long or any(0 < size < 1e-6 for size in sizes) else f".{decimals}f"
    return [_Number(format(value, style)) if value is not None else None for value in column]


class _Number(str):
    """A formatted number, which needs no redaction."""

    __slots__ = ()


def _cell_text(column: str | None, value: Any, width: int) -> str:
    if isinstance(value, _Number):
        return value
    if _is_secret(column, value):
        return REDACTED
    if not isinstance(value, str):
        value = (
            ""
            if value is None
            else json.dumps(_abridge(value, iter(range(20))), ensure_ascii=False)
        )
    return " ".join(safe_text(value, width).split())


def _html_row(cells: list[str], tag: str, values: Sequence[Any]) -> str:
    """Return a table row, with a cell aligned right where `values` has a number."""
    numbers = {i for i, value in enumerate(values[: len(cells)]) if isinstance(value, int | float)}
    sides = ("right" if i in numbers else "left" for i in range(len(cells)))
    parts = (
        f'<{tag} style="text-align:{side}">{escape(cell, quote=False)}</{tag}>'
        for cell, side in zip(cells, sides, strict=True)
    )
    return f"<tr>{''.join(parts)}</tr>"
