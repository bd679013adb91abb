"""`Context`: what a tool knows about its call, and its way to talk back."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, Protocol, TypeVar

from jupyter_mcp.access.caller import Caller

T = TypeVar("T")


class Exchange(Protocol):
    """The call behind a `Context`. Any thread may use it.

    Attributes:
        abilities: What the host can be asked: "elicitation", "sampling", "roots".
    """

    caller: Caller
    address: str | None
    headers: Mapping[str, str]
    abilities: list[str]

    @property
    def cancelled(self) -> bool: ...

    def progress(self, progress: float, total: float | None, message: str | None) -> None: ...

    def log(self, level: str, data: Any) -> None: ...

    def ask_host(self, requests: dict[str, Any], timeout: float) -> Future[dict[str, Any]]:
        """Send `{key: {"method", "params"}}`; the future gives `{key: result}` or `Declined`."""
        ...

    def between_cells(self, function: Callable[[], T]) -> T:
        """Run `function` on the main thread when no cell is running, and wait for it."""
        ...


class Context:
    """Give a tool a parameter of this type: it is filled in, and hidden from the schema."""

    def __init__(self, exchange: Exchange | None = None) -> None:
        self.exchange = exchange
