import json
import threading

from support.hosts import StdioHost, error_of, text_of
from support.waiting import wait_for


def waiting_calls(served, count):
    served.card(f"Waiting    {count} call")


def test_a_call_runs_on_the_main_thread_with_the_settings_of_the_last_cell(served):
    served.kernel.run("""
        import decimal, sqlite3
        db = sqlite3.connect(":memory:")
        def f(): return [db.execute("select 7").fetchone()[0], decimal.Decimal(1) / 3]
        %mcp add f
    """)
    served.kernel.run("decimal.setcontext(decimal.Context(prec=3))")
    assert served.json("f") == [7, "0.333"]


def test_a_call_waits_for_a_cell_also_while_that_awaits(served):
    served.kernel.run("state = 'before'\ndef f(): return state\n%mcp add f")
    cell = served.kernel.submit("""
        get_ipython().run_cell("state = 'half-way'")
        get_ipython().run_cell("")
        mark('begun.flag')
        await asyncio.to_thread(until, 'go.flag')
        state = 'after'
    """)
    served.until("begun.flag")
    call = served.host.begin("f")
    waiting_calls(served, 1)
    assert served.host.request("ping") == {}
    assert "f" in served.host.tools()
    served.mark("go.flag")
    assert text_of(served.host.finish(call)) == "after"
    served.kernel.finish(cell)


def test_a_host_sees_the_state_before_or_after_run_all(served):
    served.kernel.run("""
        step = 0
        def f(): return step
        async def g(): return step
        %mcp add f g
    """)
    cells = [served.kernel.submit("step = 1; mark('begun.flag'); until('go.flag')")]
    served.until("begun.flag")
    sources = ["step += 1", "", "await asyncio.sleep(0); step += 1", "%%capture\nstep += 1"]
    cells += [served.kernel.submit(source) for source in sources * 10]
    calls = [served.host.begin(name) for name in "fgfg"]
    waiting_calls(served, 4)
    served.mark("go.flag")
    assert {text_of(served.host.finish(call)) for call in calls} == {"31"}
    for cell in cells:
        served.kernel.finish(cell)


def test_a_cell_goes_before_the_calls_that_are_waiting(served):
    served.kernel.run("""
        order = []
        def f():
            mark('begun.flag'); until('go.flag')
            if 'cell' not in order: time.sleep(0.25)  # the cell may still be on its way
            order.append('call')
        %mcp add f
    """)
    calls = [served.host.begin("f") for _ in range(16)]
    served.until("begun.flag")
    cell = served.kernel.submit("order.append('cell')")
    waiting_calls(served, 15)
    served.mark("go.flag")
    for call in calls:
        served.host.finish(call)
    served.kernel.finish(cell)
    assert served.kernel.value("order[-1]") == "call"


def test_a_waiting_call_gets_the_function_as_it_is_when_its_turn_comes(served):
    served.kernel.run("def f(): return 'old'\ndef g(): pass\n%mcp add f g")
    cell = served.kernel.submit(
        "mark('begun.flag'); until('go.flag')\ndef f(): return 'new'\ndel g"
    )
    served.until("begun.flag")
    f, g = served.host.begin("f"), served.host.begin("g")
    waiting_calls(served, 2)
    served.mark("go.flag")
    assert text_of(served.host.finish(f)) == "new"
    assert error_of(served.host.finish(g))["code"] == "NOT_SERVING"
    served.kernel.finish(cell)


def test_calls_that_expire_overflow_or_are_cancelled_never_run(served):
    served.kernel.run("ran = []\ndef f(n: int): ran.append(n)\n%mcp serve f --max-queue 2")
    cell = served.kernel.submit("mark('begun.flag'); until('go.flag')")
    served.until("begun.flag")
    with StdioHost(served.home, "--wait", "0.2") as impatient:
        wait_for(lambda: "f" in impatient.tools())
        assert error_of(impatient.call("f", n=1))["code"] == "BUSY"
    cancelled, kept = served.host.begin("f", n=2), served.host.begin("f", n=3)
    waiting_calls(served, 2)
    assert "already has 2 calls" in error_of(served.host.call("f", n=4))["message"]
    served.host.cancel(cancelled)
    waiting_calls(served, 1)
    served.mark("go.flag")
    served.host.finish(kept)
    served.kernel.finish(cell)
    assert served.kernel.value("ran") == [3]


