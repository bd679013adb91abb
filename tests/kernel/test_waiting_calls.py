"""What a caller learns while its call waits, and which cells a call waits for."""

import sys
import time
from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from uuid import uuid4

import pytest

from jupyter_mcp.cli import call as call_command
from jupyter_mcp.kernel.expected_cells import ExpectedCells
from support.homes import home_variables
from support.hosts import HttpHost, error_of, text_of
from support.kernels import SERVER, module
from support.waiting import wait_for

LONG_CELL = "password = 'hunter2-hunter2'; mark('begun.flag'); until('go.flag')\nsecond_line = 1"


def call_with_progress(host, name):
    return host.request("tools/call", {"name": name, "_meta": {"progressToken": 1}})


def guest_of(served):
    create = f"{module('protocol.auth.tokens')}.Tokens().create('g{uuid4().hex}', notebooks=None)"
    return HttpHost(*served.kernel.value(f"{SERVER}.url, {create}"))


def reports(host):
    return host.notifications("notifications/progress")


def test_a_waiting_call_reports_progress_that_the_tool_then_continues(served):
    served.kernel.run("""
        @tool
        def f(ctx: Context):
            for step in range(3): ctx.progress(step, 2, f"step {step}")
    """)
    cell = served.kernel.submit(LONG_CELL)
    served.until("begun.flag")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(call_with_progress, served.host, "f")
        wait_for(lambda: any("Waiting" in report["message"] for report in reports(served.host)))
        served.mark("go.flag")
        assert not call.result().get("isError")
    number = served.kernel.finish(cell).reply["execution_count"]
    heard = reports(served.host)
    assert any(r["message"].startswith(f"Waiting for cell [{number}], which has") for r in heard)
    assert [report["message"] for report in heard[-3:]] == ["step 0", "step 1", "step 2"]
    values = [report["progress"] for report in heard]
    assert values == sorted(set(values))
    assert values[-2:] == [1, 2]


def test_the_command_shows_the_wait_on_a_terminal_and_then_erases_it(served, monkeypatch, capsys):
    served.kernel.run("@tool\ndef f(): return 'done'")
    cell = served.kernel.submit(LONG_CELL)
    served.until("begun.flag")
    for name, value in home_variables(served.home).items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    arguments = Namespace(tool="f", pairs=[], url=None, notebook=None, json=False)
    with ThreadPoolExecutor() as pool:
        status = pool.submit(call_command.run, arguments)
        try:
            wait_for(lambda: "\x1b[KWaiting for cell [" in capsys.readouterr().err)
        finally:
            served.mark("go.flag")
        assert status.result() == 0
    shown = capsys.readouterr()
    assert (shown.out, shown.err[-4:]) == ("done\n", "\r\x1b[K")
    served.kernel.finish(cell)


def test_a_cell_that_holds_the_gil_does_not_silence_the_reports(served):
    served.kernel.run("@tool\ndef f(): return 'done'")
    # With this interval, Python never takes the GIL from the loop, and PyDLL never releases it.
    cell = served.kernel.submit("""
        import ctypes
        access = ctypes.PyDLL("msvcrt" if sys.platform == "win32" else None)
        access = getattr(access, "_access" if sys.platform == "win32" else "access")
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1000)
        mark('begun.flag')
        while access(b'go.flag', 0): pass
        sys.setswitchinterval(interval)
    """)
    served.until("begun.flag")
    with ThreadPoolExecutor() as pool:
        call = pool.submit(call_with_progress, served.host, "f")
        try:
            wait_for(lambda: any("too busy" in r["message"] for r in reports(served.host)))
        finally:
            served.mark("go.flag")
        assert text_of(call.result()) == "done"
    served.kernel.finish(cell)


