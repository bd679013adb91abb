"""The Python interface for shared data: `share`, and what it returns."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, cast

from jupyter_mcp.api.composition import the_runtime
from jupyter_mcp.api.serving import ensure_serving
from jupyter_mcp.data.databases.durable import Durable
from jupyter_mcp.data.descriptions import type_name
from jupyter_mcp.data.frames.libraries import as_frame, frame_type
from jupyter_mcp.data.limits import Limits
from jupyter_mcp.data.shared import VARIABLES, WORKSPACE, SharedData, connection_type
from jupyter_mcp.errors import ToolError, UsageError
from jupyter_mcp.kernel.runtime import Runtime

if TYPE_CHECKING:
    from jupyter_mcp.tools.data import DataTools

USER = "the notebook's user"


def share(
    *variables: Any,
    all: bool = False,  # noqa: A002
    workspace: str | os.PathLike[str] | None = None,
    init: bool = False,
    describe: Mapping[str, str] | Iterable[tuple[str, str]] = (),
    **limits: float,
) -> "Sharing":
    """Let hosts inspect and query some variables, and start serving if need be.

    What is shared, and each limit that is given, stays so until it is removed or given again.

    Args:
        variables: The names of global variables, or the values that they hold. A dict that no
            variable holds shares each of its values under its key, read-only.
        all: Also share each table that exists now, unless its name starts with an underscore.
        workspace: The file of a durable workspace.
        init: Create that file if there is none.
        describe: Text that tells the model what a table or column holds, by `TABLE` or
            `TABLE.COLUMN`.
        limits: Any of the fields of `jupyter_mcp.data.limits.Limits`.
    """
    runtime = the_runtime()
    sharing = current_sharing()
    data, namespace = sharing.data, runtime.notebook.namespace
    if unknown := limits.keys() - {limit.name for limit in fields(Limits)}:
        raise UsageError(f"share() has no option {min(unknown)}. Name variables without keywords.")
    if init and workspace is None:
        raise UsageError("--init needs --workspace PATH, the file to create.")
    chosen = replace(data.engine.limits, **limits)  # type: ignore[arg-type]
    names: list[str] = []
    given: dict[str, Any] = {}
    for variable in variables:
        if type(variable) is dict and not _holders(variable, namespace):
            given |= _checked_values(variable)
        else:
            names.append(_name_of(variable, namespace))
    notes = _checked_notes(describe)
    if all:
        names += [
            name for name, value in list(namespace.items()) if name[:1] != "_" and as_frame(value)
        ]
    if workspace is not None and not runtime.notebook.is_forked:
        _open(data, Path(workspace).expanduser().resolve(), init)
    data.engine.limits = chosen
    data.variables.share(*names)
    for name in given:
        if name in data.variables.shared:
            data.remove(name)  # with its plans and recovery points, which show the variable
    data.variables.give(given)
    ensure_serving()
    runtime.served.refresh()
    data.add_notes(notes)  # last, since the descriptions may be of tables that this call shares
    return sharing


def current_sharing() -> "Sharing":
    """Return the handle to this process's shared data, without starting to serve."""
    runtime = the_runtime()
    tools = cast("DataTools", runtime.served.load_provider("data"))
    return Sharing(runtime, tools.data)


def _holders(value: object, namespace: dict[str, Any]) -> list[str]:
    """Return the names of the public global variables that hold `value`."""
    return [name for name, held in namespace.items() if held is value and name[:1] != "_"]


def _checked_values(values: dict[Any, Any]) -> dict[str, Any]:
    """Return values that have no variable, or raise if one cannot be shared under its key."""
    for name, value in values.items():
        if not isinstance(name, str) or not name.isidentifier():
            raise UsageError(f"{name!r} cannot name a table. Use letters, digits and underscores.")
        if connection_type(value):
            raise UsageError(f"Put the connection {name} in a variable, and share the variable.")
    return values


def _checked_notes(describe: Any) -> dict[str, str]:
    """Return the user's descriptions by lower-case name, since SQL ignores case."""
    try:
        return {str.lower(name): str.strip(text) for name, text in dict(describe).items()}
    except (TypeError, ValueError):
        raise UsageError(
            'describe takes names and text: {"sales": "One row per order", "sales.net": "Euros"}.'
        ) from None


