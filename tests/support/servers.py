"""A real Jupyter Server on loopback."""

import json
import subprocess
import sys
import uuid

import httpx
import nbformat
from jupyter_client import BlockingKernelClient

from support import web
from support.homes import environment
from support.kernels import Cells
from support.ports import free_port
from support.waiting import wait_for


class JupyterServer:
    """`url` ends with the base URL and a slash; `api` is a client that has logged in."""

    def __init__(
        self,
        home,
        *arguments,
        base_url="/user/a%40b/",
        app="jupyter_server",
        env=None,
        python=sys.executable,
    ):
        self.home = home
        self.token = uuid.uuid4().hex
        self.log = home / f"jupyter-{self.token}.log"
        self._kernels = []
        command = [
            *(python, "-m", app, "--no-browser", "--allow-root", "--ip=127.0.0.1"),
            f"--port={free_port()}",
            f"--ServerApp.base_url={base_url}",
            f"--ServerApp.root_dir={home}",
            f"--IdentityProvider.token={self.token}",
            "--ServerApp.allow_unauthenticated_access=False",
            *arguments,
        ]
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command, env=environment(home, **env or {}), cwd=home, stdout=log, stderr=log
            )
        self.url = f"http://127.0.0.1:{wait_for(self._port, 120)}{base_url}"
        headers = {"Authorization": f"token {self.token}"}
        self.api = web.client(base_url=self.url, headers=headers)
        wait_for(self._answers)

    def _port(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            # Not by its process id: on Windows, an environment's python is only a launcher.
            files = self.home.glob("runtime/jpserver-*.json")
            found = (json.loads(file.read_bytes()) for file in files)
            return next((info["port"] for info in found if info["token"] == self.token), None)
        except (OSError, ValueError):
            return None

    def _answers(self):
        try:
            return self.api.get("api/status").is_success
        except httpx.TransportError:
            return False

    def open(self, path="analysis.ipynb"):
        """Start a session for a notebook, made empty if need be, and give its `Cells`."""
        if not (self.home / path).exists():
            (self.home / path).parent.mkdir(parents=True, exist_ok=True)
            nbformat.write(nbformat.v4.new_notebook(), self.home / path)
        model = {"path": path, "name": path, "type": "notebook", "kernel": {"name": "python3"}}
        session = self.api.post("api/sessions", json=model).raise_for_status().json()
        cells = self.attach(session["kernel"]["id"])
        cells.session_id = session["id"]
        return cells

    def attach(self, kernel_id):
        client = BlockingKernelClient()
        client.load_connection_file(self.home / "runtime" / f"kernel-{kernel_id}.json")
        self._kernels.append(client)
        try:
            cells = Cells(client)
        except RuntimeError as error:
            error.add_note(self.log.read_text(errors="replace"))  # says why the kernel is silent
            raise
        cells.kernel_id = kernel_id
        return cells

    def close(self):
        for client in self._kernels:
            client.stop_channels()
        self.api.close()
        self.process.terminate()
        self.process.wait(120)
