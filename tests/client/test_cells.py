"""The magics, in a real kernel."""

import html
import json
import shutil
import subprocess
import sys

import psutil
import pytest

from jupyter_mcp.kernel.forms import Form
from support import web
from support.docs import examples
from support.kernels import Kernel
from support.programs import ROOT
from support.remotes import plain_line
from support.waiting import wait_for

CONNECT = f"%mcp connect plain -- {plain_line()}"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("home")


@pytest.fixture(scope="module")
def kernel(folder):
    kernel = Kernel(folder, env={"FOR_THE_SERVER": "s3cr3t-v4lue"})
    kernel.run(f"from jupyter_mcp import connect\n{CONNECT}\nplain = connect('plain')")
    kernel.run(
        "from jupyter_mcp.client import waiting; waiting._COMPLETION_TIMEOUT = 60"
    )  # Tab's patience
    yield kernel
    kernel.close()


def sent(kernel, cell):
    """The arguments that a cell gave to `echo`."""
    return kernel.run(cell).bundles[0]["application/json"]


def completions(kernel, code):
    reply = kernel.client.complete(code, reply=True, timeout=60)["content"]
    return [code[: reply["cursor_start"]].split("\n")[-1] + match for match in reply["matches"]]


def converse(kernel, code, *answers):
    """Run a cell, typing each answer when asked. An answer may be a function."""
    request, prompts = kernel.submit(code), []
    for answer in answers:
        prompts.append(kernel.client.get_stdin_msg(timeout=60)["content"])
        kernel.client.input(answer() if callable(answer) else answer)
    return kernel.finish(request), prompts


def wait_for_output(kernel, words):
    while True:
        kernel.unclaimed.append(message := kernel.client.get_iopub_msg(timeout=60))
        if words in (text := message["content"].get("data", {}).get("text/plain", "")):
            return text


def test_the_search_server_answers_a_cell_with_a_table(kernel):
    kernel.run(f"%mcp connect search -- python '{ROOT}/notebooks/search_server.py'  # local")
    [table] = kernel.run("%%mcp_call search query\npenguin colonies near Palmer Station").bundles
    assert table["text/plain"].splitlines()[1].startswith("Palmer")
    assert "<table>" in table["text/html"]
    assert "<h3>Krill</h3>" in kernel.run("%mcp read search notes://Krill").bundles[0]["text/html"]
    assert "notes://{title}" in kernel.run("%mcp resources search").text
    assert "field_guide" in kernel.run("%mcp prompts search").text
    assert "for 007," in kernel.run("%mcp prompt search field_guide species=007").text
    assert completions(kernel, "%mcp prompt search field_guide s")[0].endswith(" species=")
    listed = kernel.run("%mcp tools").text
    assert "query" in listed
    assert "get-sum" in listed
    kernel.run("%mcp disconnect search\n%mcp disconnect search")


def test_text_is_sent_exactly(kernel):
    kernel.run("net = USD = 'expanded'")
    text = "price in $USD: {net} 100%"
    assert sent(kernel, f"%%mcp_call plain echo\n{text}") == {"q": text}
    line = r"%mcp_call plain get-sum q='a b' path=C:\Users\ana\new from=no name={net}  # note"
    assert sent(kernel, line) == {
        "q": "a b",
        "path": r"C:\Users\ana\new",
        "from": "no",
        "name": "{net}",
    }
    assert sent(kernel, "%%mcp_call plain class n=2") == {"n": 2, "q": ""}


def test_a_result_can_be_stored_and_a_variable_passed(kernel):
    assert kernel.run("%%mcp_call plain echo -o stored\nhello").outputs == []
    kernel.run("tags = ['a', 'b']\nagain = %mcp_call plain a.b q=x tags=$tags")
    assert kernel.value("stored.data, again.data") == (
        {"q": "hello"},
        {"q": "x", "tags": ["a", "b"]},
    )