def _name_of(variable: Any, namespace: dict[str, Any]) -> str:
    """Return the name of the global variable that the user gave by name or by value."""
    if isinstance(variable, str):
        if variable not in namespace:
            raise UsageError(
                f"There is no variable {variable}. Run the cell that defines it first."
            )
        names = [variable]
    else:
        names = _holders(variable, namespace)
    if len(names) != 1:
        subject = f"{' and '.join(names)} all hold" if names else "No global variable holds"
        raise UsageError(
            f'{subject} this {type_name(variable)}. Give one by name: share("sales"). Or name '
            'the value: share({"sales": VALUE}).'
        )
    if names[0] in (VARIABLES, WORKSPACE) and connection_type(namespace[names[0]]):
        raise UsageError(
            f"{names[0]} is the name of one of our own databases. Rename the variable."
        )
    return names[0]


def _open(data: SharedData, path: Path, init: bool) -> None:
    """Make the file at `path` the durable workspace, and close the previous one."""
    former = data.durable
    if former and former.is_at(path):
        return
    if former and former.path == path:  # it was deleted or replaced, and DuckDB goes by the path
        data.remove(WORKSPACE)
    data.durable = Durable(data.engine, path, init)
    if former:
        former.close()


class Sharing:
    """The handle that `share()` returns. It acts for the user, so it needs no flag or approval."""

    def __init__(self, runtime: Runtime, data: SharedData) -> None:
        self._runtime = runtime
        self.data = data

    def history(self) -> list[dict[str, Any]]:
        """Return the changes to shared data, newest first, and whether each can be undone."""
        stores = [workspace.store for workspace in self.data.workspaces().values()]
        lost = [store.lost_changes for store in stores]
        entries = self.data.history()
        if lost != [store.lost_changes for store in stores]:
            self._runtime.served.refresh()  # so that the panel stops offering Undo for them
        return entries

    def apply(self, plan_id: str) -> dict[str, Any]:
        """Apply a plan that a host has previewed, unless its tables have changed since."""
        with self._changing():
            return self.data.workspace_of(plan_id).apply(plan_id, USER)

    def undo(self, change_id: str | None = None) -> dict[str, Any]:
        """Take back a change, by default the latest, unless that would discard later work."""
        if change_id is None:
            latest = [
                change
                for workspace in self.data.workspaces().values()
                if (change := workspace.latest())
            ]
            if not latest:
                raise UsageError("There is no change that can be undone.")
            change_id = max(latest, key=lambda change: change.time).id
        with self._changing():
            return self.data.workspace_of(change_id).undo(change_id, USER)

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Update the card and the panel after a change, even one that is refused."""
        try:
            with _for_the_user():
                yield
        finally:
            self._runtime.served.refresh()

    @property
    def _durable(self) -> Durable:
        if self.data.durable is None:
            raise UsageError('No workspace is open. Use share(workspace="PATH", init=True).')
        return self.data.durable

    def tables(self) -> dict[str, int]:
        """Return the row count of each table in the durable workspace."""
        return self._durable.row_counts()

    def put(self, name: str, table: Any, *, replace: bool = False) -> None:
        """Copy a frame of any size into the durable workspace, as a change that can be undone."""
        durable = self._durable
        if (frame := as_frame(table)) is None:
            raise UsageError(
                f"put() takes a pandas, polars or Arrow table, not a {type_name(table)}."
            )
        with self._changing():
            if not replace and (reason := durable.why_not_free(name)):
                raise UsageError(f"In the workspace {reason}. Add replace=True to replace it.")
            self.data.workspaces()[WORKSPACE].put(name, durable.stage_frame(frame), USER)

    def get(self, name: str, library: Literal["pandas", "polars", "pyarrow"] | None = None) -> Any:
        """Copy a table of any size out of the durable workspace, as a frame."""
        with _for_the_user():
            table = self._durable.tables()[self._durable.resolve(name)]
            return self._durable.read_frame(table, frame_type(library)).value

    def __repr__(self) -> str:
        shared = (f"{entry['name']} ({entry['summary']})" for entry in self.data.summary())
        return f"<sharing {', '.join(shared) or 'nothing'}>"


@contextmanager
def _for_the_user() -> Iterator[None]:
    """Turn a `ToolError`, which is meant for hosts, into a cell's one-line `UsageError`."""
    try:
        yield
    except ToolError as error:
        raise UsageError(error.message) from None
