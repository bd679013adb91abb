"""The MCP client: calls other servers from a cell. It runs in the kernel, or in a plain script.

A tool call passes these files in order:

1. `server.py` takes the call on the caller's thread.
2. `waiting.py` hands the call to the one background event loop, and waits.
3. `calls.py` checks the arguments against the tool's input schema.
4. `connection.py` sends the request with the SDK, and turns a failure into one of `errors.py`.
5. `result.py` offers the result as Python data and as notebook output.

The other files support that path:

- Reaching a server: `registry`, `transports`, `supervisor`, `oauth`, `secrets`.
- During a request: `tasks`, `callbacks` (elicitation, sampling and roots), `progress`, `person`.
- Arguments: `arguments` (typed text), `validation` (Python values), `schemas`, `plain_schemas`.
- A server as a Python library: `toolbox`, `listings`, `mapping`, `completion`.
- Tools for an agent framework: `agents`, `annotations`.
- Results: `repair`, `tables`, `display`.
"""