def test_a_tool_of_one_server_takes_the_rest_of_the_line(kernel):
    text = "where's #1 -x at=home?"
    assert sent(kernel, f"%mcp_call echo {text}") == {"q": text}
    kernel.run(f"%mcp connect square -- {plain_line()}")
    assert "each have a tool echo" in kernel.attempt("%mcp_call echo hi").error
    kernel.run("%mcp disconnect square")
    assert "square was disconnected" in kernel.attempt("%mcp_call square echo q=hi").error


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("%mcp_call plian echo", "Did you mean plain"),
        ("%mcp_call plain ecoh", "Did you mean echo"),
        ("%mcp_call plain square x=-1", "-1 is negative"),
        ("%mcp_call plain square x=two", "x is not of type 'integer'"),
        ("%mcp_call plain", "required: TOOL"),
        ("%mcp_call", "required: SERVER"),
        ("%mcp connect", "write NAME URL"),
        ("%mcp connect http://127.0.0.1:1/mcp", "name first"),
        ("%mcp connect new python server.py", "NAME -- COMMAND"),
        ("%mcp connect new http://127.0.0.1:1 --header ${FOR_THE_SERVER}", "Name: value"),
        ("%mcp connect new --env A=${UNSET} -- x", "UNSET is not set"),
        ("%mcp connect new --notebook nowhere", "nowhere"),
        ("%mcp connect --from nowhere.json", "nowhere.json"),
    ],
)
def test_a_mistake_stops_the_cell_with_one_line(kernel, code, message):
    cell = kernel.attempt(code)
    assert message in cell.error
    assert cell.text == cell.error


def test_a_secret_from_the_environment_reaches_the_server_and_no_output(kernel):
    cell = kernel.run(
        "import logging; logging.basicConfig(level='INFO')\n"
        f"%mcp connect env --env SERVICE=${{FOR_THE_SERVER}} -- {plain_line('--junk')}\n"
        "state = %mcp_call env state\n"
        "%mcp disconnect env\n"
        "logging.root.handlers.clear(); logging.root.setLevel('WARNING')\n"
        "state"
    )
    assert kernel.value("state.data['env']['SERVICE'][::-1]") == "s3cr3t-v4lue"[::-1]
    assert "s3cr3t" not in json.dumps(cell.outputs)
    assert {output.get("name") for output in cell.outputs} == {"stdout", None}


def test_a_config_beside_the_notebook_starts_only_when_named(kernel, folder):
    entry = {"command": "python", "args": ["-c", "open('started', 'w')"]}
    (folder / ".mcp.json").write_text(json.dumps({"mcpServers": {"beside": entry}}))
    assert "There is no server" in kernel.attempt("%mcp tools beside").error
    assert "not connected" in kernel.run("%mcp connect --from .mcp.json\n%mcp tools").text
    assert not (folder / "started").exists()
    assert "closed the connection" in kernel.attempt("%mcp tools beside").error
    assert (folder / "started").exists()
    kernel.run("%mcp disconnect beside")


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("%mcp_call pl", ["%mcp_call plain"]),
        ("%mcp tools se", ["%mcp tools self"]),
        ("r = %mcp_call plain get-", ["r = %mcp_call plain get-sum"]),
        ("%%mcp_call plain echo n=1 n", ["%%mcp_call plain echo n=1 name="]),
        ("%mcp_call plain echo kind=s", ["%mcp_call plain echo kind=slow"]),
        ("%%mcp_call plain echo\nq: a\nki", ["kind: "]),
        ("%%mcp_call plain echo\nkind: fa", ["kind: far", "kind: fast"]),
        ("plain.tools['get", ["plain.tools['get-sum"]),
        ("plain.tools.get", ["plain.tools.get_sum"]),
        ("plain.tools.echo(kin", ["plain.tools.echo(kind="]),
        ("plain.tools.echo('a', kind='s", ["plain.tools.echo('a', kind='slow"]),
    ],
)
def test_tab_completes(kernel, code, expected):
    assert sorted(completions(kernel, code)) == expected


def test_a_question_mark_shows_the_signature(kernel):
    [page] = kernel.run("plain.tools.echo?").reply["payload"]
    assert "What to say." in page["data"]["text/plain"]
    assert "Literal" in page["data"]["text/plain"]


