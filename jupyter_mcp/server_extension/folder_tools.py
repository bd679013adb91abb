"""Runs the tools of `--folder` for one gateway. `gateway/folder.py` has their definitions."""

import asyncio
import os
import time
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from jupyter_core.utils import ensure_async
from tornado.web import HTTPError

from jupyter_mcp.errors import Declined, ToolError, UsageError, error_result
from jupyter_mcp.gateway.notebooks import KernelLink
from jupyter_mcp.kernel.forms import Form, was_shown
from jupyter_mcp.protocol.content_blocks import text_block
from jupyter_mcp.protocol.folder import FolderAccess
from jupyter_mcp.protocol.jsonrpc import METHOD_NOT_FOUND, Message, encode
from jupyter_mcp.protocol.link.peer import JsonRpcError, LinkClosed, Peer
from jupyter_mcp.protocol.options import flag_for
from jupyter_mcp.server_extension import folder_files
from jupyter_mcp.server_extension.folder_kernels import FolderKernels
from jupyter_mcp.server_extension.kernel_requests import APPROVAL_SECONDS
from jupyter_mcp.server_extension.notebook_file import NotebookFile
from jupyter_mcp.server_extension.sessions import real_path
from jupyter_mcp.system.wording import one_line

Session = dict[str, Any]
"""Jupyter's record of a notebook and its kernel."""

# These calls have no queue, so none can be withdrawn and none is waiting to start.
_QUEUE_ANSWERS = {"calls/withdraw": False, "calls/obstacle": None}


def check_served(kernels: FolderKernels, access: FolderAccess) -> None:
    """Raise `UsageError` unless the folder is under this server's root."""
    root = real_path(kernels.serverapp, "")
    if not access.path.is_relative_to(root):
        raise UsageError(f"{access.path} is outside Jupyter's root, {root}.")


class FolderLink:
    """Jupyter Server's end of a gateway's link, which answers calls as a kernel would."""

    def __init__(self, kernels: FolderKernels, access: FolderAccess, peer: Peer) -> None:
        self._kernels = kernels
        self._access = access
        self._peer = peer
        self._running: dict[int, asyncio.Task[None]] = {}

    def received(self, message: Message) -> None:
        method = message["method"]
        if method == "tools/call":
            number = message["id"]
            call = _FolderCall(self._kernels, self._access, self._peer, message)
            task = asyncio.create_task(self._peer.reply_later(number, call.answer()))
            self._running[number] = task
            task.add_done_callback(lambda _: self._running.pop(number))
        elif method == "notifications/cancelled":
            if running := self._running.get(message["params"]["requestId"]):
                running.cancel()
        elif method in _QUEUE_ANSWERS:
            self._peer.reply(message["id"], _QUEUE_ANSWERS[method])
        elif "id" in message:
            self._peer.refuse(message["id"], JsonRpcError(METHOD_NOT_FOUND, f"No method {method}."))

    def closed(self) -> None:
        for task in self._running.values():
            task.cancel()


