"""An MCP server written against the specification, with no SDK to keep it well-behaved."""

import argparse
import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time

MODERN = "2026-07-28"
TEXT = {"type": "string"}
ECHO = {
    "q": TEXT | {"description": "What to say."},
    "n": {"type": "integer", "default": 1},
    "kind": {"enum": ["fast", "far", "slow"]},
    "flag": {"type": "boolean"},
    "tags": {"type": "array", "items": TEXT},
    "rows": {"type": "array"},
    "from": TEXT,
    "name": TEXT,
    "path": TEXT,
}
TOOLS = {
    **dict.fromkeys(["echo", "get-sum", "a.b", "class"], (ECHO, ["q"])),
    "reply": ({"result": {"type": "object"}}, ["result"]),
    "big": ({"size": {"type": "integer"}}, ["size"]),
    "square": ({"x": {"type": "integer"}, "wait": {"type": "number"}}, ["x"]),
    "meet": ({"x": {"type": "integer"}, "party": {"type": "integer"}}, ["x", "party"]),
    "steps": ({"count": {"type": "integer"}, "pause": {"type": "number"}}, []),
    "request": ({"method": TEXT, "params": {"type": "object"}}, ["method"]),
    "crash": ({"note": TEXT}, []),
    "grow": ({"quietly": {"type": "boolean"}}, []),
    "task": ({"ending": TEXT}, []),
    **dict.fromkeys(["hang", "state", "spawn"], ({}, [])),
}


class RefusalError(Exception):
    pass


