"""Serving from every kind of process that a user may be in, and leaving it as it was."""

import operator
import socket
import subprocess
import sys

import pexpect
import psutil

from support.homes import environment
from support.hosts import StdioHost, error_of, text_of
from support.systems import needs
from support.waiting import wait_for

TOOLS = """
import asyncio, threading
def plain(): return threading.current_thread().name
def loud(): print('to the host')
async def awaited():
    await asyncio.sleep(0.01)
    return "awaited"
"""
OWN_LOOP = "def own_loop(): return asyncio.run(awaited())\n"
ENDLESS = """
def endless():
    open("begun", "w").close()
    while True: threading.Event().wait(0.01)
"""


def check_calls(host):
    wait_for(lambda: "plain" in host.tools())
    for _ in range(3):
        assert text_of(host.call("plain")) == "MainThread"
        assert text_of(host.call("awaited")) == "awaited"


def notebooks(host):
    return text_of(host.call("list_notebook_tools"))


def test_a_script_serves_while_it_waits_and_withdraws_when_it_stops(home):
    script = home / "report.py"
    script.write_text(
        f"{TOOLS}{OWN_LOOP}from jupyter_mcp import serve\n"
        "def leave(): threading.Timer(0.1, server.stop).start()\n"
        "server = serve(plain, awaited, own_loop, leave)\n"
        "server.wait()\n"
        "import sys; assert not {'IPython', 'mcp'} & set(sys.modules)"
    )
    with subprocess.Popen([sys.executable, script]) as process, StdioHost(home) as host:
        check_calls(host)
        assert text_of(host.call("own_loop")) == "awaited"
        assert '"report"' in notebooks(host)
        host.call("leave")
    assert process.returncode == 0
    assert not list(home.glob("runtime/mcp/*.json"))


@needs("POSIX", "a pseudo-terminal")
def test_terminal_ipython_serves_at_its_prompt(home):
    (home / "tools.py").write_text(TOOLS + OWN_LOOP + ENDLESS)
    variables = environment(home, TERM="xterm", PROMPT_TOOLKIT_NO_CPR="1")
    terminal = pexpect.spawn(
        sys.executable, ["-m", "IPython"], env=variables, cwd=home, timeout=120
    )
    with terminal, StdioHost(home) as host:
        terminal.expect("In ")
        terminal.send("%run tools.py\r%mcp serve plain awaited own_loop endless loud\r")
        terminal.expect("Serving ipython")
        check_calls(host)
        assert text_of(host.call("own_loop")) == "awaited"
        assert "to the host" in str(host.call("loud")["content"])
        call = host.begin("endless")
        wait_for((home / "begun").exists)
        terminal.sendintr()
        assert error_of(host.finish(call))["code"] == "CANCELLED"
        terminal.send("plain = lambda: 'new'; print(6 * 7000)\r")
        terminal.expect("42000")
        assert text_of(host.call("plain")) == "new"


def test_a_bare_kernel_takes_its_name_from_vs_code(home, start_kernel):
    kernel = start_kernel(None)
    kernel.run(f"__vsc_ipynb_file__ = {str(home / 'study.ipynb')!r}{TOOLS}%mcp serve plain awaited")
    with StdioHost(home) as host:
        check_calls(host)
        assert '"study"' in notebooks(host)


def test_hosts_are_answered_while_the_debugger_has_stopped_a_cell(home, kernel):
    client, code = kernel.client, "half = 1\nwhole = 2"

    def debug(command, **arguments):
        request = {"type": "request", "seq": 1, "command": command, "arguments": arguments}
        client.control_channel.send(client.session.msg("debug_request", request))
        return client.get_control_msg(timeout=120)["content"].get("body")

    kernel.run(f"{TOOLS}%mcp serve plain")
    debug("initialize", adapterID="", pathFormat="path", linesStartAt1=True)
    debug("attach")
    source = {"path": debug("dumpCell", code=code)["sourcePath"]}
    debug("setBreakpoints", source=source, breakpoints=[{"line": 2}])
    debug("configurationDone")
    cell = kernel.submit(code)
    while (event := client.get_iopub_msg(timeout=120)["content"]).get("event") != "stopped":
        pass
    with StdioHost(home) as host:
        wait_for(lambda: "plain" in host.tools())
        call = host.begin("plain")
        debug("continue", threadId=event["body"]["threadId"])
        kernel.finish(cell)
        assert text_of(host.finish(call)) == "MainThread"


