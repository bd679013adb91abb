"""Verifies, at first use, that DuckDB serializes plans and syntax trees in the expected format.

Neither format is stable, and a check that looks for a renamed key would silently find nothing to
refuse. So sample statements are serialized, and every key and name that the checks read must appear
in them. Code that starts to read another key or name must add it here.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import duckdb
from duckdb import DuckDBPyConnection as Cursor

from jupyter_mcp.data.sql.names import literal
from jupyter_mcp.errors import ToolError

_TABLE = """CREATE TABLE t (
    e ENUM('b', 'a'), s VARCHAR, z TIMESTAMPTZ, fine TIMESTAMPTZ_NS, i INTERVAL, n INTEGER,
    pair INTEGER[2], parts STRUCT(a INTEGER), keyed MAP(INTEGER, INTEGER)
)"""
_PLAN_SAMPLES = (
    """WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r WHERE n < 2)
    SELECT CASE WHEN e > 'é' THEN s ELSE e::VARCHAR END, list_transform([n], lambda x: x),
        unnest([1]), min(s) OVER (ORDER BY z), lag(s) OVER (), z - i, coalesce(s, NULL),
        pair, parts, keyed, fine
    FROM t WHERE n IN (FROM r) ORDER BY z""",
    "SELECT grouping(s), max(z) FROM t SEMI JOIN (VALUES (1)) v(k) ON k = n, range(n) GROUP BY s",
    "UPDATE t SET s = e",
    "INSERT INTO t(s) SELECT 'a' EXCEPT SELECT 'b' INTERSECT SELECT 'c' UNION SELECT 'd'",
    "CREATE TABLE u AS SELECT s FROM t",
    # With fewer values, DuckDB plans a PIVOT as plain aggregates.
    f"FROM t PIVOT (max(z) FOR n IN {tuple(range(21))} GROUP BY s)",
)
# For each kind of node, or else the key that holds it: the keys and the names that we read there.
_IN_PLANS = {
    "": "error plans",
    "LOGICAL_PROJECTION": "children expressions",
    "LOGICAL_FILTER": "children expressions projection_map",
    "LOGICAL_ORDER_BY": "children orders projections",
    "LOGICAL_WINDOW": "children expressions",
    "LOGICAL_UNNEST": "children expressions",
    "LOGICAL_AGGREGATE_AND_GROUP_BY": "children expressions groups grouping_functions",
    "LOGICAL_EXPRESSION_GET": "expressions",
    "LOGICAL_DUMMY_SCAN": "children",
    "LOGICAL_GET": "function_data returned_types names column_indexes projected_input qname",
    "LOGICAL_COMPARISON_JOIN": (
        "children conditions join_type left_projection_map right_projection_map SEMI MARK"
    ),
    "LOGICAL_MATERIALIZED_CTE": "children table_index",
    "LOGICAL_RECURSIVE_CTE": "children table_index",
    "LOGICAL_CTE_REF": "cte_index chunk_types",
    "LOGICAL_UNION": "children",
    "LOGICAL_EXCEPT": "children",
    "LOGICAL_INTERSECT": "children",
    "LOGICAL_PIVOT": "children bound_pivot",
    "LOGICAL_UPDATE": "children table_info columns expressions",
    "LOGICAL_INSERT": "children table_info",
    "LOGICAL_CREATE_TABLE": "children info",
    "BOUND_REF": "type BOUND_REF index return_type alias",
    "BOUND_COLUMN_REF": "type BOUND_COLUMN_REF return_type",
    "BOUND_CONSTANT": "type VALUE_CONSTANT value query_location",
    "BOUND_FUNCTION": (
        "type children qname return_type function_data query_location "
        "OPERATOR_CAST COMPARE_GREATERTHAN COMPARE_LESSTHAN"
    ),
    "BOUND_OPERATOR": "type children return_type OPERATOR_COALESCE",
    "BOUND_CASE": "type CASE_EXPR case_checks else_expr return_type",
    "BOUND_LAMBDA": "lambda_expr",
    "BOUND_UNNEST": "type BOUND_UNNEST child return_type",
    "BOUND_AGGREGATE": "children qname return_type",
    "BOUND_WINDOW": "children qname return_type WINDOW_LAG",
    "bound_pivot": "group_count pivot_values",
    "case_checks": "when_expr then_expr",
    "conditions": "left right comparison COMPARE_EQUAL",
    "orders": "null_order expression",
    "function_data": "table is_default_cast",
    "column_indexes": "index",
    "qname": "path __cast max",
    "value": "type value is_null",
    "return_type": (
        "id type_info ENUM VARCHAR INTERVAL LIST ARRAY STRUCT MAP TIMESTAMP_WITH_TIME_ZONE "
        "TIMESTAMPTZ_NS"
    ),
    "returned_types": "id",
    "type": "id",
    "type_info": "values",
    "table_info": "table columns",
    "info": "table columns",
    "columns": "columns name type",
}
_TREE_SAMPLES = (
    "WITH c AS (SELECT *, #1 FROM range(1)) SELECT x FROM t AS u(x) NATURAL JOIN c",
    "FROM t PIVOT (max(n) FOR s IN ('a'))",
)
_IN_TREES = {
    "": "error",
    "node": "type SELECT_NODE",
    "map": "key",
    "select_list": "type STAR POSITIONAL_REFERENCE column_names",
    "from_table": "type TABLE_FUNCTION PIVOT ref_type NATURAL",
    "qualified_name": "path",
    "left": "type BASE_TABLE table_name alias column_name_alias",
}


def serialized(cursor: Cursor, form: str, sql: str) -> str:
    """Return a statement as JSON: its bound plan if `form` is "plan", its syntax tree if "sql"."""
    [(text,)] = cursor.execute(f"SELECT json_serialize_{form}({literal(sql)})").fetchall()
    return str(text)


def require_known_plans() -> None:
    """Raise `ToolError` if the installed DuckDB's plans lack a key or name that the checks read."""
    if missing := _missing_from_plans():
        raise ToolError(
            f"DuckDB {duckdb.__version__} writes its plans in a form that jupyter_mcp does not "
            f"know (with no {missing[0]}), so SQL on time zones or ordered categories cannot be "
            "checked. The notebook's user can upgrade jupyter-mcp, or reinstall it to get a DuckDB "
            "that it supports.",
            "UNSUPPORTED_SQL",
        )