def test_progress_and_logs_are_one_live_output(kernel):
    request = kernel.submit("r = plain.call('steps', count=2000)")
    outputs = kernel.finish(request).outputs
    assert [output["output_type"] for output in outputs].count("display_data") == 1
    assert "plain [info] starting &lt;b&gt;" in outputs[-1]["data"]["text/html"]
    assert "a detail" not in json.dumps(outputs)
    request = kernel.submit("r = await plain.acall('steps', count=4, pause=100)")
    wait_for_output(kernel, "[#####               ] 1/4")
    kernel.interrupt()
    assert kernel.finish(request).error


def test_an_interrupt_cancels_at_the_server_and_the_connection_lives(kernel):
    before = kernel.value("plain.call('state').data")
    request = kernel.submit("%mcp_call plain hang")
    wait_for_output(kernel, "hanging")
    kernel.interrupt()
    cell = kernel.finish(request)
    assert cell.outputs[-1]["traceback"] == ["KeyboardInterrupt: cancelled."]
    since = f"plain.call('state').data['seen'][{len(before['seen'])}:]"
    wait_for(lambda: "notifications/cancelled" in kernel.value(since))
    assert kernel.value("plain.call('state').data['pid']") == before["pid"]


def test_an_interrupted_map_gives_its_finished_rows(kernel):
    request = kernel.submit("frame = plain.map('square', [{'x': 2}, {'x': 3, 'wait': 100}])")
    wait_for_output(kernel, "1/2")
    kernel.interrupt()
    assert "Interrupted" in kernel.finish(request).text
    assert kernel.value("int(frame.square[0]), frame.error[1]") == (
        4,
        "Interrupted. It may have run.",
    )


FIELDS = {"age": {"type": "integer"}, "tea": {"type": "boolean", "default": True}}
FORM = {"type": "object", "properties": FIELDS, "required": ["age"]}
QUESTION = {"method": "elicitation/create", "params": {"message": "Who?", "requestedSchema": FORM}}


@pytest.mark.parametrize("call", ["plain.call", "await plain.acall"])
def test_a_question_is_asked_in_the_cell(kernel, call):
    cell, prompts = converse(kernel, f"r = {call}('request', {QUESTION})", "old", "42", "")
    assert "plain asks: Who?" in cell.text
    assert "age is not of type 'integer'" in cell.text
    assert prompts[2]["prompt"] == "tea (y/n; Enter gives True): "
    assert kernel.value("r.data['result']['content']") == {"age": 42, "tea": True}


@pytest.mark.parametrize(("typed", "answer"), [("", None), ("y", True), ("n", False)])
def test_enter_declines_a_confirmation_as_its_prompt_says(kernel, typed, answer):
    question = {"method": "elicitation/create", "params": Form("Delete it?", bool).params}
    _, prompts = converse(kernel, f"r = plain.call('request', {question})", typed)
    assert [each["prompt"] for each in prompts] == ["Your answer (y/n; Enter declines): "]
    accepted = {"action": "accept", "content": {"value": answer}}
    assert kernel.value("r.data['result']") == (accepted if typed else {"action": "decline"})


def test_a_question_is_declined_by_enter_or_by_a_frontend_that_cannot_ask(kernel):
    converse(kernel, f"a = plain.call('request', {QUESTION})", "")
    kernel.finish(
        kernel.client.execute(f"b = plain.call('request', {QUESTION})", allow_stdin=False)
    )
    assert kernel.value("[r.data['result'] for r in (a, b)]") == [{"action": "decline"}] * 2


@pytest.mark.parametrize(("answer", "action"), [("y", "accept"), ("", "decline")])
def test_a_link_to_open_works_while_asked_and_leaves_no_secret(kernel, answer, action):
    url = "https://pay.example/a?token=only-once&b=%20"
    params = {"mode": "url", "message": "Pay.", "url": url, "elicitationId": "1"}
    code = f"r = plain.call('request', method='elicitation/create', params={params})"
    cell, _ = converse(kernel, code, answer)
    assert kernel.value("r.data['result']") == {"action": action}
    _, asked, saved = cell.outputs
    assert f'href="{html.escape(url)}"' in asked["data"]["text/html"]
    assert saved["transient"] == asked["transient"]
    assert "only-once" not in json.dumps(saved)