def test_a_kernel_loads_nothing_of_ours_until_asked_and_then_little(kernel):
    loaded = "{name.partition('.')[0] for name in __import__('sys').modules}"
    assert "jupyter_mcp" not in kernel.value(loaded)
    assert "prepare_for_mcp" not in kernel.value("dir()")
    kernel.run("def f(x: int): pass\n%mcp serve f")
    heavy = {"mcp", "jupyter_server", "uvicorn", "duckdb", "narwhals", "pandas", "numpy", "limits"}
    assert not heavy & kernel.value(loaded)


def test_serving_again_and_again_leaks_nothing(home, kernel):
    process = psutil.Process(kernel.value("__import__('os').getpid()"))
    cell = "def f(): return 1\n%mcp serve f --port 0"
    kernel.run(f"{cell}\n%mcp stop\n{cell}")

    def held():
        connections = getattr(process, "net_connections", None) or process.connections  # psutil 5
        return process.num_threads(), len(connections("all"))

    before = held()
    for turn in range(100):
        kernel.run(cell if turn % 20 else f"%mcp stop\n%reload_ext jupyter_mcp\n{cell}")
    wait_for(lambda: all(map(operator.le, held(), before)))
    assert len(list(home.glob("runtime/mcp/*.json"))) == 1
    assert not process.children()


def test_a_port_in_use_is_one_line_and_changes_nothing(kernel):
    kernel.run("from jupyter_mcp.api.composition import the_runtime\n%mcp serve --name before")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        cell = kernel.attempt(f"%mcp serve --name after --port {taken.getsockname()[1]}")
    assert "in use" in cell.text
    assert "\n" not in cell.text
    assert kernel.value("the_runtime().served.name") == "before"


def test_logging_set_up_after_serving_takes_effect_and_shows_no_library(home, kernel):
    kernel.run("def f(): return 1\n%mcp serve f --port 0")
    kernel.run("import logging; logging.basicConfig(level='DEBUG', format='mine: %(message)s')")
    with StdioHost(home) as host:
        host.call("f")
    assert kernel.run("logging.info('hello')").text == "mine: hello\n"
    assert not [message for message in kernel.unclaimed if message["msg_type"] == "stream"]


@needs("POSIX", "fork")
def test_forked_children_neither_serve_nor_hide_the_death_of_their_parent(home, kernel):
    kernel.run("""
        import multiprocessing, pathlib, time
        from jupyter_mcp import serve
        def f(): pathlib.Path("begun").touch(); time.sleep(1000)
        def meddle(_): serve().stop()
        serve(f)
    """)
    with StdioHost(home) as host:
        wait_for(lambda: "f" in host.tools())
        kernel.run("pool = multiprocessing.get_context('fork').Pool(2); pool.map(meddle, [1, 2])")
        assert len(list(home.glob("runtime/mcp/*.json"))) == 1
        call = host.begin("f")
        wait_for((home / "begun").exists)
        children = psutil.Process(kernel.pid).children()
        for child in children:
            child.suspend()
        kernel.kill()
        assert error_of(host.finish(call))["code"] == "KERNEL_DIED"
        for child in children:
            child.kill()


def test_calls_count_as_activity_for_the_idle_culler(home, start_jupyter):
    jupyter = start_jupyter()
    cells = jupyter.open()
    cells.run("def f(): return 1\nfrom jupyter_mcp import serve; serve(f);")

    def state():
        return jupyter.api.get(f"api/kernels/{cells.kernel_id}").json()

    with StdioHost(home) as host:
        for _ in range(2):
            before = state()["last_activity"]
            wait_for(lambda before=before: host.call("f") and state()["last_activity"] > before)
    wait_for(lambda: state()["execution_state"] == "idle")
