"""Hosts that count the answers to each request, and can cancel it.

`exchange(message, cancel)` gives the one answer, or None for a request that was cancelled in time.
`cancel` is a delay in seconds, or `ONCE_RUNNING`. A batch, which is never cancelled, gets a batch.
"""

import http.client
import json
import queue
import time
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit

from soak.books import Finding
from support.apps import APPS
from support.hosts import MODERN, Host, HttpHost, StdioHost

ONCE_RUNNING = "at its first report of progress"


class Closed(Exception):
    """The connection ended before the answer."""


def answer(method, params):
    """What the person at each host says to a question: yes, or else its own words."""
    if params["requestedSchema"]["properties"]["value"]["type"] == "boolean":
        return {"action": "accept", "content": {"value": True}}
    return {"action": "accept", "content": {"value": params["message"]}}


def _key(message):
    """What a request or a batch has in common with its answer."""
    return tuple(sorted(map(_key, message))) if isinstance(message, list) else message["id"]


def _progress_tokens(message):
    members = message if isinstance(message, list) else [message]
    return [member["params"].get("_meta", {}).get("progressToken") for member in members]


def _own_progress(message, report):
    """Progress tokens are nonces, and each function reports its nonce.

    Return whether the report is the function's, and not the kernel's word on a call that waits.
    """
    token, text = report["params"]["progressToken"], report["params"]["message"]
    if token not in _progress_tokens(message) or (text != token and "call-" in text):
        raise Finding("belonging", f"{message} got {report}")
    return text == token


class StdioLine(StdioHost):
    """Several threads may use it at once. With a `url`, it is a guest's relay to there."""

    def __init__(self, home, version, patience, findings, *words, url=None, token=None):
        self.way, self.is_guest = "relay" if url else "stdio", bool(url)
        self.patience, self._findings, self._url = patience, findings, url
        self._inboxes, self._tokens = {}, {}
        self._ended = False
        words, env = (["--url", url], {"JUPYTER_MCP_TOKEN": token}) if url else (words, {})
        super().__init__(home, *words, env=env, version=version, answer=answer, capabilities=APPS)

    def _read(self):
        for line in self.process.stdout:
            if line.endswith(b"\n"):  # a kill may cut the last one
                self._route(json.loads(line))
        self._ended = True
        for inbox in list(self._inboxes.values()):
            inbox.put(None)

    def _route(self, message):
        if "method" not in message:
            inbox = self._inboxes.pop(_key(message), None)
        elif message["method"] == "notifications/progress":
            inbox = self._inboxes.get(self._tokens.get(message["params"]["progressToken"]))
        else:
            with suppress(Closed):
                self._hear(message)
            return
        if inbox:
            inbox.put(message)
        else:
            self._findings.append(Finding("answers", f"after its answer or cancel came {message}"))

    def send(self, message):
        try:
            super().send(message)
        except (OSError, ValueError):
            raise Closed from None

    def exchange(self, message, cancel=None):
        inbox = self._inboxes[_key(message)] = queue.SimpleQueue()
        self._tokens.update(dict.fromkeys(_progress_tokens(message), _key(message)))
        self.send(message)
        if self._ended:
            raise Closed
        if isinstance(cancel, float):
            time.sleep(cancel)
            self._cancel(message, inbox)
        while "method" in (heard := self._next(message, inbox)):
            if _own_progress(message, heard) and cancel is ONCE_RUNNING:
                self._cancel(message, inbox)
        return heard or None

    def _next(self, message, inbox):
        try:
            heard = inbox.get(timeout=self.patience)
        except queue.Empty:
            raise Finding("answers", f"nothing came for {message}") from None
        if heard is None or (self._url and self._url in str(heard)):  # a relay names what it lost
            raise Closed
        return heard

    def _cancel(self, message, inbox):
        self.cancel(message["id"])
        # An answer may cross the cancel, but none may come after that of a later request.
        self.exchange(self.message("resources/list"))
        self._inboxes.pop(message["id"], None)
        inbox.put({})

    def rest(self):
        self.heard.clear()

    def nudge(self):
        """A relay closes its idle connections only when it next sends something."""
        self.exchange(self.message("resources/list"))

    def close(self):
        self.process.kill()
        self.process.wait()
        self._reader.join()
        self.process.stdout.close()
        with suppress(OSError):
            self.process.stdin.close()


class HttpLine(Host):
    """For one thread. It uses `http.client`, since httpx would take more time than the server."""

    headers_for = HttpHost.headers_for
    is_guest = False

    def __init__(self, way, url, token, patience, **options):
        self.way, self.patience = way, patience
        self._url = urlsplit(url)
        self._headers = {
            "Accept": "application/json, text/event-stream",
            "Authorization": f"Bearer {token}",
            "Content-Type": "application/json",
        }
        self._requests, self._asides = (
            http.client.HTTPConnection(self._url.netloc, timeout=patience) for _ in range(2)
        )
        super().__init__(answer=answer, **options)

    @contextmanager
    def _posted(self, connection, message):
        headers = self._headers | self.headers_for(message)
        try:
            connection.request("POST", self._url.path, json.dumps(message).encode(), headers)
            yield
        except TimeoutError:
            raise Finding("answers", f"nothing came for {message}") from None
        except (OSError, http.client.HTTPException):
            raise Closed from None

    def send(self, message):
        with self._posted(self._asides, message):
            self._asides.getresponse().read()

    def exchange(self, message, cancel=None):
        answers = []
        with self._posted(self._requests, message):
            if isinstance(cancel, float):
                time.sleep(cancel)
                if self._cancel(message):
                    return None
            with self._requests.getresponse() as response:
                if session := response.getheader("Mcp-Session-Id"):
                    self._headers["Mcp-Session-Id"] = session
                for heard in _messages(response):
                    if "method" not in heard:
                        answers.append(heard)
                    elif heard["method"] != "notifications/progress":
                        self._hear(heard)
                    else:
                        is_running = _own_progress(message, heard)
                        if is_running and cancel is ONCE_RUNNING and self._cancel(message):
                            return None
        if len(answers) > 1 or (not answers and cancel is None):
            raise Finding("answers", f"{message} got {answers}")
        if answers and _key(answers[0]) != _key(message):
            raise Finding("belonging", f"{message} got {answers[0]}")
        return answers[0] if answers else None

    def _cancel(self, message):
        """Cancel as this era does, and say whether that has closed the connection."""
        if self.version == MODERN:
            self._requests.close()
        else:
            self.notify("notifications/cancelled", {"requestId": message["id"]})
        return self.version == MODERN

    def rest(self):
        """Close the connections, which open again on their next use."""
        self.heard.clear()
        self._requests.close()
        self._asides.close()

    close = rest


def _messages(response):
    if "text/event-stream" not in response.getheader("Content-Type", ""):
        yield json.loads(response.read())
        return
    rest = b""
    while chunk := response.read1():  # unlike `readline`, it tells a cut stream from a whole one
        *lines, rest = (rest + chunk).split(b"\n")
        data = (line[5:].strip() for line in lines if line.startswith(b"data:"))
        yield from map(json.loads, filter(None, data))
