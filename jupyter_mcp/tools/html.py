"""Build HTML for the card and the log. Every string is escaped unless it is an `Html`.

Colours come from Jupyter's theme if there is one, and otherwise from fallback values.
"""

from html import escape

MUTED = "opacity:.72"
CODE = "font-family:var(--jp-code-font-family,monospace);background:none;padding:0"
GOOD = "color:var(--jp-success-color1,#388e3c)"
# The theme's orange alone is too faint on white, so it is mixed with the colour of the text.
WARNING = "color:color-mix(in srgb,var(--jp-warn-color0,#e65100) 80%,currentColor)"
BAD = "color:var(--jp-error-color1,#e53935)"
RULE = "1px solid var(--jp-border-color2,#8884)"


class Html(str):
    """Markup of our own. Any other string is escaped when it goes into an element."""

    __slots__ = ()


def element(tag: str, *children: str, style: str = "") -> Html:
    """Build an element, escaping each child that is not `Html`. `tag` and `style` are trusted."""
    inner = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f'<{tag} style="{style}">{inner}</{tag}>' if style else f"<{tag}>{inner}</{tag}>")


def code(text: str, style: str = "") -> Html:
    return element("code", text, style=f"{CODE};{style}")


def frame(*children: str, classes: str = "") -> Html:
    """Put a box around an output, and stop MathJax from reading its dollar signs as formulas."""
    style = (
        f"border:{RULE};border-radius:6px;padding:8px 12px;max-width:60em;line-height:1.55;"
        "font-size:var(--jp-ui-font-size1,13px);overflow-wrap:anywhere"
    )
    box = element("div", *children, style=style)
    return Html(f'<div class="{classes} tex2jax_ignore mathjax_ignore">{box}</div>')
