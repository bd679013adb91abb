import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_mcp.errors import UsageError
from jupyter_mcp.hosts.known import HOSTS
from jupyter_mcp.kernel.call_log import CallLog
from jupyter_mcp.magics.log import log_bundle
from jupyter_mcp.redaction import redact
from jupyter_mcp.system.quoting import split
from support.docs import examples
from support.hosts import error_of


def test_the_card_says_what_is_served_and_how_to_connect(served):
    docstring = "'''Adds\n up.\n\n Exactly.'''"
    cell = served.kernel.run(f"def f(x, n=3):\n {docstring}\n%mcp serve f  # a comment")
    for words in (
        "Serving analysis",
        "f(x, n)  Adds up.\n",
        "x has no type",
        "%mcp install",
        *HOSTS,
    ):
        assert words in cell.text


def test_the_card_follows_hosts_errors_and_stopping_and_holds_no_markup_or_callers_data(served):
    served.kernel.run("""
        def f(word: str):
            "<img src=x onerror=alert(1)>"
            raise ValueError(f"<script>alert(2)</script> password=hunter22 {word}")
        %mcp serve f
    """)
    served.host.call("f", word="Okapi")
    card = served.card("Last error f at")
    assert "1 host called lately" in card["text/plain"]
    assert re.search(r"as of \d{4}-", card["text/html"])
    assert not re.search("<img|alert.2|hunter22|Okapi|test-host|owner", card["text/html"])
    assert "Okapi" not in served.kernel.run("%mcp status").text
    assert not re.search(
        "<img|<script|hunter22", served.kernel.run("%mcp log").bundles[0]["text/html"]
    )
    served.kernel.run("%mcp stop")
    served.card("is not serving")


def test_a_cell_gets_one_card_however_many_magics_it_has(served):
    cell = served.kernel.run("""
        def f(): pass
        @prompt
        def review(): pass
        def g(): pass
        %mcp add f
        %mcp serve g
    """)
    assert [output["output_type"] for output in cell.outputs].count("display_data") == 1
    assert re.search(r"Tools +f\(\)\s+g\(\)\s+Prompts", cell.bundles[-1]["text/plain"])
    asked = served.kernel.run("%mcp add f\n%mcp status")
    assert [output["output_type"] for output in asked.outputs].count("display_data") == 2


def test_a_secret_in_a_variable_stays_out_of_the_log_and_errors(served):
    served.kernel.run("""
        API_KEY, token, PASSWORD = "9f8e" * 4, "Penguins", "sunshine"
        def weather():
            print("asking with", API_KEY)
            raise ValueError(f"401 for /{token}?appid={API_KEY} {PASSWORD}")
        %mcp serve weather
    """)
    told = error_of(served.host.call("weather"))["message"]
    for text in (told, served.kernel.run("%mcp log").text):
        assert "/Penguins?appid=[REDACTED]" in text
        assert not re.search("9f8e9f8e|sunshine", text)


def test_the_log_gives_a_long_calls_duration_in_seconds():
    journal = CallLog("a")
    for seconds in (0.0123, 185):
        journal.open("f", "owner", None, {}, redact).duration = seconds
    assert re.findall(" in (.*)", log_bundle(journal, None)["text/plain"]) == ["12.3 ms", "185.0 s"]


def test_mcp_tool_serves_the_public_functions_that_its_cell_defines(served):
    served.kernel.run("""
        %%mcp_tool
        from os.path import join
        def _private(): return 1
        class Thing:
            def method(self): pass
        def public():
            def inner(): pass
            return _private()
    """)
    assert not {"join", "_private", "method", "inner", "thing"} & set(served.host.tools())
    assert served.json("public") == 1


def test_an_mcp_tool_cell_may_await(served):
    cell = served.kernel.run("""
        %%mcp_tool  # a comment
        rate = await asyncio.sleep(0, 2)
        %config Completer.greedy = False
        def double(x: int): return rate * x
    """)
    assert "double(x)" in cell.text
    assert served.json("double", x=4) == 8


