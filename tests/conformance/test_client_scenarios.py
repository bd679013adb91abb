"""The official suite's client scenarios, run through `connect`.

The suite starts a command for each scenario, all at once. Ours only hands the scenario to this
process, which saves importing the SDK forty times.
"""

import json
import re
import socketserver
import subprocess
import sys
import threading
import traceback
from pathlib import Path

import pytest
from mcp.client.oauth import RegisteredClient, ServerSettings

from jupyter_mcp import connect
from jupyter_mcp.client.errors import CallFailed, LoginRefused
from jupyter_mcp.client.oauth import OAuth
from support import web
from support.node import on_loopback
from support.programs import require

COMMAND = Path(__file__).with_name("client_command.py")


# In these the server misbehaves, and the right outcome is a refused login.
REFUSED = (
    r"auth/(scope-retry-limit|.*-mismatch|iss-(supported-missing|wrong|unexpected|normalized))"
)


def browse(link):
    """A person who signs in on another machine, and pastes the address at which they end."""
    return web.get(link).headers["location"]


def sign_in_settings(scenario, context):
    settings = None
    if "client_secret" in context:
        client = {key: context[key] for key in ("issuer", "client_id", "client_secret")}
        settings = ServerSettings(client=RegisteredClient(**client))
    document = None
    if scenario == "auth/basic-cimd":
        document = "https://conformance-test.local/client-metadata.json"
        settings = ServerSettings(allow_fixed_redirect_uri=True)
    return OAuth(settings=settings, client_metadata_url=document, sign_in=browse)


def sample(schema):
    values = {"string": "text", "number": 2, "integer": 3, "boolean": True, "object": {}}
    fields = schema.get("properties", {})
    return {name: values.get(fields[name].get("type"), {}) for name in schema.get("required", [])}


def confirm(question):
    fields = question.requested_schema["properties"]
    return {name: True for name, field in fields.items() if field == {"type": "boolean"}}


def play(url, scenario, context):
    server = connect(
        re.sub(r"\W", "-", scenario),
        url,
        oauth=scenario.startswith("auth/") and sign_in_settings(scenario, context),
        elicitation=confirm,
        sampling=lambda request: "a reply",
        roots=[],
    )
    try:
        tools = {tool.definition.name: tool.definition.input_schema for tool in server.tools}
        calls = [{"name": name, "arguments": sample(schema)} for name, schema in tools.items()]
        if scenario == "json-schema-2020-12-preservation":
            calls = [calls[1] | {"arguments": {"schema": tools["json_schema_2020_12_tool"]}}]
        if scenario == "json-schema-ref-no-deref":
            # This server takes no calls, but checking the arguments is what meets the `$ref`.
            with pytest.raises(CallFailed, match="Method not found"):
                server.call("lookup_user", id="1", profile={})
            calls = []
        for call in context.get("toolCalls", calls):
            server.call(call["name"], call["arguments"])
        if scenario == "http-standard-headers":
            server.read(server.resources()[0].uri)
            server.prompt(server.prompts()[0].name)
    finally:
        server.disconnect()


class Player(socketserver.StreamRequestHandler):
    def handle(self):
        order = json.loads(self.rfile.readline())
        try:
            play(**order)
        except Exception as error:  # noqa: BLE001 - reported by the test
            if not (isinstance(error, LoginRefused) and re.match(REFUSED, order["scenario"])):
                self.server.failures.append(traceback.format_exc())
            self.wfile.write(traceback.format_exc().encode())


@pytest.mark.parametrize("version", ["2025-11-25", "2026-07-28"])
def test_every_client_scenario_passes(version, home):
    suite = require("conformance")
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Player, False) as players:
        players.request_queue_size, players.failures = 100, []
        players.server_bind()
        players.server_activate()
        threading.Thread(target=players.serve_forever, daemon=True).start()
        command = f"{sys.executable} -IS {COMMAND} {players.server_address[1]}"
        options = ["--suite", "all", "--spec-version", version, "--timeout", "120000"]
        run = subprocess.run(
            [suite, "client", "--command", command, *options],
            env=on_loopback(),
            capture_output=True,
            text=True,
        )
        players.shutdown()
    print(run.stdout[-3000:])
    assert not players.failures, "\n".join(players.failures)
    assert run.returncode == 0, run.stderr
    assert re.search(r"Total: \d{3} passed, 0 failed, 0 warnings", run.stdout)
