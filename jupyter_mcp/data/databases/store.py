"""The interface of a database that plans can change, and the records that it keeps.

`variables.py` and `durable.py` implement `Store`, and `changes/` works on any store. A table is
"frozen" when nothing can change it any more; plans hold only frozen tables.

A durable workspace stores `Plan`, `Change` and `History` as JSON. Their field names are part of its
file format.
"""

from abc import abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from jupyter_mcp.data.databases.database import EngineDatabase
from jupyter_mcp.data.frames.outcome import Outcome
from jupyter_mcp.data.lazy.kinds import Table
from jupyter_mcp.data.sql.engine import SqlSession
from jupyter_mcp.data.sql.names import no_such_table
from jupyter_mcp.errors import ToolError


class StoredTable(Protocol):
    """A table as a store represents it: a frame, or a version in a workspace file."""

    @property
    def rows(self) -> int: ...

    @property
    def size(self) -> int:
        """The approximate number of bytes that keeping the table takes."""
        ...


V = TypeVar("V", bound=StoredTable)


@dataclass(frozen=True)
class Plan(Generic[V]):
    """A previewed change, with the frozen tables from before and after the change.

    In `before` and `after`, None means that no table has the name.

    Attributes:
        kind: How the plan was made, such as "sql" or "put".
        summary: The SQL, or a short description for another kind of plan.
        report: The description of the change that the host gets.
        before: Each table that the plan read or wrote, as it was at the preview.
        after: Each table that the plan wrote, as it will be once the plan is applied.
    """

    id: str
    kind: str
    summary: str
    report: dict[str, Any]
    before: dict[str, V | None]
    after: dict[str, V | None]


@dataclass(frozen=True)
class Change(Generic[V]):
    """An applied plan, as an entry of the history.

    Attributes:
        tables: The report of each table, without sample rows.
        plan: The recovery point, which an undo needs. None once it is no longer kept.
    """

    id: str
    plan_id: str
    kind: str
    summary: str
    time: str
    caller: str
    tables: list[dict[str, Any]]
    plan: Plan[V] | None
    undone_at: str | None = None
    undone_by: str | None = None


@dataclass(frozen=True)
class History(Generic[V]):
    """The pending plans and the applied changes of a store, oldest first.

    A store replaces its history as a whole and never mutates it, so any thread may read it.
    """

    plans: tuple[Plan[V], ...] = ()
    changes: tuple[Change[V], ...] = ()

    def kept_tables(self) -> list[V]:
        """Return each table that a plan or a recovery point holds, once."""
        plans = [*self.plans, *(change.plan for change in self.changes if change.plan)]
        tables = [
            table for plan in plans for table in (*plan.before.values(), *plan.after.values())
        ]
        return list({table for table in tables if table})


class Store(EngineDatabase[V]):
    """A database that plans can change.

    Attributes:
        record: The store's plans and changes.
        patches_originals: Whether `stage` takes unchanged rows from the original table. If so, a
            preview does not have to copy those rows.
        lost_changes: The ids of the changes that could not be undone at the last check.
    """

    record: History[V]
    patches_originals = False
    lost_changes: frozenset[str] = frozenset()

    def row_counts(self) -> dict[str, int]:
        return {name: table.rows for name, table in self.tables().items()}

    def read_only_tables(self) -> Mapping[str, Table]:
        """Return the tables that a plan can read, but can neither write nor freeze."""
        return {}

    def no_such_table(self, name: str, names: Collection[str]) -> ToolError:
        """Return the error for SQL that uses the table `name`, which is not among `names`."""
        return no_such_table(name, names)

    def untyped_columns(self, table: V, names: Collection[str]) -> list[str]:
        """Return the columns among `names` that are VARCHAR only because they have no values."""
        return []

    def was_edited(self, table: V) -> bool:
        """Return True if an object in a cell was edited in place after `table` was frozen."""
        return False

    @abstractmethod
    def freeze(self, name: str, table: V) -> V:
        """Return a frozen form of `table`, which `tables()` has under `name`."""

    @abstractmethod
    def holds(self, name: str, table: V | None) -> bool:
        """Return True if the table `name` is identical to the frozen `table`.

        If `table` is None, return True if the name is free.
        """

    @abstractmethod
    def same(self, first: V, second: V) -> bool:
        """Return True if the two tables are identical."""

    @abstractmethod
    def why_not_free(self, name: str) -> str | None:
        """Return the reason why a new table cannot take `name`, or None if it can."""

    @abstractmethod
    def stage(
        self, session: SqlSession, outcome: Outcome, origin: V | None, read: Sequence[V]
    ) -> V:
        """Build a frozen table from a preview's outcome, without binding a name to the table.

        `origin` is the table before the change, or None for a new table. `read` lists all the
        tables that the plan read.
        """

    @abstractmethod
    def commit(self, record: History[V], tables: Mapping[str, V | None]) -> None:
        """Replace the history and bind each name to its table, atomically.

        A name whose table is None is removed.
        """
