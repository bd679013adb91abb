"""The mix of calls, how a host sees each to its end, and what it must get."""

import json
import time
from dataclasses import dataclass, field

from soak.books import Finding
from soak.lines import ONCE_RUNNING, answer
from support.hosts import error_of, text_of

HURRIED_WAIT = 0.03
_CUT = "jupyter-mcp/cut"
_WORKERS = ("blocking", "awaiting", "threaded")
_MIX = {
    "sync": 30,
    "async": 14,
    "thread": 14,
    "frame": 6,
    "paged": 3,
    "resource": 3,
    "question": 3,
    "error": 4,
    "exit": 1,
    "invalid": 2,
    "slow": 1,
    "cancelled": 3,
    "raced by a cancel": 8,
    "timed out": 2,
    "raced by a time limit": 6,
}


@dataclass(frozen=True)
class Plan:
    """One call. `outcomes` are those that it may have when nothing is hurried or killed."""

    tool: str
    arguments: dict = field(default_factory=dict)
    outcomes: tuple = ("ok",)
    cancel: object = None


def choose(random, hurried):
    """A kind of call, and a plan for one."""
    [kind] = random.choices(list(_MIX), list(_MIX.values()))
    if hurried and kind == "cancelled":  # the deadline could come first, and leave it running
        kind = "slow"
    worker, moment = random.choice(_WORKERS), random.uniform(0, 0.006)
    endless, brief = {"seconds": None}, {"seconds": moment}
    plans = {
        "sync": Plan(random.choice(["blocking", "edited"]), {"seconds": 0}),
        "async": Plan("awaiting", {"seconds": random.choice([0, 0.001])}),
        "thread": Plan("threaded", {"seconds": random.choice([0, 0.001])}),
        "frame": Plan("frame", {"rows": 20}),
        "paged": Plan("frame", {"rows": 250}),
        "resource": Plan("document"),
        "question": Plan("asking"),
        "error": Plan("failing", {}, ("TOOL_ERROR",)),
        "exit": Plan("exiting", {}, ("INTERNAL_ERROR",)),
        "invalid": Plan(worker, {"seconds": "soon"}, ("INVALID_ARGUMENTS",)),
        "slow": Plan(worker, {"seconds": 2 * HURRIED_WAIT}),
        "cancelled": Plan(worker, endless, ("cancelled",), ONCE_RUNNING),
        "raced by a cancel": Plan(worker, brief, ("ok", "cancelled"), random.uniform(0, 0.01)),
        "timed out": Plan(f"limited_{worker}", endless, ("TIMEOUT",)),
        "raced by a time limit": Plan(f"limited_{worker}", brief, ("ok", "TIMEOUT")),
    }
    return kind, plans[kind]


class Errand:
    """One planned call, with all the requests that it takes.

    Args:
        rejoin: Whether to wait for a long call by sending it again, rather than by its id.
    """

    def __init__(self, line, books, notebook, nonce, plan, *, progress=False, rejoin=False):
        self._line, self._books, self._notebook, self._plan = line, books, notebook, plan
        self._nonce, self._rejoin = nonce, rejoin
        self._source = f"{notebook.name} {nonce}"
        self._edition = notebook.edition
        self._give_up = time.monotonic() + line.patience
        wants_progress = progress or plan.cancel is ONCE_RUNNING
        self._meta = {"_meta": {"progressToken": nonce} if wants_progress else {}}

    def run(self):
        """The outcome: "ok", "cancelled", or the code of an error."""
        plan, name = self._plan, self._notebook.name
        if plan.tool == "document":
            return self._read(f"soak://{name}/{self._nonce}")
        arguments = {"nonce": self._nonce, **plan.arguments}
        result = self._call(f"{name}_{plan.tool}", arguments, plan.cancel, self._rejoin)
        if result is None:
            return "cancelled"
        if result.get("isError"):
            error = error_of(result)
            if error["code"] == "TOOL_ERROR":
                self._expect(error["message"], f"ValueError: {self._source}")
            return error["code"]
        if plan.tool == "frame":
            return self._page_through(result)
        texts = [block["text"] for block in result["content"]]
        if plan.tool == "edited":
            texts[0], _, edition = texts[0].rpartition(" ")
            if int(edition) < self._edition:
                raise Finding("editions", f"{self._nonce} ran {edition}, not {self._edition}")
        printed = [] if plan.tool == "asking" else [self._nonce]
        self._expect(texts, [self._source, *printed])
        return "ok"

    def _expect(self, got, wanted):
        if got != wanted:
            raise Finding("belonging", f"{self._nonce} got {str(got)[:500]}")

    def _check_patience(self):
        if time.monotonic() > self._give_up:
            raise Finding("answers", f"{self._nonce} never ended")

    def _exchange(self, method, params, cancel=None):
        self._books.count(requests=method)
        return self._line.exchange(self._line.message(method, params | self._meta), cancel)

    def _result(self, method, params, cancel=None):
        reply = self._exchange(method, params, cancel)
        if reply and "error" in reply:
            raise Finding("outcomes", f"{self._nonce} was refused: {reply['error']}")
        return reply and reply["result"]

    def _read(self, uri):
        reply = self._exchange("resources/read", {"uri": uri})
        if "error" in reply:
            return (reply["error"].get("data") or {}).get("code") or str(reply["error"])
        self._expect(reply["result"]["contents"][0]["text"], self._source)
        return "ok"

    def _call(self, name, arguments, cancel=None, rejoin=False):
        params = {"name": name, "arguments": arguments}
        result = self._result("tools/call", params, cancel)
        while result:
            more = {}
            if result.get("resultType") == "task":
                self._books.count(waits="as a task")
                return self._poll(result["taskId"])
            if result.get("resultType") == "input_required":
                more = {"requestState": result["requestState"], **_responses(result)}
            elif not result.get("isError") or error_of(result)["code"] != "STILL_RUNNING":
                break
            elif rejoin:
                self._books.count(waits="by a retry")
            else:
                self._books.count(waits="by its id")
                params = {"name": "get_notebook_result", "arguments": error_of(result)["details"]}
            result = self._result("tools/call", params | more)
            self._check_patience()
        return result

    def _poll(self, task_id):
        while "result" not in (task := self._result("tasks/get", {"taskId": task_id})):
            if task["status"] == "input_required":
                self._result("tasks/update", {"taskId": task_id, **_responses(task)})
            self._check_patience()
            time.sleep(HURRIED_WAIT)
        return task["result"]

    def _page_through(self, result):
        rows = json.loads(text_of(result))["rows"]
        while (cut := result.get("_meta", {}).get(_CUT)) and cut["next_offset"]:
            arguments = {"id": cut["id"], "offset": cut["next_offset"]}
            result = self._call("get_notebook_result", arguments)
            if result.get("isError"):
                return f"{error_of(result)['code']} for a page"
            rows += json.loads(text_of(result))["rows"]
        self._expect(rows, [[self._source, row] for row in range(self._plan.arguments["rows"])])
        return "ok"


def _responses(result):
    asked = result["inputRequests"].items()
    return {"inputResponses": {key: answer(q["method"], q["params"]) for key, q in asked}}