class _FolderCall:
    """One call. A kernel's start, restart or end is shielded, so a cancel never leaves it half."""

    def __init__(
        self, kernels: FolderKernels, access: FolderAccess, peer: Peer, request: Message
    ) -> None:
        self._kernels = kernels
        self._serverapp = kernels.serverapp
        self._access = access
        self._peer = peer
        self._number = request["id"]
        self._params = request["params"]

    async def answer(self) -> Message:
        tools: dict[str, Callable[..., Awaitable[Message]]] = {
            "list_notebooks": self._list,
            "open_notebook": self._open,
            "restart_notebook": self._restart,
            "close_notebook": self._close,
        }
        name = self._params["name"]
        try:
            if not (self._params["caller"]["owner"] and self._access.allows(name)):
                raise ToolError(f"You may not use {name}.", "FORBIDDEN")
            return await tools[name](**self._params["arguments"])
        except ToolError as error:
            return error_result(error.code, error.message)
        except LinkClosed:
            return error_result("KERNEL_DIED", "The kernel ended or restarted during the call.")
        except (HTTPError, OSError) as error:
            self._serverapp.log.warning("jupyter_mcp could not run %s: %s", name, error)
            cause = getattr(error, "strerror", None) or "Its log says why"
            return error_result("NO_FILE", f"Jupyter could not use the file or kernel. {cause}.")

    async def _list(self, subfolder: str = "") -> Message:
        folder = self._access.path
        if not (start := folder_files.confined(folder, subfolder)).is_dir():
            raise ToolError(f"There is no folder {subfolder}.", "NO_FILE")
        sessions = await self._sessions()
        found = {
            "folder": str(folder),
            **await asyncio.to_thread(folder_files.listing, folder, start),
            "running": [
                {
                    "path": self._shown(path),
                    "started_by": "host" if self._started_by_host(session) else "user",
                    "open": self._kernels.is_open(session["kernel"]["id"]),
                }
                for path, session in sessions.items()
            ],
            "kernels": {name: spec["display_name"] for name, spec in (await self._specs()).items()},
        }
        return {"content": [text_block(encode(found).decode())]}

    async def _open(self, path: str, create: bool = False, kernel: str | None = None) -> Message:
        file = folder_files.notebook_path(self._access.path, path)
        if create:
            self._require("create", "allow_edit")
        link, kernel = await asyncio.shield(self._start_and_grant(file, create, kernel))
        tools = [
            entry.name
            for entry in link.catalog.tools
            if entry.builtin and self._access.covers(str(file), entry.folder_rights)
        ]
        text = (
            f"{'Created' if create else 'Opened'} {self._shown(file)} in the kernel {kernel}. Its "
            f"code runs in the notebook's own folder. Use {', '.join(tools)}; list_notebook_tools "
            "has any that your list lacks. With several notebooks open, pass "
            f'notebook="{link.catalog.name}".'
        )
        if create or "read_notebook" not in tools:
            return {"content": [text_block(text)]}
        return await self._call_kernel(link, text, "read_notebook")

    async def _start_and_grant(
        self, file: Path, create: bool, kernel: str | None
    ) -> tuple[KernelLink, str]:
        """Return the link to the notebook's kernel, and the name of that kernel's spec."""
        shown = self._shown(file)
        async with self._kernels.changing:
            exists = await asyncio.to_thread(file.exists)
            if create and exists:
                message = f"{shown} exists. Open it without create, or choose another path."
                raise ToolError(message, "INVALID_ARGUMENTS")
            if not create and not exists:
                raise ToolError(f"There is no {shown}. Pass create=true to make it.", "NO_FILE")
            running = (await self._sessions()).get(file)
            if running and kernel not in (None, running["kernel"]["name"]):
                message = f"{shown} is running in {running['kernel']['name']}. Close it first."
                raise ToolError(message, "INVALID_ARGUMENTS")
            path = file.relative_to(real_path(self._serverapp, "")).as_posix()
            name = running["kernel"]["name"] if running else kernel
            saved_name = None if create or running else await self._saved_kernel(path, shown)
            name, spec = await self._choose_kernel(name or saved_name)
            file.parent.mkdir(parents=True, exist_ok=True)
            session = running or await self._kernels.start(path, name)
        try:
            link = await self._kernels.grant(session["kernel"]["id"], self._access.rights)
            if create:  # last, so that a kernel which cannot be used leaves no file behind
                folder_files.create_notebook(file, name, spec)
            elif saved_name not in (None, name) and self._may_edit(file):
                # Or else `jupyter execute` would use another kernel than the one that proved it.
                saved = NotebookFile(self._serverapp, path)
                await saved.change(partial(folder_files.with_kernel, name, spec))
        except (ToolError, HTTPError, OSError):
            if not running:
                await self._kernels.close(session)
            raise
        return link, name

    async def _saved_kernel(self, path: str, shown: str) -> str | None:
        """Return the name of the kernel in a notebook's file, or raise if the file is damaged."""
        try:
            model = await ensure_async(self._serverapp.contents_manager.get(path, type="notebook"))
        except HTTPError as error:
            if error.status_code != 400:
                raise
            self._serverapp.log.warning("jupyter_mcp could not read a notebook: %s", error)
            raise ToolError(
                f"{shown} is not a valid notebook, and was left as it is. Ask the user to repair "
                "it, or create one at another path. Jupyter's log has the details.",
                "NO_FILE",
            ) from None
        name: str | None = model["content"]["metadata"].get("kernelspec", {}).get("name")
        return name

    def _may_edit(self, file: Path) -> bool:
        return "allow_edit" in self._access.rights and os.access(file, os.W_OK)

    async def _choose_kernel(self, name: str | None) -> tuple[str, Message]:
        """Return the name and spec of the kernel `name`, or else of the default kernel."""
        name = name or str(self._serverapp.kernel_manager.default_kernel_name)
        specs = await self._specs()
        if name not in specs:
            message = f"There is no Python kernel {name}. Give `kernel` as one of: "
            raise ToolError(message + ", ".join(specs), "INVALID_ARGUMENTS")
        return name, specs[name]

    async def _restart(self, run_all: bool = False, notebook: str | None = None) -> Message:
        if run_all:
            self._require("run_all", "allow_edit")
        shown, session = await self._prepare_to_end("restart", notebook)
        link = await asyncio.shield(self._kernels.restart(session["kernel"]["id"]))
        text = f"Restarted the kernel of {shown}."
        if not run_all:
            return {"content": [text_block(text)]}
        result = await self._call_kernel(link, text, "run_cells", all=True)
        if not await self._kernels.requests.save_tab(session["kernel"]["id"]):
            result["content"].append(text_block("The open tab did not save. Ask the user to save."))
        return result

    async def _close(self, notebook: str | None = None) -> Message:
        shown, session = await self._prepare_to_end("close", notebook)
        kernel_id, requests = session["kernel"]["id"], self._kernels.requests
        if not await requests.save_tab(kernel_id):
            message = f"The tab of {shown} did not save, so it stays open. Ask the user to save."
            raise ToolError(message, "BUSY")
        if self._started_by_host(session) and any(
            tab.kernel_id == kernel_id for tab in requests.tabs
        ):
            # A tab that has lost its kernel would not see the edits after the next `open_notebook`.
            await asyncio.shield(self._kernels.release(kernel_id))
            text = f"Saved and closed {shown}. Its kernel runs on for the user's open tab."
            return {"content": [text_block(text)]}
        await asyncio.shield(self._end_kernel(session))
        return {"content": [text_block(f"Closed {shown}.")]}

    async def _end_kernel(self, session: Session) -> None:
        await self._kernels.close(session)
        self._peer.notify("notebook/closed", {"kernel_id": session["kernel"]["id"]})

    async def _prepare_to_end(self, action: str, notebook: str | None) -> tuple[str, Session]:
        """Find an open notebook and, if the kernel is the user's, get approval to end it."""
        shown, session = await self._find_open(notebook)
        if not self._started_by_host(session):
            await self._approve(action, shown, session["kernel"]["id"])
            if not self._kernels.is_open(session["kernel"]["id"]):
                raise ToolError(f"{shown} was closed meanwhile.", "NOT_SERVING")
        return shown, session

    async def _find_open(self, notebook: str | None) -> tuple[str, Session]:
        """Return the open notebook that a path or a name means, or else the only open one."""
        opened = {
            path: session
            for path, session in (await self._sessions()).items()
            if self._kernels.is_open(session["kernel"]["id"])
        }
        meant = list(opened)
        if notebook is not None:
            exact = [path for path in opened if notebook in (self._shown(path), str(path))]
            meant = exact or [path for path in opened if notebook in (path.name, path.stem)]
        if len(meant) == 1:
            return self._shown(meant[0]), opened[meant[0]]
        if not opened:
            raise ToolError("No notebook is open. Call open_notebook first.", "NOT_SERVING")
        choices = ", ".join(sorted(map(self._shown, opened)))
        code = "AMBIGUOUS" if meant else "INVALID_ARGUMENTS"
        raise ToolError(f"Nothing was done. Give `notebook` as one of: {choices}.", code)

    async def _approve(self, action: str, shown: str, kernel_id: str) -> None:
        """Ask at the host, or else in the tab. No flag stands in for the user's answer."""
        host = (self._params.get("host") or "A host")[:60]
        message = (
            one_line(f"{host} asks to {action} the kernel of {shown}, which you started. Approve?")
            + "\n\nIts variables will be lost, and a running cell will be stopped."
        )
        approved = await self._ask_host(Form(message, bool))
        if approved is None:
            question = {"message": message, "caller": self._params["caller"]["name"]}
            approved = await self._kernels.requests.approve(kernel_id, question)
        if not approved:
            cause = "nobody can be asked" if approved is None else "this was not approved"
            raise Declined(
                f"The user started the kernel of {shown}, and {cause}, so nothing was done. The "
                f"user can {action} it in Jupyter."
            )

    async def _ask_host(self, form: Form) -> bool | None:
        """Return whether a person approved, or None if the host has asked nobody."""
        if "elicitation" not in self._params.get("abilities", ()):
            return None
        asked_at = time.monotonic()
        key = os.urandom(6).hex()  # so that no answer can be sent before the question
        requests = {key: {"method": "elicitation/create", "params": form.params}}
        params = {"requestId": self._number, "requests": requests}
        try:
            async with asyncio.timeout(APPROVAL_SECONDS):
                return bool(form.read((await self._peer.ask("host/input", params))[key]))
        except Declined:
            return False if was_shown(time.monotonic() - asked_at) else None
        except (TimeoutError, JsonRpcError):
            return False

    async def _call_kernel(self, link: KernelLink, text: str, tool: str, **given: Any) -> Message:
        """Call one of the kernel's built-in tools, and put `text` in front of its result."""
        params = {key: self._params.get(key) for key in ("caller", "host", "address")}
        params |= {"name": tool, "arguments": given, "builtin": True}
        result: Message = await link.peer.ask("tools/call", params)
        if result.get("isError"):
            return result | {"content": [*result["content"], text_block(text)]}
        first, *rest = result["content"]
        return result | {"content": [first | {"text": f"{text}\n{first['text']}"}, *rest]}

    def _require(self, argument: str, right: str) -> None:
        if right not in self._access.rights:
            raise ToolError(f"{argument} needs {flag_for(right)}, which is off.", "FORBIDDEN")

    def _started_by_host(self, session: Session) -> bool:
        return self._kernels.was_started_by_host(session["kernel"]["id"])

    def _shown(self, path: Path) -> str:
        return path.relative_to(self._access.path).as_posix()

    async def _sessions(self) -> dict[Path, Session]:
        """Return the sessions of the folder's notebooks, by real path."""
        sessions = {
            Path(real_path(self._serverapp, session["path"])): session
            for session in await self._serverapp.session_manager.list_sessions()
            if session["type"] == "notebook" and session["kernel"]
        }
        return {path: sessions[path] for path in sessions if path.is_relative_to(self._access.path)}

    async def _specs(self) -> dict[str, Message]:
        """Return the kernelspecs that can run jupyter_mcp, by name."""
        manager: Any = self._serverapp.kernel_spec_manager  # with methods that may be async
        found = await ensure_async(manager.get_all_specs())
        specs = {name: entry["spec"] for name, entry in found.items()}
        return {name: spec for name, spec in specs.items() if spec["language"].lower() == "python"}
