"""What a docstring says about a function and about each of its parameters."""

import inspect
import re
from functools import lru_cache

# The opening of a list of parameters in Google's, NumPy's or Sphinx's style.
_PARAMETERS = re.compile(
    r"^(?:(?:Args|Arguments|Parameters|Params):\s*$"
    r"|(?:Parameters|Params|Args|Arguments)\s*\n-{3,}"
    r"|[:@](?:param|parameter|arg|argument|key|keyword) )",
    re.MULTILINE,
)


@lru_cache(maxsize=256)
def read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """The description, without its list of parameters, and what that list says of each."""
    text = inspect.cleandoc(docstring)
    if not _PARAMETERS.search(text):
        return text, {}

    import docstring_parser

    try:
        # The first line stands alone, so that a docstring can open with its parameters.
        parsed = docstring_parser.parse("\n" + text)
    except docstring_parser.ParseError:
        return text, {}
    parameters = {
        name.strip(" *\\"): " ".join(parameter.description.split())
        for parameter in parsed.params
        if parameter.description
        for name in parameter.arg_name.split(",")
    }
    if not parameters:
        return text, {}
    paragraphs = [(parsed.description or "").strip()]
    paragraphs += (
        f"{section.args[0].capitalize()}: {section.description}"
        for section in parsed.meta
        if section.description and not isinstance(section, docstring_parser.DocstringParam)
    )
    return "\n\n".join(filter(None, paragraphs)), parameters
