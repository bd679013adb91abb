"""The one MCP server behind every transport. The gateway routes requests, and runs no user code.

It runs in whichever process faces the host: `jupyter mcp stdio`, Jupyter Server, `jupyter mcp run`,
or a kernel (for `--port` and the in-memory transport). Each gateway lives on one event loop.

A `tools/call` on stdio passes through these files in order, and its result returns the same way:

1. `transports/stdio.py` reads the bytes.
2. `transports/duplex.py` makes a `Request` of each message. On HTTP, `http/endpoint.py` does.
3. `methods.py` validates the request, and picks the handler for its method.
4. `routing.py` finds the notebook that serves the tool to this caller.
5. `calls.py` sends the call over the link to the kernel, and waits for the answer.

On the way, `framing.py` parses JSON-RPC, `versions.py` applies the SDK's schemas, `view.py` says
what a caller may see, and `audit.py` records the outcome. `core.py` holds the shared state.

The SDK is slow to import, so `core.py` and `routing.py` must not import it, even indirectly.
`quick_import.py` shortens that import for `jupyter mcp stdio`.
"""
