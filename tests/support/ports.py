"""Ports that stay free between being chosen and being bound.

Linux hands out ports at random, also under Wine. A port that was only seen to be free can therefore
go to another test's process before its own process has started.
"""

import socket

from jupyter_client.connect import LocalPortCache


def free_port():
    """A port that a server can take, but that the system gives to nobody else for a minute."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        with socket.create_connection(server.getsockname()):
            server.accept()[0].close()  # the side that closes first is left in TIME_WAIT
        return server.getsockname()[1]


def reserve_kernel_ports():
    """Make this process start its kernels on ports from `free_port`."""
    LocalPortCache.find_available_port = lambda cache, ip: free_port()