class Server:
    def __init__(self, version="2025-11-25", send=None):
        self.version, self.send = version, send
        self.tools = dict(TOOLS)
        self.seen = []
        self.answers = queue.SimpleQueue()
        self.meeting = {}
        self.task = {}

    def answer(self, message):
        """The response to a message, or None."""
        method, params = message.get("method"), message.get("params", {})
        self.seen.append(params["name"] if method == "tools/call" else method)
        if method is None:
            self.answers.put(message)
        if method is None or "id" not in message:
            return None
        try:
            handler = getattr(self, "on_" + method.replace("/", "_"), self.unknown)
            extra = {"resultType": "complete", "ttlMs": 0, "cacheScope": "private"}
            outcome = {"result": (extra if self.version == MODERN else {}) | handler(params)}
        except RefusalError as error:
            outcome = {"error": dict(zip(("code", "message"), error.args, strict=True))}
        return {"jsonrpc": "2.0", "id": message["id"], **outcome}

    def unknown(self, params):
        raise RefusalError(-32601, "Method not found")

    def notify(self, method, **params):
        self.send({"jsonrpc": "2.0", "method": f"notifications/{method}", "params": params})

    def on_server_discover(self, params):
        if self.version != MODERN:
            return self.unknown(params)
        return {"supportedVersions": [MODERN], "capabilities": {"tools": {}}}

    def on_initialize(self, params):
        self.abilities = params["capabilities"]
        info = {"name": "by-hand", "version": "1"}
        return {"protocolVersion": self.version, "capabilities": {"tools": {}}, "serverInfo": info}

    def on_tools_list(self, params):
        start = int(params.get("cursor", 0))
        page = [
            {
                "name": name,
                "description": f"The tool {name}.",
                "inputSchema": {"type": "object", "properties": fields, "required": required},
            }
            for name, (fields, required) in list(self.tools.items())[start : start + 6]
        ]
        return {"tools": page} | ({"nextCursor": str(start + 6)} if page else {})

    def on_tools_call(self, params):
        arguments = params.get("arguments", {})
        if params["name"] == "reply":
            return {"content": []} | arguments["result"]
        if params["name"] == "task":
            self.task = {"taskId": "t", "status": "working", "pollIntervalMs": 1} | arguments
            return self.task | {"resultType": "task"}
        if params["name"] == "steps":
            arguments["token"] = params["_meta"]["progressToken"]
        value = getattr(self, "tool_" + params["name"], dict)(**arguments)
        text = value if isinstance(value, str) else json.dumps(value)
        return {"content": [{"type": "text", "text": text}]}

    def on_tasks_get(self, params):
        if self.task.get("ending") == "never":
            return self.task
        if self.task.get("ending") == "failure":
            return self.task | {"status": "failed", "error": {"code": -1, "message": "it broke"}}
        if "answers" not in self.task:
            form = {"type": "object", "properties": {"city": TEXT}}
            question = {"message": "Where?", "requestedSchema": form}
            requests = {"k": {"method": "elicitation/create", "params": question}}
            return self.task | {"status": "input_required", "inputRequests": requests}
        content = [{"type": "text", "text": json.dumps(self.task["answers"])}]
        return self.task | {"status": "completed", "result": {"content": content}}

    def on_tasks_update(self, params):
        self.task["answers"] = params["inputResponses"]
        return {}

    def tool_big(self, size):
        return "x" * size

    def tool_square(self, x, wait=0):
        if x < 0:
            raise RefusalError(-32000, f"{x} is negative")
        time.sleep(wait)
        return {"square": x * x}

    def tool_meet(self, x, party):
        """Returns only when `party` calls are in flight."""
        return {"place": self.meeting.setdefault(party, threading.Barrier(party)).wait(30)}

    def tool_steps(self, token, count=3, pause=0):
        self.notify("message", level="info", data="starting <b>work</b>")
        self.notify("message", level="debug", data="a detail")
        for step in range(count):
            self.notify("progress", progressToken=token, progress=step + 1, total=count)
            time.sleep(pause)
        return "done"

    def tool_request(self, method, params=None):
        self.send({"jsonrpc": "2.0", "id": "ours", "method": method, "params": params or {}})
        return self.answers.get()

    def tool_crash(self, note=None):
        if note:
            with open(note, "a") as file:  # noqa: PTH123
                file.write("ran\n")
        print(f"out of cheese {os.environ.get('SERVICE', '')}", file=sys.stderr, flush=True)
        os._exit(3)

    def tool_grow(self, quietly=False):
        self.tools["grown"] = ({}, [])
        self.tools["echo"] = (ECHO | {"added": TEXT}, ["q"])
        if not quietly:
            self.notify("tools/list_changed")
        return "grown"

    def tool_hang(self):
        self.notify("message", level="info", data="hanging")
        threading.Event().wait()

    def tool_state(self):
        about = {"pid": os.getpid(), "env": dict(os.environ), "cwd": os.getcwd()}  # noqa: PTH109
        return about | {"seen": self.seen, "abilities": getattr(self, "abilities", None)}

    def tool_spawn(self):
        sleeper = (
            "import signal, time; signal.signal(signal.SIGTERM, signal.SIG_IGN); time.sleep(99)"
        )
        return {"pid": subprocess.Popen([sys.executable, "-IS", "-c", sleeper]).pid}


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--version", default="2025-11-25")
    parser.add_argument("--probe", choices=["silence", "exit"])
    for flag in ("--junk", "--stubborn", "--mute"):
        parser.add_argument(flag, action="store_true")
    options = parser.parse_args()

    def send(message):
        junk = b"Listening \xff on {stdio\n[1, 2]\n\n" if options.junk else b""
        if message and not options.mute:
            sys.stdout.buffer.write(junk + json.dumps(message).encode() + b"\n")
            sys.stdout.buffer.flush()

    server = Server(options.version, send)
    if options.stubborn:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    for message in map(json.loads, sys.stdin.buffer):
        if options.probe and message.get("method") == "server/discover":
            if options.probe == "exit":
                sys.exit(1)
        elif message.get("method") == "tools/call":
            threading.Thread(target=lambda m=message: send(server.answer(m)), daemon=True).start()
        else:
            send(server.answer(message))
    time.sleep(99 if options.stubborn else 0)


if __name__ == "__main__":
    main()
