"""The first cell of each notebook. Every function writes to the ledger before all else."""

import asyncio
import os
import sys
import time
from pathlib import Path

import pandas as pd

from jupyter_mcp import Context, prompt, resource, tool

NAME = Path(os.environ["JPY_SESSION_NAME"]).stem
LEDGER = os.open("ledger", os.O_WRONLY | os.O_APPEND)  # unbuffered, so a kill loses nothing
LIMIT = 0.004
in_cell = False
entries = pd.DataFrame({"nonce": pd.Series(dtype=str)})


def note(event, nonce):
    os.write(LEDGER, f"{event} {nonce}\n".encode())


def begin(nonce):
    note("ran", nonce)
    if in_cell:
        note("intruded", nonce)


def naps(nonce, seconds, ctx):
    """With no `seconds`, the work goes on until it is stopped or its host lets it go."""
    print(nonce)
    ctx.progress(1, message=nonce)
    end = time.monotonic() + (float(os.environ["SOAK_PATIENCE"]) if seconds is None else seconds)
    while time.monotonic() < end:
        if Path(f"released-{nonce}").exists():
            return
        yield 0.001
    if seconds is None:
        note("outlived", nonce)


@tool
def blocking(nonce: str, seconds: float | None, ctx: Context):
    begin(nonce)
    for nap in naps(nonce, seconds, ctx):
        time.sleep(nap)
    return f"{NAME} {nonce}"


@tool
async def awaiting(nonce: str, seconds: float | None, ctx: Context):
    begin(nonce)
    try:
        for nap in naps(nonce, seconds, ctx):
            await asyncio.sleep(nap)
    finally:
        await asyncio.sleep(0)  # as closing a connection would
    return f"{NAME} {nonce}"


@tool(executor="thread")
def threaded(nonce: str, seconds: float | None, ctx: Context):
    note("ran", nonce)
    for nap in naps(nonce, seconds, ctx):
        if ctx.cancelled:
            break
        time.sleep(nap)
    return f"{NAME} {nonce}"


@tool(timeout=LIMIT)
def limited_blocking(nonce: str, seconds: float | None, ctx: Context):
    return blocking(nonce, seconds, ctx)


@tool(timeout=LIMIT)
async def limited_awaiting(nonce: str, seconds: float | None, ctx: Context):
    return await awaiting(nonce, seconds, ctx)


@tool(timeout=LIMIT, executor="thread")
def limited_threaded(nonce: str, seconds: float | None, ctx: Context):
    return threaded(nonce, seconds, ctx)


@tool
def frame(nonce: str, rows: int) -> pd.DataFrame:
    begin(nonce)
    return pd.DataFrame({"source": f"{NAME} {nonce}", "row": range(rows)})


@tool
def failing(nonce: str):
    begin(nonce)
    raise ValueError(f"{NAME} {nonce}")


@tool
def exiting(nonce: str):
    begin(nonce)
    sys.exit(1)


@tool(scopes=["reserved"])
def reserved(nonce: str, seconds: float | None, ctx: Context):
    return blocking(nonce, seconds, ctx)


@tool(executor="thread")
def asking(nonce: str, ctx: Context):
    note("ran", nonce)
    return f"{NAME} {ctx.ask(nonce, str, timeout=float(os.environ['SOAK_PATIENCE']))}"


@prompt
def briefing(nonce: str):
    begin(nonce)
    return f"{NAME} {nonce}"


@resource(f"soak://{NAME}/{{nonce}}")
def document(nonce: str):
    begin(nonce)
    return f"{NAME} {nonce}"
