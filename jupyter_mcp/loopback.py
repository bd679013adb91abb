"""What is on this machine, and HTTP that reaches it directly."""

import ipaddress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import httpx2


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def http_client(**options: Any) -> "httpx2.AsyncClient":
    import httpx2

    # A proxy could not reach this machine's loopback, and would see the token.
    direct = dict.fromkeys(("all://localhost", "all://127.0.0.1", "all://[::1]"))
    # Many servers drop an idle connection after 5 s, and a request must not be on it then.
    limits = httpx2.Limits(max_connections=None, keepalive_expiry=2)
    return httpx2.AsyncClient(mounts=direct, limits=limits, **options)
