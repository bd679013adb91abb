"""HTTP that reaches this machine directly, whatever proxy the environment names."""

from typing import Any

import httpx2


def http_client(**options: Any) -> httpx2.AsyncClient:
    # A proxy could not reach this machine's loopback, and would see the token.
    direct = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))
    return httpx2.AsyncClient(mounts=direct, **options)
