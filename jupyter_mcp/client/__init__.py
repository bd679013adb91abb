"""Calling MCP servers from a cell.

A call goes from `server.py`, on the caller's thread, through `waiting.py` to the one background
loop, where `connection.py` sends it with the SDK. It comes back as a `result.Result`.
"""
