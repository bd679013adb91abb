"""`jupyter mcp run`, its workers, and Dask. At scale 10, the tools compute ten times as long."""

import operator
import os
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

from benchmarks import rivals
from benchmarks.harness import Clock, Row, Work, in_turns, medians, resident_megabytes, stopwatch
from benchmarks.wires import Http, Stdio
from support.hosts import MODERN, text_of
from support.kernels import Kernel
from support.services import RUN, TOKEN, Service, write_cells

_TOOLS = """
import os, time
from jupyter_mcp import serve, tool

def add(a: int, b: int) -> int:
    return a + b

def compute(ms: int) -> str:
    end = time.thread_time() + ms / 1000
    while time.thread_time() < end:
        sum(range(1000))
    return "computed"

def note(mark: str) -> str:
    with open(f"ran-{os.getpid()}.txt", "a") as file:
        print(mark, file=file)
    time.sleep(0.002)
    return mark

server = serve(add, compute, note)
"""
_DASK = """
from distributed import Client
client = Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)

@tool(executor=client.get_executor())
def compute_there(ms: int) -> str:
    return compute(ms)
"""
_CLIENTS, _SECONDS, _KILL_SECONDS = 200, 60, 10


def measure(home: Path, scale: int) -> Iterator[Row]:
    notebook = write_cells(home / "tools.ipynb", _TOOLS)
    with Service(home, notebook) as one, Service(home, notebook, "--workers", 2) as two:
        ms = 20 * scale
        loads = [(service.ready(), "compute") for service in (two, one)]
        ours, theirs = _paces(loads, ms)
        yield Row(f"run: each call of a {ms} ms tool, --workers 2", ours, "one", theirs, 1 / 1.8)
        if scale == 1:
            yield from _small_calls(home, notebook, one)
            yield _with_kills(home, two)
    with Service(home, write_cells(home / "dask.ipynb", _TOOLS, _DASK)).ready() as service:
        ms = 200 * scale
        ours, theirs = _paces([(service, "compute_there"), (service, "compute")], ms)
        name = f"Dask: each call of a {ms} ms tool, two workers"
        yield Row(name, ours, "the main thread", theirs, 1 / 1.7)


def _paces(loads: list[tuple[Service, str]], ms: int) -> list[float]:
    """For each service and tool, the milliseconds between answers to four eager clients."""
    each = max(1, 400 // ms)

    def pace(service: Service, tool: str) -> Clock:
        wires = [stack.enter_context(Http(service.url, TOKEN)) for _ in range(4)]
        list(threads.map(lambda wire: wire.caller(tool, "computed", ms=20), wires))
        params = {"name": tool, "arguments": {"ms": ms}}
        calls = [wire.prepare("tools/call", params, copies=each) for wire in wires]
        return stopwatch(lambda: list(threads.map(operator.call, calls)))

    with ExitStack() as stack, ThreadPoolExecutor(4) as threads:
        times = in_turns(*(pace(*load) for load in loads), rounds=3 if ms < 1000 else 1)
    return [took / (4 * each) for took in times]


def _small_calls(home: Path, notebook: Path, service: Service) -> Iterator[Row]:
    with ExitStack() as stack:
        kernel = stack.enter_context(closing(Kernel(home)))
        kernel.run(_TOOLS)
        wires = rivals.enter_all(stack, Stdio, [[*RUN, notebook], rivals.OURS])
        calls = [wire.caller("add", "5", a=2, b=3) for wire in wires]
        ours, theirs = medians(*calls, runs=3000, rounds=60)
        yield Row("run: a small call on stdio", ours, "a live notebook", theirs, 1.1)

        call = stack.enter_context(Http(service.url, TOKEN)).caller("add", "5", a=2, b=3)
        gateway = psutil.Process(service.process.pid)
        (worker,) = gateway.children()
        ours, theirs = _cpu_times(call, gateway, worker)
        yield Row("run --port: the gateway's CPU time for a call", ours, "its kernel's", theirs)
        ours, theirs = map(resident_megabytes, (gateway.pid, worker.pid))
        yield Row("run --port: the gateway's memory", ours, "its kernel's", theirs, unit="MB")


def _cpu_times(call: Work, *processes: psutil.Process) -> list[float]:
    runs, before = 5000, [sum(process.cpu_times()[:2]) for process in processes]
    for _ in range(runs):
        call()
    after = [sum(process.cpu_times()[:2]) for process in processes]
    return [(end - start) * 1000 / runs for start, end in zip(before, after, strict=True)]


def _with_kills(home: Path, service: Service) -> Row:
    """Each call carries a mark of its own, which the tool writes down and gives back."""
    over, killed = threading.Event(), []

    def keep_calling(client: int) -> dict[str, bool]:
        succeeded = {}
        with Http(service.url, TOKEN, MODERN) as wire:
            while not over.is_set():
                mark = f"{client}-{len(succeeded)}"
                params = {"name": "note", "arguments": {"mark": mark}}
                try:
                    text = text_of(wire.result("tools/call", params))
                except AssertionError as failure:  # the wire's check, which quotes the reply
                    text = str(failure)
                assert text == mark or "KERNEL_DIED" in text, text
                succeeded[mark] = text == mark
        return succeeded

    with ThreadPoolExecutor(_CLIENTS) as threads:
        clients = [threads.submit(keep_calling, client) for client in range(_CLIENTS)]
        try:
            for _ in range(_SECONDS // _KILL_SECONDS):
                time.sleep(_KILL_SECONDS / 2)
                workers = psutil.Process(service.process.pid).children()
                killed.append(min(workers, key=psutil.Process.create_time).pid)
                os.kill(killed[-1], signal.SIGKILL)
                time.sleep(_KILL_SECONDS / 2)
        finally:
            over.set()
    succeeded = {mark: ok for client in clients for mark, ok in client.result().items()}
    ran = {int(path.stem[4:]): path.read_text().split() for path in home.glob("ran-*.txt")}
    runs = Counter(mark for marks in ran.values() for mark in marks)
    last_words = {mark for pid in killed for mark in ran.get(pid, [])[-1:]}
    for mark, ok in succeeded.items():
        assert runs[mark] == 1 if ok else runs[mark] == (mark in last_words), mark
    assert runs.keys() <= succeeded.keys()
    name = f"run: failures among {len(succeeded):,} calls by {_CLIENTS} clients"
    failed = sum(not ok for ok in succeeded.values())
    return Row(name, failed, "workers killed", len(killed), 1, unit="")
