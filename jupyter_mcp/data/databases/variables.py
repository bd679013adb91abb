"""The notebook's shared variables, as a database that SQL can read and plans can change."""

import builtins
import keyword
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

from jupyter_mcp.data.databases.store import History, Store
from jupyter_mcp.data.frames.frame import Frame
from jupyter_mcp.data.frames.libraries import as_frame, frame_type
from jupyter_mcp.data.frames.new_values import copied_objects
from jupyter_mcp.data.frames.outcome import Outcome
from jupyter_mcp.data.lazy.kinds import Table, tables_in
from jupyter_mcp.data.sql.categories import Orders
from jupyter_mcp.data.sql.engine import Engine, SqlSession
from jupyter_mcp.data.sql.names import find
from jupyter_mcp.data.sql.references import Words
from jupyter_mcp.data.sql.zone_names import known_to_python
from jupyter_mcp.kernel.interrupts import shielded

_UNDEFINED = object()


class Variables(Store[Frame]):
    """A store whose tables are the shared frames in a Python namespace.

    Attributes:
        shared: The names that the user shared, and the names that a change created. The tuple is
            replaced and never mutated, so any thread may read it.
        given: Values that were shared under a name, without a variable. A name is never both here
            and in `shared`. The dict too is replaced and never mutated.
        is_hidden: Returns True for a name that hosts must not see, even if it is shared.
        twin: Another store over the same namespace: hosts have one, and `%%mcp_sql` has one. Each
            must know which indexes only hold row numbers after the other's changes.
    """

    patches_originals = True

    def __init__(
        self,
        engine: Engine,
        namespace: dict[str, Any],
        is_hidden: Callable[[str], bool] = lambda name: False,
    ) -> None:
        super().__init__(engine)
        self.namespace = namespace
        self.is_hidden = is_hidden
        self.shared: tuple[str, ...] = ()
        self.given: dict[str, Any] = {}
        self.record = History()
        self.twin: Variables | None = None

    def share(self, *names: str) -> None:
        self.shared = tuple(dict.fromkeys((*self.shared, *names)))
        self.given = {name: value for name, value in self.given.items() if name not in names}

    def give(self, values: Mapping[str, Any]) -> None:
        """Share values that have no variable, in place of any shared variables of these names."""
        self.withdraw(*values)
        self.given = {**self.given, **values}

    def withdraw(self, *names: str) -> None:
        self.shared = tuple(name for name in self.shared if name not in names)
        self.given = {name: value for name, value in self.given.items() if name not in names}

    def values(self) -> dict[str, Any]:
        """Return the shared variables that are defined and not hidden, by name."""
        found = ((name, self.namespace.get(name, _UNDEFINED)) for name in self.shared)
        return {
            name: value
            for name, value in found
            if value is not _UNDEFINED and not self.is_hidden(name)
        }

    def tables(self) -> dict[str, Frame]:
        """Return the shared variables that are frames, by name."""
        frames = {
            name: frame for name, value in self.values().items() if (frame := as_frame(value))
        }
        for change in (*self.record.changes, *(self.twin.record.changes if self.twin else ())):
            plan = change.plan
            if plan is None:
                continue
            for name, made in (*plan.before.items(), *plan.after.items()):
                if made and name in frames:
                    frames[name].inherit_index_role(made)
        return frames

    def read_only_tables(self) -> dict[str, Table]:
        """Return the shared tables that are not a frame in a variable, so cannot be rebound."""
        given = self.given_values()
        values = self.values() | given
        return {
            label: table
            for name, value in values.items()
            if name in given or not as_frame(value)
            for label, table in tables_in(name, value)
            if label == name or label not in values
        }

    def read_only_holders(self, words: Collection[str]) -> set[str]:
        """Return the shared names that hold a read-only table named in the lower-case `words`."""
        values = self.values() | self.given_values()
        wanted = {label for label in self.read_only_tables() if label.lower() in words}
        return {
            name
            for name, value in (values.items() if wanted else ())
            if wanted.intersection(dict(tables_in(name, value)))
        }

    def given_values(self) -> dict[str, Any]:
        """Return the values in `given` that are not hidden, by name."""
        return {name: value for name, value in self.given.items() if not self.is_hidden(name)}

    def attach(self, session: SqlSession, name: str, table: Frame, words: Words = None) -> Orders:
        return table.attach(session.cursor, name, words)

    def zones(self, table: Frame) -> Mapping[str, str]:
        return table.zones()

    def untyped_columns(self, table: Frame, names: Collection[str]) -> list[str]:
        columns = table.columns({name.lower() for name in names})
        return [name for name in names if table.is_untyped(columns[name])]

    def was_edited(self, table: Frame) -> bool:
        return table.was_edited()

    def freeze(self, name: str, table: Frame) -> Frame:
        plans = (*(change.plan for change in self.record.changes), *self.record.plans)
        kept = (plan.after.get(name) or plan.before.get(name) for plan in reversed(plans) if plan)
        return table.copy(earlier=next(filter(None, kept), None))

    def holds(self, name: str, table: Frame | None) -> bool:
        if table is None:
            return name not in self.namespace
        now = as_frame(self.values().get(name))
        return now is not None and self.same(table, now)

    def same(self, first: Frame, second: Frame) -> bool:
        return type(first.value) is type(second.value) and first.same_as(second)

    def why_not_free(self, name: str) -> str | None:
        if not name.isidentifier() or keyword.iskeyword(name) or name.startswith("_"):
            return "it becomes a variable, so it needs a Python name that starts with a letter"
        if name in self.namespace:
            return "the notebook has a variable of that name"
        if name in self.given or find(name, self.read_only_tables()):
            return "a read-only table has that name"
        return "that is a builtin of Python" if hasattr(builtins, name) else None

    def stage(
        self, session: SqlSession, outcome: Outcome, origin: Frame | None, read: Sequence[Frame]
    ) -> Frame:
        """Patch the original frame, or build a new frame in the library of the frames read."""
        session.use_zone(known_to_python(session.zone))
        if origin:
            return origin.patched(outcome).noting_untouched(outcome, origin)
        return self.new_frame_type(read).create(outcome).with_objects(copied_objects(outcome, read))

    def new_frame_type(self, read: Sequence[Frame]) -> type[Frame]:
        """Choose the library of a new table, given the frames that its plan read."""
        relatives = [*read, *self.tables().values()]
        return type(relatives[0]) if relatives else frame_type()

    def commit(self, record: History[Frame], tables: Mapping[str, Frame | None]) -> None:
        # The user gets copies, so that a later edit in place cannot alter a recovery point.
        bound = {
            name: table.value_for_user(as_frame(self.namespace.get(name)))
            for name, table in tables.items()
            if table
        }
        freed = [name for name in tables if name not in bound]
        with shielded():
            self.namespace.update(bound)
            for name in freed:
                self.namespace.pop(name, None)
            self.share(*bound)
            self.withdraw(*freed)
            self.record = record
