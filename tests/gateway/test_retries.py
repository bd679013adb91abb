from support.hosts import MODERN, StdioHost, error_of, text_of
from support.served import PRELUDE
from support.waiting import wait_for


def test_a_retry_joins_a_call_that_went_on_running_after_a_question(kernel, home):
    kernel.run(PRELUDE)
    kernel.run("""
        runs = []
        @tool(executor="thread")
        def deploy(ctx: Context):
            runs.append(1)
            ctx.ask("Sure?")
            until("go.flag")
            return "done"
    """)
    agree = {"action": "accept", "content": {"value": True}}
    with StdioHost(home, "--wait", "1", version=MODERN, answer=lambda *_: agree) as host:
        wait_for(lambda: "deploy" in host.tools())
        wait_for(lambda: error_of(host.call("deploy"))["code"] == "STILL_RUNNING")
        (home / "go.flag").touch()
        wait_for(lambda: text_of(host.call("deploy")) == "done")
    assert kernel.value("runs") == [1]
