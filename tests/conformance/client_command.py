"""Hands one scenario to the test at PORT. Usage: client_command.py PORT URL"""

import json
import os
import socket
import sys

scenario = {
    "url": sys.argv[2],
    "scenario": os.environ["MCP_CONFORMANCE_SCENARIO"],
    "context": json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")),
}
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as test:
    test.sendall(json.dumps(scenario).encode() + b"\n")
    sys.exit(test.makefile().read() or 0)
