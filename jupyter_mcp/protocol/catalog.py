"""A kernel's tools, resources and prompts.

The kernel sends its catalog on every change, so gateways can list it while the kernel is busy. The
field names below are the keys on the link.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Self

KINDS = ("tools", "resources", "templates", "prompts")


@dataclass(frozen=True)
class Entry:
    """One tool, resource, resource template or prompt.

    Attributes:
        definition: The item as it appears in MCP's list results.
        scopes: A guest needs all of these scopes.
        builtin: Whether jupyter_mcp provides it. A built-in is listed once for all notebooks.
        changes: Whether it needs `--allow-writes`, `--allow-exec` or `--allow-edit`.
        task: "optional" runs each call as a task if the host supports tasks. "required" also
            refuses other hosts.
        completes: Whether any of its arguments can be completed.
        overlaps: Whether its calls leave the kernel free: it is `async`, or has an executor.
        rate_limit: Such as "30/minute", for a gateway that counts calls across several kernels.
        listed: False for a built-in tool that is callable, but is left out of `tools/list`.
        note: What this notebook adds to the description of a built-in tool.
        view: Whether a host with MCP Apps shows the tool's results in our view.
        folder_rights: For a tool that `--folder` has added, the rights that a host's own `--folder`
            needs, such as "allow_exec". No guest may use such a tool.
    """

    definition: dict[str, Any]
    scopes: tuple[str, ...] = ()
    builtin: bool = False
    changes: bool = False
    task: Literal["optional", "required"] | None = None
    completes: bool = False
    overlaps: bool = False
    rate_limit: str | None = None
    listed: bool = True
    note: str | None = None
    view: bool = False
    folder_rights: Sequence[str] = ()

    @property
    def name(self) -> str:
        name: str = self.definition["name"]
        return name


@dataclass(frozen=True)
class Catalog:
    """One notebook, as gateways see it.

    Attributes:
        instance: Random, and new for each process. It prefixes the ids of stored results.
        name: The file's stem, or `--name`.
        path: The absolute path of the notebook or script, if it has one.
        kernel_id: Jupyter's id for the kernel, which a restart keeps.
        wait: The notebook's own `--wait`, in seconds, if it gave one.
        serve_cell: The line that started serving, to tell the user what to run after a restart.
    """

    instance: str
    name: str
    path: str | None = None
    kernel_id: str | None = None
    instructions: str | None = None
    wait: float | None = None
    serve_cell: str = "%mcp serve"
    tools: list[Entry] = field(default_factory=list)
    resources: list[Entry] = field(default_factory=list)
    templates: list[Entry] = field(default_factory=list)
    prompts: list[Entry] = field(default_factory=list)

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {kind: [vars(entry) for entry in getattr(self, kind)] for kind in KINDS}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Self:
        entries: dict[str, Any] = {
            kind: [Entry(**entry | {"scopes": tuple(entry["scopes"])}) for entry in data[kind]]
            for kind in KINDS
        }
        return cls(**data | entries)
