"""`jupyter mcp run`, on stdio or on a port."""

import json
import re
import subprocess
import sys

import psutil

from support import web
from support.homes import environment
from support.hosts import HttpHost, StdioHost
from support.waiting import wait_for

RUN = [sys.executable, "-m", "jupyter_mcp", "run"]
TOKEN = "the-owner-token-of-these-tests-0123456789"


def write_cells(path, *cells, kernel="python3"):
    """Save a notebook. Each cell is its code, or a tuple of its code and its tags."""
    saved = []
    for number, cell in enumerate(cells):
        code, *tags = (cell,) if isinstance(cell, str) else cell
        blank = {"cell_type": "code", "id": f"c{number}", "outputs": [], "execution_count": None}
        saved.append(blank | {"metadata": {"tags": tags}, "source": code.splitlines(True)})
    metadata = {"kernelspec": {"name": kernel, "display_name": kernel}}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(
        json.dumps({"nbformat": 4, "nbformat_minor": 5, "metadata": metadata, "cells": saved})
    )
    return path


def run_on_stdio(home, *words, **options):
    return StdioHost(home, command=[*RUN, *map(str, words)], **options)


def is_gone(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Service:
    """A `run` that listens on a free port. `log` is all that it has written."""

    def __init__(self, home, *words, port=0):
        self._log = home / f"service-{id(self)}.log"
        variables = environment(home, JUPYTER_MCP_OWNER_TOKEN=TOKEN)
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*RUN, *map(str, words), "--port", str(port)],
                env=variables,
                cwd=home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        self.url = self.logged(r"Listening on (\S+)")[1]
        self.web = web.client(base_url=self.url.removesuffix("mcp"))

    @property
    def log(self):
        return self._log.read_text(encoding="utf-8", errors="replace")

    def logged(self, pattern):
        """Wait for the log to match."""

        def search():
            has_ended = self.process.poll() is not None
            found = re.search(pattern, self.log)
            assert found or not has_ended, self.log
            return found

        return wait_for(search, 120)

    def ready(self):
        self.logged("jupyter mcp: Serving")
        return self

    def host(self, **options):
        return HttpHost(self.url, options.pop("token", TOKEN), **options)

    def metric(self, series):
        text = self.web.get("metrics", headers={"X-Api-Key": TOKEN}).raise_for_status().text
        found = re.search(rf"^jupyter_mcp_{re.escape(series)} (\S+)$", text, re.MULTILINE)
        return found and float(found[1])

    def close(self):
        self.web.close()
        self.process.terminate()
        self.process.wait(120)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()