@cache
def _missing_from_plans() -> list[str]:
    with duckdb.connect(config={"threads": 1}) as database:
        database.execute(_TABLE)
        return _missing(database, "plan", _PLAN_SAMPLES, _IN_PLANS)


@cache
def knows_syntax_trees() -> bool:
    """Return whether DuckDB's syntax trees have every key and name that `references.py` reads."""
    with duckdb.connect(config={"threads": 1}) as database:
        return not _missing(database, "sql", _TREE_SAMPLES, _IN_TREES)


def _missing(
    cursor: Cursor, form: str, samples: Sequence[str], expected: Mapping[str, str]
) -> list[str]:
    """Serialize `samples`, and list the keys and names in `expected` that they do not contain."""
    found: dict[str, set[str]] = defaultdict(set)

    def collect(part: Any, owner: str) -> None:
        if isinstance(part, str):
            found[owner].add(part.replace(" ", "_"))
        elif isinstance(part, list):
            for item in part:
                collect(item, owner)
        elif isinstance(part, dict):
            is_operator = str(part.get("type")).startswith("LOGICAL_")
            owner = part["type"] if is_operator else part.get("expression_class", owner)
            found[owner].update(part)
            for key, child in part.items():
                collect(child, owner if isinstance(child, str) or key == "path" else key)

    for sql in samples:
        collect(json.loads(serialized(cursor, form, sql)), "")
    return [
        f"{word} in {owner or 'the result'}"
        for owner, words in expected.items()
        for word in words.split()
        if word not in found[owner]
    ]