@pytest.mark.parametrize("flag", ["", "--allow-read"])
def test_busy_shows_a_cells_source_only_to_those_who_may_read_it(served, flag):
    served.kernel.run(f"def f(): pass\n%mcp serve f --port 0 --wait 0.1 {flag}")
    with guest_of(served) as guest:
        cell = served.kernel.submit(LONG_CELL)
        served.until("begun.flag")
        to_guest, to_owner = (error_of(host.call("f")) for host in (guest, served.host))
    served.mark("go.flag")
    number = served.kernel.finish(cell).reply["execution_count"]
    assert (to_guest["code"], to_owner["code"]) == ("BUSY", "BUSY")
    assert "waiting for a cell, which has run for " in to_guest["message"]
    assert f"waiting for cell [{number}]" in to_owner["message"]
    assert ("`password = " in to_owner["message"]) == bool(flag)
    assert "hunter2" not in to_owner["message"]
    assert "second_line" not in to_owner["message"]


def test_another_hosts_folder_does_not_show_a_cells_source(served):
    served.kernel.run("def f(): pass\n%mcp serve f --wait 0.1")
    served.kernel.run(f"{module('api.folder')}.grant(['allow_read'])")
    cell = served.kernel.submit(LONG_CELL)
    served.until("begun.flag")
    message = error_of(served.host.call("f"))["message"]
    served.mark("go.flag")
    served.kernel.finish(cell)
    served.kernel.run("the_runtime().served.granted = []")
    assert "waiting for cell [" in message
    assert "password" not in message


def test_only_the_owner_learns_which_call_has_the_kernel(served):
    served.kernel.run("""
        def slow(): mark('begun.flag'); until('go.flag')
        def f(): pass
        %mcp serve slow f --port 0
    """)
    guest = guest_of(served)
    running = served.host.begin("slow")
    served.until("begun.flag")
    with guest, ThreadPoolExecutor() as pool:
        hosts = guest, served.host
        calls = [pool.submit(call_with_progress, host, "f") for host in hosts]
        wait_for(lambda: any("of slow" in report["message"] for report in reports(served.host)))
        wait_for(lambda: any("another call" in report["message"] for report in reports(guest)))
        served.mark("go.flag")
        assert not any(call.result().get("isError") for call in calls)
    served.host.finish(running)
    assert "slow" not in str(reports(guest))


SENDING, RUN_STARTED, RUN_ENDED = ("sending", None), ("run_started",), ("run_ended",)


@pytest.mark.parametrize(
    ("events", "seconds"),
    [
        ([("ended", "a")], 0.05),
        ([SENDING, ("ended", "a")], 1),
        ([SENDING, ("sending", "b"), ("ended", "a")], 1),
        ([SENDING, ("sending", "b"), ("ended", "a"), ("ended", "b")], 0),
        ([("ended", "a"), SENDING, ("sending", "a")], 0),
        ([("ended", "a"), ("ended", "b"), SENDING, ("sending", "a")], 0.05),
        ([SENDING, ("sending", "a"), ("ended", "a"), ("ended", "b")], 0.05),
        ([SENDING, ("sending", "b"), ("failed", "a")], 0.05),
        ([SENDING, ("sending", "a"), ("failed", "a")], 0),
        ([SENDING, ("sending", "a"), ("ended elsewhere", "x"), ("ended", "a")], 0.05),
        ([RUN_STARTED], 0),
        ([RUN_STARTED, ("ended", "a")], 5),
        ([RUN_STARTED, ("ended", "a"), RUN_ENDED], 0.05),
    ],
)
def test_calls_wait_only_while_a_cell_may_be_on_its_way(events, seconds, monkeypatch):
    monkeypatch.setattr(time, "monotonic", lambda: 0)
    expected = ExpectedCells()
    for event, *arguments in events:
        if event == "sending":
            expected.tab_is_sending("tab", *arguments)
        elif arguments:
            session = "other" if "elsewhere" in event else "tab"
            expected.cell_ended(session, *arguments, succeeded=event != "failed")
        else:
            getattr(expected, event)()
    assert expected.seconds_left() == seconds
