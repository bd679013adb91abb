"""The notebooks and entries that one caller sees at one endpoint, under their public names.

A tool or prompt is listed under its own name. If several notebooks serve that name, each is listed
as `NOTEBOOK_NAME` instead. A built-in tool is listed once, with a `notebook` parameter.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

from jupyter_mcp.gateway.fixed_tools import FIXED_TOOLS
from jupyter_mcp.gateway.notebooks import Notebook, name_with_folder
from jupyter_mcp.protocol.auth.caller import Caller
from jupyter_mcp.protocol.catalog import KINDS, Entry
from jupyter_mcp.protocol.folder import FolderAccess
from jupyter_mcp.protocol.jsonrpc import Message
from jupyter_mcp.protocol.names import tool_name

_PORTABLE_NAME = re.compile(r"[a-z0-9_-]{1,40}")


class Route(NamedTuple):
    """Where a request can go: one entry of one notebook.

    Attributes:
        key: The entry's key within its notebook, from `entry_key`.
        name: The public name that selects this entry among other notebooks' entries with that key.
    """

    notebook: Notebook
    key: str
    entry: Entry
    name: str


class View:
    """A snapshot of what one caller sees. The gateway makes a new one after each change.

    Args:
        only: The name of the only notebook to show, or None to show all.
        folder: The gateway's own `--folder`, if it has one.

    Attributes:
        labels: Each visible notebook, with a name that is unique among them.
        routes: By kind and public name, where a request could go. Routes to several notebooks make
            the name ambiguous.
        lists: By kind, the definitions to list. An entry that awaits a restart is routed, but not
            listed.
        memo: A cache for values derived from this snapshot, such as validated pages of lists.
    """

    def __init__(
        self,
        notebooks: list[Notebook],
        caller: Caller,
        only: str | None,
        folder: FolderAccess | None,
    ) -> None:
        self.caller = caller
        self._folder = folder
        labels = _unique_labels(
            [notebook for notebook in notebooks if caller.may_reach(notebook.catalog.path)]
        )
        self.labels = (
            labels
            if only is None
            else {notebook: labels[notebook] for notebook in notebooks_named(labels, only)}
        )
        self.routes: dict[str, dict[str, list[Route]]] = {kind: {} for kind in KINDS}
        self.lists: dict[str, list[Message]] = {kind: [] for kind in KINDS}
        self.memo: dict[Any, Any] = {}
        self._add_tools()
        self._add_named("prompts", list(self._usable("prompts")))
        for kind in ("resources", "templates"):
            for route in self._usable(kind):
                self.routes[kind].setdefault(route.key, []).append(route)
            for routes in self.routes[kind].values():
                if served := _first_served(kind, routes):
                    self.lists[kind].append(served.entry.definition)

    @property
    def instructions(self) -> str | None:
        """The notebooks' instructions for the model, each labelled if there are several."""
        given = {label: notebook.catalog.instructions for notebook, label in self.labels.items()}
        if len(given) == 1:
            return given.popitem()[1]
        return "\n\n".join(f"{label}: {text}" for label, text in given.items() if text) or None

    def by_past_name(self, kind: str, name: str) -> list[Route]:
        """Return the routes for `NOTEBOOK_TOOL`, where NOTEBOOK is a former name of a notebook."""
        keys = {
            (notebook, name.removeprefix(prefix))
            for notebook in self.labels
            for past in notebook.names
            if name.startswith(prefix := f"{_slug(past)}_")
        }
        return [
            route
            for notebook, key in keys
            for route in self.routes[kind].get(key, ())
            if route.notebook is notebook
        ]

    def _usable(self, kind: str) -> Iterator[Route]:
        """Yield a route for each entry of this kind that the caller may use."""
        for notebook in self.labels:
            for key, entry in (notebook.served[kind] | notebook.awaited[kind]).items():
                if self.caller.may_use(entry) and self._has_folder_rights(notebook, entry):
                    yield Route(notebook, key, entry, key)

    def _has_folder_rights(self, notebook: Notebook, entry: Entry) -> bool:
        """Return False for a tool that only another host's `--folder` allows.

        The kernel cannot check this, because all of the owner's hosts are the same caller.
        """
        if not entry.folder_rights:
            return True
        return bool(
            self._folder and self._folder.covers(notebook.catalog.path, entry.folder_rights)
        )

    def _add_tools(self) -> None:
        tools = list(self._usable("tools"))
        user_tools = [route for route in tools if not route.entry.builtin]
        taken = {route.key for route in user_tools}
        self.lists["tools"] += FIXED_TOOLS.values()
        builtins = defaultdict(list)
        for route in tools:
            if route.entry.builtin:
                name = route.entry.name
                public = builtin_name(name, taken)
                builtins[public].append(route._replace(name=public))
        self.routes["tools"] |= builtins
        self._add_named("tools", user_tools)
        for public, routes in builtins.items():
            listed = [route for route in routes if route.entry.listed]
            if served := _first_served("tools", listed):
                definition = self._with_notes(served.entry.definition, listed)
                self.lists["tools"].append(_with_notebook_parameter(definition, public))

    def _with_notes(self, definition: Message, routes: list[Route]) -> Message:
        """Add each notebook's note to a built-in tool's description, labelled if need be."""
        notes = [
            f"{self.labels[route.notebook]}: {note}" if len(routes) > 1 else note
            for route in routes
            if (note := route.entry.note)
        ]
        return definition | {"description": "\n".join([definition["description"], *notes])}

    def _add_named(self, kind: str, found: list[Route]) -> None:
        """Route and list tools or prompts, with the notebook's label in front of clashing names."""
        routes = self.routes[kind]
        counts = Counter(route.key for route in found)
        prefixes = {notebook: _slug(label) for notebook, label in self.labels.items()}
        for route in found:
            long_name = f"{prefixes[route.notebook]}_{route.key}"
            taken = long_name in counts or long_name in routes or long_name in FIXED_TOOLS
            if taken or not _PORTABLE_NAME.fullmatch(long_name):
                long_name = tool_name(f"{long_name}?")  # the "?" makes `tool_name` add a checksum
            public = route.key if counts[route.key] == 1 else long_name
            # The long name always works, because a host may have listed it during a clash.
            routes[long_name] = [route._replace(name=public)]
            routes.setdefault(route.key, []).append(routes[long_name][0])
            if route.key in route.notebook.served[kind]:
                self.lists[kind].append(route.entry.definition | {"name": public})


