"""A real ipykernel, driven as a notebook drives it."""

import ast
import re
import subprocess
import textwrap
import uuid
from dataclasses import dataclass, field

from jupyter_client import KernelManager

from support.homes import environment
from support.ports import reserve_kernel_ports

VALUE = "text/x-python-repr"


@dataclass
class Cell:
    """What one cell gave."""

    reply: dict = field(default_factory=dict)
    outputs: list = field(default_factory=list)

    @property
    def error(self):
        failed = self.reply["status"] == "error"
        return f"{self.reply['ename']}: {self.reply['evalue']}" if failed else None

    @property
    def bundles(self):
        return [output["data"] for output in self.outputs if "data" in output]

    @property
    def text(self):
        """Everything that a terminal would show."""
        text = "".join(
            output.get("text")
            or "\n".join(output.get("traceback", ()))
            or output.get("data", {}).get("text/plain", "") + "\n"
            for output in self.outputs
        )
        return re.sub(r"\x1b\[[\d;]*m", "", text)


def module(name):
    """An expression for one of our modules, which binds no name in the kernel."""
    return f"__import__('importlib').import_module('jupyter_mcp.{name}')"


SERVER = f"{module('api.composition')}.the_runtime()"


class Cells:
    """Runs cells through a blocking kernel client."""

    def __init__(self, client):
        self.client = client
        self.unclaimed = []  # IOPub messages that were not for the cell being waited for
        self._replies = {}
        client.start_channels(hb=False)  # a slow start would pass for death
        client.wait_for_ready(timeout=120)

    def submit(self, code):
        """Start a cell without waiting for it."""
        return self.client.execute(textwrap.dedent(code).strip("\n"), stop_on_error=False)

    def finish(self, request):
        """Wait for a submitted cell."""
        cell = Cell()
        for message in self._messages_for(request):
            if message["msg_type"] not in ("status", "execute_input"):
                cell.outputs.append(message["content"] | {"output_type": message["msg_type"]})
        while request not in self._replies:
            reply = self.client.get_shell_msg(timeout=120)
            self._replies[reply["parent_header"]["msg_id"]] = reply["content"]
        cell.reply = self._replies.pop(request)
        return cell

    def _messages_for(self, request):
        earlier = [m for m in self.unclaimed if m["parent_header"].get("msg_id") == request]
        self.unclaimed = [m for m in self.unclaimed if m["parent_header"].get("msg_id") != request]
        while True:
            message = earlier.pop(0) if earlier else self.client.get_iopub_msg(timeout=120)
            if message["parent_header"].get("msg_id") != request:
                self.unclaimed.append(message)
            elif message["content"].get("execution_state") == "idle":
                self.unclaimed += earlier
                return
            else:
                yield message

    def attempt(self, code):
        """Run a cell that may fail."""
        return self.finish(self.submit(code))

    def run(self, code):
        """Run a cell that must succeed."""
        cell = self.attempt(code)
        assert cell.error is None, cell.text or cell.error
        return cell

    def value(self, expression):
        """The value of an expression whose repr is a literal.

        It comes apart from whatever else the cell shows, such as the bar of a call that was slow.
        """
        code = f"get_ipython().display_pub.publish({{{VALUE!r}: repr(({expression}))}})"
        (text,) = (bundle[VALUE] for bundle in self.run(code).bundles if VALUE in bundle)
        return ast.literal_eval(text)


class Kernel(Cells):
    """A kernel for the notebook `name` in `home`; with no name, a bare one."""

    def __init__(self, home, name="analysis.ipynb", env=None):
        variables = environment(home, **env or {})
        self.path = name and home / name
        if name:
            variables["JPY_SESSION_NAME"] = str(self.path)
        reserve_kernel_ports()
        self.manager = KernelManager(connection_file=str(home / f"kernel-{uuid.uuid4()}.json"))
        self.manager.start_kernel(env=variables, cwd=home, stdout=subprocess.DEVNULL)
        super().__init__(self.manager.client())

    @property
    def pid(self):
        return self.manager.provisioner.pid

    def interrupt(self):
        self.manager.interrupt_kernel()

    def restart(self, now=True):
        self.client.stop_channels()
        self.manager.restart_kernel(now=now)
        super().__init__(self.manager.client())

    def kill(self):
        self.manager.provisioner.process.kill()

    def close(self):
        self.client.stop_channels()
        self.manager.shutdown_kernel(now=True)
