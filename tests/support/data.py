"""Shared data over a plain dict, for tests that need no kernel."""

from contextlib import contextmanager

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from jupyter_mcp import ToolError
from jupyter_mcp.data.databases.durable import Durable
from jupyter_mcp.data.formats.grids import Reading
from jupyter_mcp.data.formats.importing import Import
from jupyter_mcp.data.limits import Limits
from jupyter_mcp.data.shared import SharedData
from jupyter_mcp.data.sql.engine import Engine
from jupyter_mcp.data.sql.rows import Bounds

LIBRARIES = {"pandas": pd.DataFrame, "polars": pl.DataFrame, "pyarrow": pa.table}
needs_pandas_3 = pytest.mark.skipif(pd.__version__ < "3", reason="needs pandas' copy-on-write")

_ENGINE = Engine(Limits())  # one for all: starting DuckDB costs more than most tests


class Notebook:
    """Shares each of `variables`. `names` is its namespace."""

    def __init__(self, limits=None, recorder=None, **variables):
        self.names = dict(variables)
        self.data = SharedData(self.names, recorder=recorder)
        self.data.engine = self.data.variables.engine = _ENGINE
        _ENGINE.limits = Limits(**limits or {})
        self.data.variables.share(*variables)

    def open(self, path):
        """Open a durable workspace, or open it again."""
        self.data.remove("workspace")
        self.data.durable = Durable(_ENGINE, path, init=True)
        return self

    @property
    def workspace(self):
        return self.data.workspace(None)

    def query(self, sql, database=None, max_rows=1000):
        return self.data.database(database).select(sql, Bounds(max_rows))

    def rows(self, sql, database=None):
        return self.query(sql, database).rows

    def preview(self, sql):
        return self.workspace.preview(sql)

    def apply(self, plan):
        return self.workspace.apply(plan["plan_id"], "tester")

    def change(self, sql):
        return self.apply(self.preview(sql))

    def undo(self, receipt):
        return self.workspace.undo(receipt["change_id"], "tester")

    def load(self, content, form="csv", table="t", **reading):
        parsed = Import.read(table, form, content, Reading(**reading), _ENGINE.limits)
        parsed.propose(self.workspace)
        return self.workspace.apply(parsed.plan_id, "tester")


@contextmanager
def refused(code, *words):
    """Expects a `ToolError` with this code, or one of these, whose message has all the words."""
    with pytest.raises(ToolError) as caught:
        yield
    assert caught.value.code in code.split("|"), caught.value.message
    for word in words:
        assert word in caught.value.message
