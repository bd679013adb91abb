"""Tells from a return annotation whether a function's result is worth showing to a person."""

import re
from typing import Any, get_args

from jupyter_mcp.protocol.values.libraries import package_of

# The classes, by package, whose instances become tables, pictures, charts or Markdown.
_VISUAL_CLASSES = {
    "pandas": {"DataFrame", "Series", "Styler"},
    "polars": {"DataFrame", "Series"},
    "pyarrow": {"Table", "RecordBatch"},
    "ibis": {"Table", "Column"},
    "matplotlib": {"Artist", "Figure", "Axes"},
    "seaborn": {"_BaseGrid", "FacetGrid"},
    "PIL": {"Image"},
    "plotly": {"BaseFigure", "Figure"},
    "altair": {"TopLevelMixin", "Chart"},
    "IPython": {"Image", "Markdown"},
}


def is_visual(annotation: Any) -> bool:
    """Return True if an annotation is, or contains, a visual class. Text is judged by its names."""
    if isinstance(annotation, str):
        words = re.findall(r"\w+", annotation)
        return any(not names.isdisjoint(words) for names in _VISUAL_CLASSES.values())
    if isinstance(annotation, type):
        return any(
            cls.__name__ in _VISUAL_CLASSES.get(package_of(cls), ()) for cls in annotation.__mro__
        )
    return any(is_visual(part) for part in get_args(annotation) if not isinstance(part, str))