@pytest.mark.parametrize("divisor", ["0", "await asyncio.sleep(0, 0)"])
def test_a_failing_mcp_tool_cell_fails_once_and_serves_nothing(served, divisor):
    cell = served.kernel.attempt(f"%%mcp_tool\ndef f(): pass\n1 / {divisor}")
    assert "ZeroDivisionError" in cell.error
    assert cell.text.count("division by zero") == 1
    assert "f" not in served.host.tools()


def test_each_serve_states_all_options_and_the_host_stays_connected(served):
    served.kernel.run("def f(): raise OSError('why')\n%mcp serve f --show-errors")
    assert "why" in error_of(served.host.call("f"))["message"]
    served.kernel.run("%reload_ext jupyter_mcp\n%mcp add f")
    assert "why" in error_of(served.host.call("f"))["message"]
    served.kernel.run("%mcp serve f")
    assert "why" not in error_of(served.host.call("f"))["message"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("%mcp srve f", "Did you mean serve?"),
        ("%mcp serve forcast", "Did you mean forecast?"),
        ("%mcp serve forecast sales", "use %mcp share"),
        ("%mcp serve forecast --port many", "invalid int value"),
        ("%mcp serve --allow", "unrecognized arguments: --allow"),
        ("%mcp serve --name 'open", "never closed"),
        ("%mcp add", "required: FUNC"),
        ("%mcp remove sales", "Nothing named sales"),
        ("%mcp log 12", "No call 12"),
        ("%%mcp_tool\nx = 1", "no public function"),
        ("%%mcp_tool\nawait asyncio.sleep(0)", "no public function"),
        ("%mcp uninstall", "required: "),
        ("serve(forecast, allow_exec='false')", "must be True or False"),
        ("serve(forecast, allow_write=True)", "Did you mean allow_writes?"),
        ("serve(forecast, port='8801')", "port must be a number"),
        ("tool(forecast, timeout='5')", "number of seconds"),
    ],
)
def test_a_mistake_is_one_line_with_the_fix_and_serves_nothing(served, line, words):
    served.kernel.run("sales = [1]\ndef forecast(): pass")
    cell = served.kernel.attempt(line)
    assert cell.error
    assert words in cell.text
    assert "\n" not in cell.text
    assert "forecast" not in served.host.tools()


def test_a_question_mark_and_an_empty_body_work_from_the_very_first_cell(kernel):
    kernel.run("""
        def echo(text: str): return f"({text})"
        %mcp serve echo
        %mcp connect self
        r = %mcp_call echo what's up?
        source = '''
        %mcp_call echo left alone?'''
    """)
    assert kernel.value("r.text") == "(what's up?)"
    assert kernel.value("source") == "\n%mcp_call echo left alone?"
    assert "()" in kernel.run("%%mcp_call self echo").text
    assert "Docstring" in kernel.run("%mcp?").reply["payload"][0]["data"]["text/plain"]


def test_the_examples_of_the_manual_run(served):
    cells = [served.kernel.run(example) for example in examples("serving.md")]
    assert "7.0" in cells[1].text.splitlines()  # beside a progress bar, if it was slow
    assert served.json("total", items=["tea", "coffee"]) == 7.5
    assert error_of(served.host.call("total", items=["jam"]))["details"] == ["jam"]
    assert error_of(served.host.call("price", item="ORD-12"))["message"] == "KeyError: 'ORD-…'"
    served.kernel.run("serve()")


@given(st.lists(st.text().filter(lambda word: '"' not in word)))
def test_quoted_words_are_read_back_exactly(words):
    assert split(" ".join(f'"{word}"' for word in words) + " # it's a comment") == words


def test_backslashes_and_inner_hashes_are_kept():
    assert split(r"C:\Users\ana\new a#b k='x y'") == [r"C:\Users\ana\new", "a#b", "k=x y"]
    with pytest.raises(UsageError, match="column 3"):
        split("it's")


def test_the_card_says_when_a_filter_leaves_nothing(served):
    assert (
        "None is left by --only" in served.kernel.run("def f(): pass\n%mcp serve f --only g").text
    )
