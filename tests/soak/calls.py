"""The mix of calls, how a host sees each to its end, and what it must get."""

import json
import time
from dataclasses import dataclass

from jupyter_mcp.protocol.apps import EXTENSION, VIEW_KEY
from soak.books import Finding
from soak.lines import ONCE_RUNNING, answer
from support.hosts import error_of, text_of

HURRIED_WAIT = 0.03
BATCH = 3
NOT_TOOLS = {"resource": "resources/read", "prompt": "prompts/get"}
CUT = "jupyter-mcp/cut"
_DISMISSED = {"action": "cancel"}
_WORKERS = ("blocking", "awaiting", "threaded")
_MIX = {
    "sync": 30,
    "async": 14,
    "thread": 14,
    "frame": 6,
    "paged": 3,
    "viewed": 2,
    "resource": 3,
    "prompt": 3,
    "reserved": 2,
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

    kind: str
    function: str
    arguments: dict
    outcomes: tuple = ("ok",)
    cancel: object = None


def choose(random, hurried, is_guest):
    """A plan for one call."""
    [kind] = random.choices(list(_MIX), list(_MIX.values()))
    if hurried and kind == "cancelled":  # the deadline could come first, and leave it running
        kind = "slow"
    worker, moment = random.choice(_WORKERS), random.uniform(0, 0.006)
    endless, brief = {"seconds": None}, {"seconds": moment}
    plans = {
        "sync": (random.choice(["blocking", "edited"]), {"seconds": 0}),
        "async": ("awaiting", {"seconds": random.choice([0, 0.001])}),
        "thread": ("threaded", {"seconds": random.choice([0, 0.001])}),
        "frame": ("frame", {"rows": 20}),
        "paged": ("frame", {"rows": 250}),
        "viewed": ("frame", {"rows": 250}),
        "resource": ("document", {}),
        "prompt": ("briefing", {}),
        "reserved": ("reserved", {"seconds": 0}, ("FORBIDDEN" if is_guest else "ok",)),
        "question": ("asking", {}),
        "error": ("failing", {}, ("INTERNAL_ERROR" if is_guest else "TOOL_ERROR",)),
        "exit": ("exiting", {}, ("INTERNAL_ERROR",)),
        "invalid": (worker, {"seconds": "soon"}, ("INVALID_ARGUMENTS",)),
        "slow": (worker, {"seconds": 2 * HURRIED_WAIT}),
        "cancelled": (worker, endless, ("cancelled",), ONCE_RUNNING),
        "raced by a cancel": (worker, brief, ("ok", "cancelled"), random.uniform(0, 0.01)),
        "timed out": (f"limited_{worker}", endless, ("TIMEOUT",)),
        "raced by a time limit": (f"limited_{worker}", brief, ("ok", "TIMEOUT")),
    }
    return Plan(kind, *plans[kind])


def run(errands):
    """Send one errand's first request, or those of several as a batch, and give the outcomes."""
    first = errands[0]
    if len(errands) == 1:
        return [first.finish(first.line.exchange(first.opening, first.plan.cancel))]
    batch = first.line.exchange([errand.opening for errand in errands])
    replies = {reply["id"]: reply for reply in batch}
    return [errand.finish(replies[errand.opening["id"]]) for errand in errands]


class Follower:
    """Makes all the requests that one call takes. `nonce` names the call in findings."""

    def __init__(self, line, books, nonce, meta=None):
        self.line, self.nonce = line, nonce
        self._books, self._meta = books, {"_meta": meta or {}}
        self._give_up = time.monotonic() + line.patience

    def ask(self, method, params, cancel=None):
        """The last result, or None if a cancel came first. An answer to a question is raced too."""
        result = self._request(method, params, cancel)
        while cancel is not None and result and result.get("resultType") == "input_required":
            retry, asked = params | {"requestState": result["requestState"]}, result
            result = self._request(method, retry | _responses(asked), cancel)
            if result is None:  # if the answer was cancelled unread, the question is still open
                refusals = dict.fromkeys(asked["inputRequests"], _DISMISSED)
                self.line.exchange(self._message(method, retry | {"inputResponses": refusals}))
        return result and self._follow(params, result)

    def _message(self, method, params):
        self._books.count(requests=method)
        return self.line.message(method, params | self._meta)

    def _request(self, method, params, cancel=None):
        if time.monotonic() > self._give_up:
            raise Finding("answers", f"{self.nonce} never ended")
        reply = self.line.exchange(self._message(method, params), cancel)
        if reply and "error" in reply:
            raise Finding("outcomes", f"{self.nonce} was refused: {reply['error']}")
        return reply and reply["result"]

    def _follow(self, params, result, rejoin=False):
        """Go on from the first `result` of a tool call to its last."""
        while result.get("resultType") != "task":
            more = {}
            if result.get("resultType") == "input_required":
                more = {"requestState": result["requestState"], **_responses(result)}
            elif not result.get("isError") or error_of(result)["code"] != "STILL_RUNNING":
                return result
            elif rejoin:
                self._books.count(waits="by a retry")
                self._books.note_repeat(self.nonce)
                rejoin = False  # among cells, each repeat may start anew and so never end
            else:
                self._books.count(waits="by its id")
                params = {"name": "get_notebook_result", "arguments": error_of(result)["details"]}
            result = self._request("tools/call", params | more)
        self._books.count(waits="as a task")
        return self._poll(result["taskId"])

    def _poll(self, task_id):
        while "result" not in (task := self._request("tasks/get", {"taskId": task_id})):
            if task["status"] == "input_required":
                self._request("tasks/update", {"taskId": task_id, **_responses(task)})
            time.sleep(HURRIED_WAIT)
        return task["result"]


class Errand(Follower):
    """One planned call, with all the requests that it takes.

    Args:
        rejoin: Whether to wait for a long call by sending it again, rather than by its id.
    """

    def __init__(self, line, books, notebook, nonce, plan, *, progress=False, rejoin=False):
        wants_progress = progress or plan.cancel is ONCE_RUNNING
        super().__init__(line, books, nonce, {"progressToken": nonce} if wants_progress else {})
        self.plan, self._rejoin = plan, rejoin
        self._source = f"{notebook.name} {nonce}"
        self._edition = notebook.edition
        self._params = {
            "name": plan.function if line.is_guest else f"{notebook.name}_{plan.function}",
            "arguments": {"nonce": nonce, **plan.arguments},
        }
        if plan.kind == "resource":
            self._params = {"uri": f"soak://{notebook.name}/{nonce}"}
        self.opening = self._message(NOT_TOOLS.get(plan.kind, "tools/call"), self._params)

    def finish(self, reply):
        """From the reply to `opening` to the outcome: "ok", "cancelled", or an error's code."""
        if reply is None:
            return "cancelled"
        if self.plan.kind in NOT_TOOLS or "error" in reply:
            return self._read(reply)
        result = self._follow(self._params, reply["result"], self._rejoin)
        if result.get("isError"):
            error = error_of(result)
            if error["code"] == "TOOL_ERROR":
                self._expect(error["message"], f"ValueError: {self._source}")
            elif self._source in error["message"]:
                raise Finding("belonging", f"{self.nonce} was shown {error}")
            return error["code"]
        if self.plan.function == "frame":
            return self._page_through(result)
        texts = [block["text"] for block in result["content"]]
        if self.plan.function == "edited":
            texts[0], _, edition = texts[0].rpartition(" ")
            if int(edition) < self._edition:
                raise Finding("editions", f"{self.nonce} ran {edition}, not {self._edition}")
        printed = [] if self.plan.kind == "question" or self.line.is_guest else [self.nonce]
        self._expect(texts, [self._source, *printed])
        return "ok"

    def _expect(self, got, wanted):
        if got != wanted:
            raise Finding("belonging", f"{self.nonce} got {str(got)[:500]}")

    def _read(self, reply):
        match reply:
            case {"error": {"data": {"code": code}}}:
                return code
            case {"error": {"code": -32602}}:
                return "unknown"
            case {"result": {"contents": [block]} | {"messages": [{"content": block}]}}:
                self._expect(block["text"], self._source)
                return "ok"
        return str(reply)

    def _page_through(self, result):
        """Get all the rows as a model does, or sorted downwards as the view does."""
        wanted = [[self._source, row] for row in range(self.plan.arguments["rows"])]
        rows, cut = json.loads(text_of(result))["rows"], result.get("_meta", {}).get(CUT)
        if self.plan.kind == "viewed":
            parts = result["_meta"].get(VIEW_KEY, [])
            has_views = EXTENSION in self.line.capabilities.get("extensions", {})
            self._expect([part["id"] for part in parts], [cut["id"]] if has_views else [])
            rows, cut = [], {"id": f"{cut['id']}.view.1.down", "next_offset": 0}
            wanted.reverse()
        while cut and cut["next_offset"] is not None:
            arguments = {"id": cut["id"], "offset": cut["next_offset"]}
            params = {"name": "get_notebook_result", "arguments": arguments}
            result = self._follow(params, self._request("tools/call", params))
            if result.get("isError"):
                return f"{error_of(result)['code']} for a page"
            rows += json.loads(text_of(result))["rows"]
            cut = result.get("_meta", {}).get(CUT)
        self._expect(rows, wanted)
        return "ok"


def _responses(result):
    asked = result["inputRequests"].items()
    return {"inputResponses": {key: answer(q["method"], q["params"]) for key, q in asked}}
