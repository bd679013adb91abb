# Makes %mcp work without %load_ext.
#
# This file is also installed as an IPython startup file, where it runs in every user's namespace.
# So it imports nothing of ours until a magic is used, leaves no name behind, and has no docstring
# that would replace the user's `__doc__`.

if __name__ == "jupyter_mcp.magics.startup":
    from typing import Any


def prepare_for_mcp(shell: "Any") -> None:
    """Prepare `shell` for the magics, unless that has been done."""
    if "mcp" not in shell.magics_manager.lazy_magics:
        _mcp_register_lazily(shell)
        _mcp_adapt_syntax(shell)


def _mcp_register_lazily(shell: "Any") -> None:
    """Register the magics and their Tab completion, which import the package on first use."""
    from IPython import version_info

    for name in ("mcp", "mcp_tool", "mcp_call", "mcp_sql"):
        shell.magics_manager.register_lazy(name, "jupyter_mcp")
    # IPython may list each lazy name as both kinds of magic, and Tab would then offer `%%mcp`.
    for kind, name in (("cell", "mcp"), ("line", "mcp_tool"), ("line", "mcp_sql")):
        shell.magics_manager.magics[kind].pop(name, None)

    def complete_mcp(context: "Any") -> "Any":
        if "%mcp" not in context.full_text:
            return {"completions": []}
        from jupyter_mcp.magics.completion import match_magics

        return match_magics(shell, context)

    if version_info >= (8, 6):  # Colab's IPython is older, and lacks this kind of matcher
        vars(complete_mcp)["matcher_api_version"] = 2
        shell.Completer.custom_matchers.append(complete_mcp)


def _mcp_adapt_syntax(shell: "Any") -> None:
    """Adapt IPython's input transformers to the syntax of the magics."""
    import re

    from IPython.core.inputtransformer2 import HelpEnd

    def allow_empty_body(lines: list[str]) -> list[str]:
        """IPython refuses a cell magic with no body, but a tool or `--help` needs no text."""
        is_bare = len(lines) == 1 and re.match(r"%%mcp_\w+ +\S", lines[0])
        return [*lines, "\n"] if is_bare else lines

    def allow_await(lines: list[str]) -> list[str]:
        if not lines or not lines[0].startswith("%%mcp_tool"):
            return lines
        from jupyter_mcp.magics.serving import without_the_magic

        return without_the_magic(shell, lines)

    class HelpEndOutsideCalls(HelpEnd):
        """Keeps IPython from reading the final `?` of a magic's argument as a request for help."""

        @classmethod
        def find(cls, tokens_by_line: "Any") -> "Any":
            magic_line = r"\s*(?:[\w., ]+=\s*)?%mcp(?:_call)?\s+\S"
            asking = [line for line in tokens_by_line if len(line) > 2 and line[-2].string == "?"]
            return HelpEnd.find(
                [line for line in asking if not re.match(magic_line, line[-2].line)]
            )

    transforms = shell.input_transformer_manager
    transforms.line_transforms[:0] = allow_empty_body, allow_await
    transforms.token_transformers = [
        HelpEndOutsideCalls if each is HelpEnd else each for each in transforms.token_transformers
    ]


if __name__ != "jupyter_mcp.magics.startup":
    prepare_for_mcp(get_ipython())  # type: ignore  # noqa: F821
    del prepare_for_mcp, _mcp_register_lazily, _mcp_adapt_syntax
