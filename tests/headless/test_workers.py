"""Several kernels behind one port."""

import json
from concurrent.futures import ThreadPoolExecutor

import httpx
import psutil
import pytest

from support import web
from support.command import jupyter_mcp
from support.hosts import ERAS, MODERN, TASKS, error_of, text_of
from support.served import PRELUDE
from support.services import TOKEN, Service, is_gone, write_cells
from support.systems import needs_sigterm
from support.waiting import wait_for

TOOLS = """
import os
assert not os.path.exists("broken.flag")

@tool
def pid():
    return os.getpid()

@tool
def hold(name: str):
    pathlib.Path(f"{name}.pid").write_text(str(os.getpid()))
    mark(f"{name}-began.flag")
    until(f"{name}-go.flag")
    return name

@tool
async def meet(name: str, count: int):
    mark(f"meet-{name}.flag")
    while len(list(pathlib.Path().glob("meet-*.flag"))) < count:
        await asyncio.sleep(0.01)

@tool
def confirm(ctx: Context):
    return [ctx.ask("Sure?"), os.getpid()]

@tool
def long_text():
    return f"{os.getpid()} " * 1000

@tool(task="optional")
def job():
    return "done"

@tool(rate_limit="2/hour")
def scarce(): pass

import pandas
sales = pandas.DataFrame({"n": [1, 2]})
%mcp share sales
"""


class Pool(Service):
    def __init__(self, home, *words):
        self.home = home
        home.mkdir(exist_ok=True)
        super().__init__(home, write_cells(home / "pool.ipynb", PRELUDE, TOOLS), *words)
        self.threads = ThreadPoolExecutor(8)

    def begin(self, tool, /, **arguments):
        def call():
            with self.host(version=MODERN) as host:
                return host.call(tool, **arguments)

        return self.threads.submit(call)

    def hold(self, name):
        """Start a call that keeps its worker, and give it and that worker's process id."""
        call = self.begin("hold", name=name)
        wait_for((self.home / f"{name}-began.flag").exists)
        return call, int((self.home / f"{name}.pid").read_text())

    def refuses(self):
        try:
            self.web.get("health")
        except httpx.TransportError as error:
            return isinstance(error, httpx.ConnectError)

    def release(self, name):
        (self.home / f"{name}-go.flag").touch()


@pytest.fixture(scope="module")
def _pool(tmp_path_factory):
    words = "--workers", "2", "--max-result", "1000", "--max-queue", "3"
    with Pool(tmp_path_factory.mktemp("home"), *words).ready() as pool:
        yield pool


@pytest.fixture
def pool(_pool):
    wait_for(lambda: _pool.metric("workers_ready") == 2)
    return _pool


def test_a_call_goes_to_whichever_worker_is_free_first(pool):
    (first, one), (second, other) = pool.hold("a"), pool.hold("b")
    assert one != other
    waiting = [pool.begin("pid") for _ in range(3)]
    wait_for(lambda: pool.metric("calls_waiting") == 3)
    assert error_of(pool.begin("pid").result())["code"] == "BUSY"
    pool.release("b")
    assert {text_of(call.result()) for call in waiting} == {str(other)}
    pool.release("a")
    assert [text_of(first.result()), text_of(second.result())] == ["a", "b"]


def test_async_calls_do_not_wait_for_each_other(pool):
    calls = [pool.begin("meet", name=str(number), count=4) for number in range(4)]
    assert not any(call.result().get("isError") for call in calls)


@pytest.mark.parametrize("era", ERAS)
def test_an_answer_and_a_page_reach_the_worker_that_holds_them(pool, era):
    held, busy = pool.hold(era)

    def answer(method, params):
        pool.release(era)  # so that the other worker is free too
        held.result()
        (field,) = params["requestedSchema"]["properties"] or [None]
        return {"action": "accept", "content": {field: True} if field else {}}

    with pool.host(version=era, answer=answer) as host:
        cut = json.dumps(host.call("long_text"))
        agreed, asker = json.loads(text_of(host.call("confirm")))
        assert (agreed, asker != busy) == (True, True)
        (result_id,) = {word for word in cut.split('\\"') if "-" in word and " " not in word}
        page = text_of(host.call("get_notebook_result", id=result_id, offset=2000))
        assert f"{asker} {asker}" in page


