"""Creates the HTTP client for jupyter_mcp's outgoing requests."""

from typing import Any

import httpx2

from jupyter_mcp.system.loopback import is_loopback

# Many servers close an idle connection after 5 s. Closing it first avoids sending a request just as
# the server closes.
_LIMITS = httpx2.Limits(max_connections=None, keepalive_expiry=2)


def http_client(**options: Any) -> httpx2.AsyncClient:
    """Return a client that reaches loopback directly, and other hosts by the proxy variables."""
    return httpx2.AsyncClient(transport=_Transport(), **options)


class _Transport(httpx2.AsyncBaseTransport):
    """Bypasses proxies for loopback, which a proxy could not reach, and would see the token for.

    The proxies are set up only for the first request to another machine, because httpx refuses
    some of them, such as SOCKS without its extra package, even if no request would use them.
    """

    def __init__(self) -> None:
        self._direct: dict[str, httpx2.AsyncHTTPTransport] = {}  # by scheme
        self._proxy_client: httpx2.AsyncClient | None = None

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        if is_loopback(request.url.host):
            return await self._direct_transport(request.url.scheme).handle_async_request(request)
        try:
            self._proxy_client = self._proxy_client or httpx2.AsyncClient(limits=_LIMITS)
        # The error's own message may contain the proxy's password.
        except (ImportError, ValueError, httpx2.InvalidURL):
            raise httpx2.ConnectError(
                "the proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used. It must be "
                "http://, https:// or, after `pip install socksio`, socks5://",
                request=request,
            ) from None
        # The outer client has authenticated the request already.
        return await self._proxy_client.send(request, stream=True, auth=httpx2.Auth())

    def _direct_transport(self, scheme: str) -> httpx2.AsyncHTTPTransport:
        """Return the transport for loopback. Only TLS needs the certificates, which load slowly."""
        if scheme not in self._direct:
            self._direct[scheme] = httpx2.AsyncHTTPTransport(
                verify=scheme != "http", limits=_LIMITS
            )
        return self._direct[scheme]

    async def aclose(self) -> None:
        for transport in self._direct.values():
            await transport.aclose()
        if self._proxy_client:
            await self._proxy_client.aclose()
