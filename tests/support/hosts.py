"""Small synchronous hosts that speak raw JSON-RPC, for tests that look at the wire."""

import itertools
import json
import queue
import subprocess
import sys
import threading

from support import web
from support.homes import environment

HANDSHAKE, MODERN = "2025-11-25", "2026-07-28"
ERAS = [HANDSHAKE, MODERN]
TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}}


class RpcError(Exception):
    def __init__(self, error):
        super().__init__(error)
        self.code, self.message, self.data = error["code"], error["message"], error.get("data")


def text_of(result):
    """The first text block of a tool's result, after any notice of truncation."""
    return next(b for b in result["content"] if "jupyter-mcp/notice" not in b.get("_meta", ()))[
        "text"
    ]


def error_of(result):
    """The `{"code", "message", "details"}` of a failed call."""
    assert result.get("isError"), result
    return json.loads(text_of(result))


class Host:
    """`answer(method, params) -> result` answers the server's questions, in either era.

    Attributes:
        hello: The result of `initialize`, in the handshake era.
        heard: The notifications and requests that have come so far.
    """

    def __init__(self, version=HANDSHAKE, answer=None, capabilities=None, initialize=True):
        self.version = version
        self.answer = answer
        abilities = {"elicitation": {}, "sampling": {}, "roots": {}} if answer else {}
        self.capabilities = abilities | (capabilities or {})
        self.heard = []
        self._ids = itertools.count(1)
        self._info = {"name": "test-host", "version": "1"}
        if initialize and version != MODERN:
            hello = {"capabilities": self.capabilities, "clientInfo": self._info}
            self.hello = self.request("initialize", hello | {"protocolVersion": version})
            self.notify("notifications/initialized")

    def message(self, method, params=None):
        """A request with a new id, and the envelope of the 2026-07-28 era if need be."""
        params = dict(params or {})
        if self.version == MODERN:
            params["_meta"] = {
                "io.modelcontextprotocol/protocolVersion": MODERN,
                "io.modelcontextprotocol/clientInfo": self._info,
                "io.modelcontextprotocol/clientCapabilities": self.capabilities,
            } | params.get("_meta", {})
        return {"jsonrpc": "2.0", "id": next(self._ids), "method": method, "params": params}

    def notify(self, method, params=None):
        self.send({"jsonrpc": "2.0", "method": method, "params": params or {}})

    def request(self, method, params=None):
        """The result of a request; raises `RpcError`."""
        result = _result(self.exchange(self.message(method, params)))
        while self.answer and result.get("resultType") == "input_required":
            asked = result["inputRequests"].items()
            retry = {
                "inputResponses": {k: self.answer(q["method"], q.get("params")) for k, q in asked},
                "requestState": result["requestState"],
            }
            result = _result(self.exchange(self.message(method, params | retry)))
        return result

    def call(self, name, /, **arguments):
        """The result of a tool call, also of a failed one."""
        return self.request("tools/call", {"name": name, "arguments": arguments})

    def tools(self):
        """The tools' definitions, by name."""
        return {tool["name"]: tool for tool in self.request("tools/list")["tools"]}

    def notifications(self, method):
        """The params of those heard so far."""
        return [message.get("params") for message in self.heard if message["method"] == method]

    def _hear(self, message):
        self.heard.append(message)
        if "id" in message and self.answer:
            result = self.answer(message["method"], message.get("params"))
            self.send({"jsonrpc": "2.0", "id": message["id"], "result": result})

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()


def _result(reply):
    if "error" in reply:
        raise RpcError(reply["error"])
    return reply["result"]


class StdioHost(Host):
    """Runs `jupyter mcp stdio ARGUMENTS` for the kernels of `home`, or else `command`.

    Attributes:
        strays: A queue of batches, and of replies to what was sent with `send` or `write`.
    """

    def __init__(self, home, *arguments, env=None, command=None, **options):
        self.process = subprocess.Popen(
            command or [sys.executable, "-m", "jupyter_mcp", "stdio", *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=environment(home, **env or {}),
            cwd=home,
        )
        self.strays = queue.Queue()
        self._replies = {}
        self._writing = threading.Lock()
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()
        super().__init__(**options)

    def _read(self):
        for line in self.process.stdout:
            message = json.loads(line)
            if isinstance(message, list):
                self.strays.put(message)
            elif "method" not in message:
                self._replies.get(message["id"], self.strays).put(message)
            elif "id" in message:  # an answerer may block
                threading.Thread(target=self._hear, args=[message], daemon=True).start()
            else:
                self._hear(message)
        for replies in list(self._replies.values()):
            replies.put({"error": {"code": 0, "message": "the server has exited"}})

    def write(self, data):
        with self._writing:
            self.process.stdin.write(data)
            self.process.stdin.flush()

    def send(self, message):
        self.write(json.dumps(message).encode() + b"\n")

    def _post(self, message):
        self._replies[message["id"]] = queue.SimpleQueue()
        self.send(message)
        return message["id"]

    def _reply(self, number):
        reply = self._replies[number].get(timeout=120)
        del self._replies[number]
        return reply

    def exchange(self, message):
        return self._reply(self._post(message))

    def begin(self, name, /, **arguments):
        """Start a tool call, and give its id for `finish` or `cancel`."""
        return self._post(self.message("tools/call", {"name": name, "arguments": arguments}))

    def finish(self, number):
        return _result(self._reply(number))

    def cancel(self, number):
        self.notify("notifications/cancelled", {"requestId": number})

    def close(self):
        for number in list(self._replies):
            if self.process.poll() is None:
                self.cancel(number)
        self.process.stdin.close()
        self.process.wait(120)
        self._reader.join()
        self.process.stdout.close()


class HttpHost(Host):
    """A host at an MCP URL. `http` is its client, which sends the token and the session's id."""

    def __init__(self, url, token=None, headers=None, verify=False, **options):
        self.url = url
        login = {"Authorization": f"Bearer {token}"} if token else {}
        accept = {"Accept": "application/json, text/event-stream"}
        self.http = web.client(headers=accept | login | (headers or {}), verify=verify)
        super().__init__(**options)

    def headers_for(self, message):
        """The headers that the 2026-07-28 era wants with a request."""
        if self.version != MODERN:
            return {}
        params = message.get("params", {})
        name = params.get("name") or params.get("uri") or params.get("taskId")
        headers = {"MCP-Protocol-Version": MODERN, "Mcp-Method": message["method"]}
        return headers | ({"Mcp-Name": name} if name else {})

    def send(self, message):
        self.http.post(self.url, json=message, headers=self.headers_for(message)).raise_for_status()

    def exchange(self, message):
        headers = self.headers_for(message)
        with self.http.stream("POST", self.url, json=message, headers=headers) as response:
            if session := response.headers.get("Mcp-Session-Id"):
                self.http.headers["Mcp-Session-Id"] = session
            if response.status_code in (401, 403):
                response.raise_for_status()
            if "text/event-stream" not in response.headers["Content-Type"]:
                return json.loads(response.read())
            reply = None
            for event in events(response):
                if "method" in event:
                    self._hear(event)
                else:
                    reply = event
            return reply

    def close(self):
        self.http.close()


def events(response):
    """The messages of a stream of server-sent events."""
    for line in response.iter_lines():
        if line.startswith("data:") and line.strip() != "data:":
            yield json.loads(line.removeprefix("data:"))