def test_a_task_is_found_again(pool):
    with pool.host(version=MODERN, capabilities=TASKS) as host:
        task = {"taskId": host.call("job")["taskId"]}
        assert text_of(wait_for(lambda: host.request("tasks/get", task).get("result"))) == "done"


def test_a_plan_is_found_again_while_its_worker_is_busy(pool):
    report = text_of(pool.begin("workspace_preview", sql="DELETE FROM sales").result())
    held, _ = pool.hold("plan")  # an idle pool gives both calls to its oldest worker
    again = pool.begin("workspace_plan", plan_id=json.loads(report)["plan_id"])
    wait_for(lambda: again.done() or pool.metric("requests_in_flight") == 2)
    pool.release("plan")
    held.result()
    assert text_of(again.result()) == report


def test_a_rate_limit_counts_over_all_workers(pool):
    held, _ = pool.hold("rate")
    with pool.host() as host:
        assert not any(host.call("scarce").get("isError") for _ in range(2))
        pool.release("rate")
        held.result()
        other, _ = pool.hold("rate2")
        assert error_of(host.call("scarce"))["code"] == "RATE_LIMITED"
        pool.release("rate2")
        other.result()
        assert error_of(host.call("scarce"))["code"] == "RATE_LIMITED"


def test_a_worker_that_dies_fails_only_its_own_call_and_is_replaced(pool):
    (lost, victim), (kept, _) = pool.hold("lost"), pool.hold("kept")
    waiting = pool.begin("pid")
    wait_for(lambda: pool.metric("calls_waiting") == 1)
    psutil.Process(victim).kill()
    assert error_of(lost.result())["code"] == "KERNEL_DIED"
    assert int(text_of(waiting.result())) != victim
    assert pool.metric("worker_restarts_total") == 1
    pool.release("kept")
    assert text_of(kept.result()) == "kept"


def test_probes_are_public_and_metrics_need_the_owner_or_the_scope(pool):
    def status(token):
        return pool.web.get("metrics", headers={"X-Api-Key": token}).status_code

    def guest(*words):
        create = "token", "create", *words, "--notebook", "pool.ipynb"
        return jupyter_mcp(pool.home, *create).stdout.strip()

    assert [pool.web.get(path).status_code for path in ("health", "ready")] == [200, 200]
    assert pool.web.get("metrics").status_code == 401
    assert [status(guest("ben")), status(guest("prom", "--scope", "metrics"))] == [403, 200]
    assert web.post(pool.url, json={}).status_code == 401


def test_metrics_count_calls_and_keep_no_name_that_a_caller_made_up(pool):
    before = pool.metric('calls_total{outcome="OK",tool="pid"}') or 0
    with pool.host() as host:
        host.call("pid")
        host.exchange(host.message("tools/call", {"name": "made_up"}))
    assert pool.metric('calls_total{outcome="OK",tool="pid"}') == before + 1
    assert pool.metric('call_seconds_count{tool="pid"}') > before
    assert "made_up" not in pool.web.get("metrics", headers={"X-Api-Key": TOKEN}).text


@needs_sigterm
def test_a_kernel_is_started_again_with_growing_pauses_until_it_serves(home):
    with Pool(home).ready() as service, service.host() as host:
        first = int(text_of(host.call("pid")))
        (home / "broken.flag").touch()
        psutil.Process(first).kill()
        service.logged(r"(?s)ended.*in 0.25 s.*Cell 2 of pool.ipynb failed.*in 0.5 s")
        assert [service.web.get(path).status_code for path in ("health", "ready")] == [200, 503]
        (home / "broken.flag").unlink()
        held, second = service.hold("a")
        assert second != first
        service.process.terminate()
        wait_for(service.refuses)
        service.process.terminate()  # the second signal does not wait
        assert error_of(held.result())["code"] == "NOT_SERVING"
        assert service.process.wait(60) == 0


@needs_sigterm
def test_sigterm_closes_the_port_and_finishes_the_calls_that_were_taken(home):
    with Pool(home, "--workers", "2").ready() as service:
        processes = psutil.Process(service.process.pid).children()
        calls = [service.hold("a")[0], service.hold("b")[0], service.begin("pid")]
        wait_for(lambda: service.metric("calls_waiting") == 1)
        service.process.terminate()
        wait_for(service.refuses)
        service.release("a")
        service.release("b")
        assert not any(call.result().get("isError") for call in calls)
        assert service.process.wait(60) == 0
    assert len(processes) == 2
    assert all(map(is_gone, processes))
