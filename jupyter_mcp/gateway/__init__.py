"""The one MCP server behind every way in. It runs no user code.

A call passes through, in order: `duplex` or `http` (framing and sessions), `protocol` (its method),
`routing` (which notebook, and may this caller), and `calls` (the link, and the deadline).
Only the first three import the SDK, which is slow to load. All of it runs on one event loop.
"""
