import re
from argparse import SUPPRESS

import pytest

from jupyter_mcp.magics.commands import TOPICS, help_text, parser_of
from support.programs import ROOT


@pytest.fixture(scope="module")
def notebook(_served):
    _served.kernel.run("""
        import json, statistics as stats
        forecast_days = 7
        def forecast(): pass
        def format_report(): pass
        def _formula(): pass
    """)
    return _served.kernel


def completed(kernel, typed):
    reply = kernel.client.complete(typed, reply=True, timeout=60)["content"]
    start = typed[: reply["cursor_start"]]
    return sorted((start + found).split()[-1] for found in reply["matches"])


@pytest.mark.parametrize("topic", TOPICS)
def test_help_lists_every_word_and_explains_each_of_its_arguments(topic):
    parser = parser_of(topic)
    assert f"  {parser.prog} " in help_text()
    explained = " ".join(help_text(topic).split())
    for argument in parser.arguments:
        if argument.help != SUPPRESS:
            assert argument.help, argument.dest
            assert all(flag in explained for flag in argument.option_strings)


@pytest.mark.parametrize(
    ("typed", "topic"),
    [
        ("%mcp", None),
        ("%mcp --help", None),
        ("%mcp help connect", "connect"),
        ("%mcp help %%mcp_sql", "mcp_sql"),
        ("%mcp install cursor -h", "install"),
        ("%mcp_call --help", "mcp_call"),
        ("%%mcp_sql --help", "mcp_sql"),
        ("%%mcp_tool -h", "mcp_tool"),
    ],
)
def test_each_way_of_asking_gives_the_help(notebook, typed, topic):
    assert notebook.run(typed).text.split() == help_text(topic).split()


def test_the_manual_names_every_option_of_serve():
    flags = {flag for argument in parser_of("serve").arguments for flag in argument.option_strings}
    page = (ROOT / "docs" / "serving.md").read_text(encoding="utf-8")
    assert flags == set(re.findall(r"^\| `(--[\w-]+)", page, re.MULTILINE))


@pytest.mark.parametrize(
    ("typed", "expected"),
    [
        ("%%mc", ["%%mcp_call", "%%mcp_sql", "%%mcp_tool"]),
        ("%mcp se", ["serve"]),
        ("%mcp help mcp_s", ["mcp_sql"]),
        ("%mcp serve fo", ["forecast", "format_report"]),
        ("%mcp serve --no-auth forecast fo", ["format_report"]),
        ("%mcp add stats.median_l", ["stats.median_low"]),
        ("%mcp share fo", ["forecast_days"]),
        ("%mcp install cl", ["claude-code", "claude-desktop"]),
        ("%mcp uninstall cursor --scope p", ["project"]),
        ("%mcp connect --from cu", ["cursor"]),
        ("%%mcp_sql --library p", ["pandas", "polars", "pyarrow"]),
    ],
)
def test_tab_completes_words_and_names(notebook, typed, expected):
    assert completed(notebook, typed) == expected


@pytest.mark.parametrize("topic", TOPICS)
def test_tab_completes_every_option(notebook, topic):
    parser = parser_of(topic)
    flags = [flag for argument in parser.arguments for flag in argument.option_strings]
    assert set(flags) <= set(completed(notebook, f"{parser.prog} -"))


def test_tab_completes_before_any_magic_has_run_and_then_what_is_served(kernel):
    kernel.run("def forecast(): pass\nfood = [1]")
    assert completed(kernel, "%mcp serve fo") == ["forecast"]
    kernel.run("%mcp serve forecast\n%mcp share food")
    assert completed(kernel, "%mcp remove fo") == ["food", "forecast"]


def test_a_cell_magic_with_one_percent_sign_names_the_fix(notebook):
    assert "`%%mcp_sql` exists" in notebook.attempt("%mcp_sql SELECT 1").text