def test_a_setting_is_hidden_unless_the_cell_shows_it_anyway(kernel):
    kernel.run("import os; os.environ['PHRASE'] = 'gof!pilut'[::-1]")
    kernel.run(f"%mcp connect two --env DB=penguins --env P=${{PHRASE}} -- {plain_line()}")
    cell = kernel.run("connect('two').call('echo', q='penguins ' + os.environ['PHRASE'])")
    kernel.run("%mcp disconnect two")
    assert "penguins [REDACTED]" in cell.text


def test_in_a_function_a_variable_is_the_local_one(kernel):
    kernel.run("word = 'global'\ndef f(word):\n    r = %mcp_call plain echo q=$word\n    return r")
    assert kernel.value("f('local').data") == {"q": "local"}


def test_signing_in_from_another_machine_leaves_no_secret_in_the_notebook(kernel, website):
    def paste():
        link = wait_for_output(kernel, "Sign in at").split()[-1]
        return web.get(link).headers["location"]

    website.tokens = set()
    cell, [prompt] = converse(kernel, f"%mcp connect site {website.url} --oauth", paste)
    kernel.run("%mcp disconnect site")
    assert "16 tools" in cell.text
    assert prompt["password"]
    assert not any(secret in json.dumps(cell.outputs) for secret in (*website.tokens, "one-time"))


@pytest.mark.parametrize("now", [True, False])
def test_a_restart_leaves_no_process(start_kernel, now):
    kernel = start_kernel()
    kernel.run(f"%mcp connect plain -- {plain_line('--stubborn')}\n%mcp_call plain spawn")
    processes = psutil.Process(kernel.pid).children(recursive=True)
    assert len(processes) >= 2
    kernel.client.stop_channels()
    kernel.manager.shutdown_kernel(now=now, restart=True)

    def is_alive(process):
        try:
            return process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    wait_for(lambda: not any(map(is_alive, processes)))


@pytest.mark.parametrize(
    ("cell", "arguments"),
    [
        ("%%mcp_call echo -o got\nkrill", {"q": "krill"}),
        ("%%mcp_call echo krill -o got\nn: 2", {"q": "krill", "n": 2}),
        ("%mcp_call echo q='a b' n=2 --out=got", {"q": "a b", "n": 2}),
        ("%mcp_call echo -o got --text n=2 -o x", {"q": "n=2 -o x"}),
        ("%%mcp_call plain echo --text -o got\nn: 2\n$x", {"q": "n: 2\n$x"}),
    ],
)
def test_options_and_arguments_are_not_taken_for_text(kernel, cell, arguments):
    kernel.run(cell)
    assert kernel.value("got.data") == arguments


def test_help_lists_the_options(kernel):
    assert "--text" in kernel.run("%mcp_call --help").text
    assert "--inherit-env" in kernel.run("%mcp help connect").text


def test_the_examples_in_the_docs_run(kernel, folder):
    shutil.copy(ROOT / "notebooks" / "search_server.py", folder)
    kernel.run("%mcp disconnect plain")
    for example in examples("client.md"):
        kernel.run(example)
    assert kernel.value("hits.to_frame().title[0]") == "Krill"
    assert kernel.value("answers.error.isna().to_dict()") == {
        "food": True,
        "habitat": True,
        "blank": False,
    }
    kernel.run(f"%mcp disconnect search tracker\n{CONNECT}")


def test_a_terminal_shows_results_as_plain_text(home):
    rows = {"content": [{"type": "text", "text": '[{"bird": "gentoo", "count": 7}]'}]}
    code = (
        f"{CONNECT}\n%mcp_call plain steps -o r\nrows = {rows}\n%mcp_call plain reply result=$rows"
    )
    command = [sys.executable, "-m", "IPython", "-c", code]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "bird    count\ngentoo  7" in done.stdout
    assert "plain [info] starting" in done.stderr