def builtin_name(name: str, taken: Container[str]) -> str:
    """Return the public name of a tool of ours, which gets a prefix if a user's tool has `name`."""
    return f"notebook_{name}" if name in taken else name


def notebooks_named(labels: dict[Notebook, str], name: str) -> list[Notebook]:
    """Return the notebooks that `name` refers to: as a label, file name, path or past name."""
    wanted = _slug(name.removesuffix(".ipynb"))
    exact = [
        notebook for notebook, label in labels.items() if name in (label, notebook.catalog.path)
    ]
    if exact:
        return exact
    similar = [
        notebook
        for notebook, label in labels.items()
        if wanted in (_slug(label), _slug(notebook.catalog.name))
    ]
    if similar:
        return similar
    return [notebook for notebook in labels if wanted in map(_slug, notebook.names)]


def _unique_labels(notebooks: list[Notebook]) -> dict[Notebook, str]:
    """Label each notebook by its name. On a clash add its folder, and then its kernel's id."""
    labels = {notebook: notebook.catalog.name for notebook in notebooks}
    for notebook in _with_clashing_labels(labels):
        labels[notebook] = name_with_folder(notebook.catalog)
    for notebook in _with_clashing_labels(labels):
        catalog = notebook.catalog
        labels[notebook] += f"_{(catalog.kernel_id or catalog.instance)[:6]}"
    return dict(sorted(labels.items(), key=lambda item: item[1]))


def _with_clashing_labels(labels: dict[Notebook, str]) -> list[Notebook]:
    counts = Counter(map(_slug, labels.values()))
    return [notebook for notebook, label in labels.items() if counts[_slug(label)] > 1]


def _slug(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name.casefold())


def _first_served(kind: str, routes: list[Route]) -> Route | None:
    """Return the first route whose entry is served now, rather than awaiting a restart."""
    return next((route for route in routes if route.key in route.notebook.served[kind]), None)


def _with_notebook_parameter(definition: Message, name: str) -> Message:
    schema = definition["inputSchema"]
    choice = {"type": "string", "description": "Which notebook, if there are several."}
    properties = schema.get("properties", {}) | {"notebook": choice}
    return definition | {"name": name, "inputSchema": schema | {"properties": properties}}
