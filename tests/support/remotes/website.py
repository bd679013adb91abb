"""The hand-written server over HTTP, in this process, with sessions, logins and outages."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from support.remotes.by_hand import Server


class Website(ThreadingHTTPServer):
    """Tests steer it by its attributes.

    Attributes:
        tokens: The bearer tokens that it takes, or None for no login.
        outage: A status to answer everything with, or "drop" to close the connection on a call.
        lost_status: What an unknown session gets.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.url = f"{self.origin}/mcp"
        self.mcp = Server()
        self.sessions, self.grants = set(), []
        self.tokens = self.outage = None
        self.lost_status = 404
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def reply(self, status, data=None, headers=()):
        body = b"" if data is None else json.dumps(data).encode()
        self.send_response(status)
        standard = {"Content-Type": "application/json", "Content-Length": len(body)}
        for name, value in (standard | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def do_DELETE(self):
        self.server.sessions.discard(self.headers["Mcp-Session-Id"])
        self.reply(204)

    def do_GET(self):
        site, url = self.server, urlsplit(self.path)
        if url.path == "/.well-known/oauth-protected-resource/mcp":
            self.reply(200, {"resource": site.url, "authorization_servers": [site.origin]})
        elif url.path == "/.well-known/oauth-authorization-server":
            paths = ("authorization", "token", "registration")
            endpoints = {f"{path}_endpoint": f"{site.origin}/{path}" for path in paths}
            pkce = {"code_challenge_methods_supported": ["S256"]}
            self.reply(200, {"issuer": site.origin} | endpoints | pkce)
        elif url.path == "/authorization":
            query = dict(parse_qsl(url.query))
            answer = urlencode({"code": "the-one-time-code", "state": query["state"]})
            self.reply(302, None, {"Location": f"{query['redirect_uri']}?{answer}"})
        else:
            self.reply(405 if url.path == "/mcp" else 404)

    def do_POST(self):
        site, path = self.server, urlsplit(self.path).path
        body = self.rfile.read(int(self.headers["Content-Length"]))
        token = self.headers.get("Authorization", "").removeprefix("Bearer ")
        if isinstance(site.outage, int):
            self.reply(site.outage)
        elif path == "/registration":
            self.reply(201, json.loads(body) | {"client_id": "a-client"})
        elif path == "/token":
            site.grants.append(dict(parse_qsl(body.decode()))["grant_type"])
            site.tokens.add(issued := uuid.uuid4().hex)
            self.reply(200, {"access_token": issued, "token_type": "Bearer", "refresh_token": "r1"})
        elif path != "/mcp":
            self.reply(404)
        elif site.tokens is not None and token not in site.tokens:
            self.reply(401, None, {"WWW-Authenticate": "Bearer"})
        else:
            self.converse(json.loads(body))

    def converse(self, message):
        site, session = self.server, self.headers["Mcp-Session-Id"]
        if message.get("method") == "initialize":
            site.sessions.add(session := uuid.uuid4().hex)
        if session not in site.sessions:
            error = {"code": -32000, "message": "No valid session ID provided"}
            status = site.lost_status if session else 400
            return self.reply(status, {"jsonrpc": "2.0", "id": None, "error": error})
        answer = site.mcp.answer(message)
        if site.outage == "drop" and message.get("method") == "tools/call":
            return None
        return self.reply(200 if answer else 202, answer, {"Mcp-Session-Id": session})