def test_thread_and_async_tools_run_concurrently(served):
    served.kernel.run("""
        threads, tasks = threading.Barrier(4), asyncio.Barrier(4)
        @tool(executor="thread")
        def threaded(): return threads.wait()
        @tool
        async def awaited(): return await tasks.wait()
    """)
    for name in ("threaded", "awaited"):
        calls = [served.host.begin(name) for _ in range(4)]
        assert {json.loads(text_of(served.host.finish(call))) for call in calls} == {0, 1, 2, 3}


def test_a_thread_tool_answers_during_a_cell_and_prints_nothing_into_it(served):
    served.kernel.run("""
        from concurrent.futures import ThreadPoolExecutor
        @tool(executor=ThreadPoolExecutor(1, "mine"))
        def f():
            print("from the tool")
            return threading.current_thread().name
    """)
    cell = served.kernel.submit("mark('begun.flag'); until('go.flag'); print('from the cell')")
    served.until("begun.flag")
    assert [block["text"] for block in served.host.call("f")["content"]] == [
        "mine_0",
        "from the tool",
    ]
    served.mark("go.flag")
    assert served.kernel.finish(cell).text == "from the cell\n"


def test_a_cell_can_call_its_own_notebook_while_other_calls_wait(served):
    served.kernel.run("""
        from jupyter_mcp import connect
        seen = []
        def plain(who: str): seen.append(who); return who
        async def awaited(who: str): await asyncio.sleep(0); return who
        def nested(who: str): return connect("self").call("awaited", who=who).text
        %mcp add plain awaited nested
    """)
    cell = served.kernel.submit("""
        mark('begun.flag'); until('go.flag')
        me, names = connect("self"), ("plain", "awaited", "nested")
        got = [me.call(name, who="sync").text for name in names]
        got += [(await me.acall(name, who="async")).text for name in names]
    """)
    served.until("begun.flag")
    call = served.host.begin("plain", who="host")
    waiting_calls(served, 1)
    served.mark("go.flag")
    assert served.kernel.finish(cell).error is None
    served.host.finish(call)
    assert served.kernel.value("got") == ["sync"] * 3 + ["async"] * 3
    assert served.kernel.value("seen") == ["sync", "async", "host"]


def test_cancels_racing_against_cells_never_hit_one(served):
    served.kernel.run("""
        @tool(timeout=0.002)
        def f(naps: int = 2):
            for _ in range(naps): time.sleep(0.001)
        from jupyter_mcp.kernel import expected_cells
        expected_cells._SETTLE, settle = 0, expected_cells._SETTLE
    """)
    over = threading.Event()

    def pester():
        while not over.is_set():
            served.host.cancel(served.host.begin("f"))
            served.host.call("f")
            served.host.call("f", naps=10**9)

    pesterer = threading.Thread(target=pester)
    pesterer.start()
    try:
        for _ in range(150):
            served.kernel.run("for _ in range(3): time.sleep(0.0005)")
    finally:
        over.set()
        pesterer.join()
        served.kernel.run("expected_cells._SETTLE = settle")
    assert "TIMEOUT" in served.kernel.value("[record.outcome for record in serve().log]")


def test_a_widget_whose_callback_raises_does_not_hold_calls(served):
    served.kernel.run("""
        import comm
        widget = comm.create_comm(target_name="widget")
        widget.on_msg(lambda message: mark('heard.flag') or 1 / 0)
        @tool
        def f(): return 1
    """)
    client, content = served.kernel.client, {"comm_id": served.kernel.value("widget.comm_id")}
    client.shell_channel.send(client.session.msg("comm_msg", content | {"data": {}}))
    served.until("heard.flag")
    assert served.json("f") == 1


def test_progress_and_log_lines_take_any_number_or_value(served):
    served.kernel.run("""
        from fractions import Fraction
        @tool
        def f(ctx: Context):
            ctx.log({"loss": float("nan")})
            for step in range(10_000):
                ctx.progress(Fraction(step + 1), 10_000)
    """)
    served.host.request("tools/call", {"name": "f", "_meta": {"progressToken": 1}})
    assert served.host.notifications("notifications/message")[0]["data"] == {"loss": "NaN"}
    steps = [report["progress"] for report in served.host.notifications("notifications/progress")]
    assert steps == sorted(set(steps))
    assert (steps[-1], len(steps) < 1000) == (10_000, True)
