"""The tools as a host meets them, over stdio into a real kernel."""

import json
import queue

import pytest

from jupyter_mcp.data.limits import UNLIMITED, Limits
from jupyter_mcp.protocol.options import flag_for
from support.docs import examples
from support.hosts import HANDSHAKE, MODERN, RpcError, StdioHost, error_of, text_of
from support.programs import ROOT
from support.systems import needs

SETUP = """
import sqlite3
import pandas as pd
from jupyter_mcp.api.composition import the_runtime
from jupyter_mcp.api.sharing import current_sharing, share
from jupyter_mcp.data.limits import UNLIMITED, Limits
from jupyter_mcp.tools.approval import Approvals

for entry in [*current_sharing().data.variables.shared, "workspace"]:
    current_sharing().data.remove(entry)
current_sharing().data.engine.limits = Limits()
current_sharing().data.direct.entries = ()
approvals = Approvals(the_runtime())
the_runtime().served.providers["data"].approvals = approvals
sales = pd.DataFrame({"region": ["north", "south"], "amount": [15, 20]})
%mcp serve --allow-writes --allow-exec
%mcp share sales
"""
READING = {
    *("list_variables", "list_tables", "describe_table", "query", "workspace_inspect"),
    *("workspace_export", "workspace_preview", "workspace_plan", "workspace_history"),
    *("workspace_diff", "chart"),
}
PLANNING = {name for name in READING if name.startswith("workspace_")}
WRITING = {"workspace_apply", "workspace_import", "workspace_undo"}
EXECUTING = {"execute", "checkpoint", "run_python"}
ENDLESS = "SELECT count(*) FROM range(1000000000000) WHERE hash(range) = 1"
YES, NO = {"action": "accept", "content": {"value": True}}, {"action": "decline"}


@pytest.fixture
def served(served):
    served.kernel.run(SETUP)
    return served


@pytest.fixture(scope="module", params=[HANDSHAKE, MODERN])
def module_asker(request, _served):
    with StdioHost(_served.home, version=request.param, answer=print) as host:
        yield host


@pytest.fixture
def asker(module_asker):
    """A host that can ask. The test takes its `questions` and gives the `answers`."""
    host = module_asker
    host.questions, host.answers = queue.Queue(), queue.Queue()

    def answer(method, params):
        host.questions.put(params["message"])
        reply = host.answers.get(timeout=60)
        return reply() if callable(reply) else reply

    host.answer = answer
    return host


def amounts(served):
    return served.kernel.value("sales.amount.tolist()")


def plan(served, sql="UPDATE sales SET amount = amount + 1"):
    return served.json("workspace_preview", sql=sql)["plan_id"]


def test_each_flag_lists_its_tools_and_no_others(served):
    def listed():
        return served.host.tools().keys() & (READING | WRITING | EXECUTING)

    served.kernel.run("db = sqlite3.connect(':memory:')\n%mcp serve")
    assert listed() == READING - PLANNING
    with pytest.raises(RpcError):
        served.host.call("workspace_apply", plan_id=plan(served))
    served.kernel.run("%mcp serve --allow-writes")
    assert listed() == READING | WRITING
    served.kernel.run("%mcp serve --allow-exec")
    assert listed() == READING - PLANNING | {"run_python"}
    served.kernel.run("%mcp share db")
    assert listed() == READING - PLANNING | EXECUTING
    for name, tool in served.host.tools().items():
        if name in READING | EXECUTING:
            assert tool["annotations"]["readOnlyHint"] == (name in READING)
    served.kernel.run("%mcp remove db sales")
    assert listed() == {"run_python"}


def test_a_host_sees_what_was_shared_and_nothing_else(served):
    card = served.kernel.run("""
        rate, unshared, _scratch, costs = 0.2, [1], sales.copy(), sales.amount
        %mcp share rate --all
        later = sales.copy()
    """)
    assert "costs" in card.text
    variables = served.json("list_variables")["variables"]
    assert [variable["name"] for variable in variables] == ["sales", "rate", "costs"]
    assert variables[1]["description"] == "0.2"
    tables = served.json("list_tables")["tables"]
    assert [(table["name"], table["rows"]) for table in tables] == [("sales", 2), ("costs", 2)]
    assert served.json("describe_table", table="sales")["columns"][1]["max"] == 20
    assert served.json("query", sql="FROM sales", max_rows=1)["truncated"]
    assert error_of(served.host.call("query", sql="FROM later"))["code"] == "NOT_FOUND"
    assert len(served.json("query", sql="FROM range(5000)", max_rows=5000)["rows"]) == 1000
    exported = served.host.call("workspace_export", table="costs", format="csv")
    assert text_of(exported).split() == ["amount", "15", "20"]
    [schema] = served.host.request("resources/read", {"uri": "notebook://analysis/schema"})[
        "contents"
    ]
    assert json.loads(schema["text"])["tables"][1]["columns"] == [
        {"name": "amount", "type": "BIGINT"}
    ]


def test_a_variable_that_is_switched_off_is_out_of_reach(served):
    plan_id = plan(served)
    served.kernel.run("the_runtime().served.switch('variables', 'sales', False)")
    try:
        assert served.json("list_tables") == {"tables": []}
        assert (
            error_of(served.host.call("workspace_apply", plan_id=plan_id))["code"] == "STALE_PLAN"
        )
    finally:
        served.kernel.run("the_runtime().served.switch('variables', 'sales', True)")


def test_for_a_host_that_cannot_ask_the_flag_is_the_approval(served):
    plan_id = plan(served)
    assert served.json("workspace_plan", plan_id=plan_id)["tables"][0]["rows_updated"] == 2
    arguments = {"name": "workspace_apply", "arguments": {"plan_id": plan_id}}
    assert served.host.call("call_notebook_tool", **arguments)["isError"]
    change_id = served.json("change_notebook", **arguments)["change_id"]
    assert amounts(served) == [16, 21]
    assert served.json("workspace_inspect")["latest_change"]["change_id"] == change_id
    assert served.json("workspace_history")["changes"][0]["undoable"]
    assert served.json("workspace_diff", change_id=change_id)["tables"][0]["rows_added"] == 2
    assert "sales: 2 rows updated" in served.kernel.run("%mcp history").text
    assert change_id in served.kernel.run("%mcp undo").text
    assert amounts(served) == [15, 20]
    assert "undone by the notebook's user" in served.kernel.run("%mcp history").text


def test_each_change_waits_for_the_person_and_a_refusal_changes_nothing(served, asker):
    served.kernel.run("db = sqlite3.connect(':memory:')\n%mcp share db")
    state = "[*sales.amount], 'more' in dir(), [*db.execute('SELECT 1 FROM sqlite_master')]"

    def ask_twice(name, words, **arguments):
        before = served.kernel.value(state)
        asker.answers.put(NO)
        assert error_of(asker.call(name, **arguments))["code"] == "DECLINED"
        assert words in asker.questions.get_nowait()
        assert served.kernel.value(state) == before
        asker.answers.put(YES)
        receipt = json.loads(text_of(asker.call(name, **arguments)))
        asker.questions.get_nowait()
        assert served.kernel.value(state) != before
        if name != "execute":
            assert json.loads(text_of(asker.call(name, **arguments))) == receipt
            assert asker.questions.empty()
        return receipt

    receipt = ask_twice("workspace_apply", "SET amount = amount + 1", plan_id=plan(served))
    ask_twice("workspace_undo", "2 rows updated", change_id=receipt["change_id"])
    content = f"x\n{asker.version}"
    ask_twice("workspace_import", "1 row added", table="more", format="csv", content=content)
    ask_twice("execute", "CREATE TABLE t", database="db", sql="CREATE TABLE t (x)")
    assert served.json("checkpoint", database="db")["rows"]


@pytest.mark.parametrize(
    ("cell", "code"),
    [("sales.loc[0, 'region'] = 'east'", "STALE_PLAN"), ("%mcp serve", "FORBIDDEN")],
)
def test_cells_run_while_the_person_thinks_and_what_they_did_counts(served, asker, cell, code):
    asker.answers.put(lambda: served.kernel.run(cell) and YES)
    assert error_of(asker.call("workspace_apply", plan_id=plan(served)))["code"] == code
    assert amounts(served) == [15, 20]


def test_someone_at_the_notebook_is_asked_when_the_host_cannot(served):
    served.kernel.run(
        "asked = []; approvals._ask_in_notebook = lambda text, ctx: bool(asked.append(text))"
    )
    try:
        result = served.host.call("workspace_apply", plan_id=plan(served))
    finally:
        served.kernel.run("approvals._ask_in_notebook = lambda text, ctx: None")
    assert error_of(result)["code"] == "DECLINED"
    assert "2 rows updated" in served.kernel.value("asked[0]")


def test_the_question_names_the_host_the_columns_and_the_values(served, asker):
    asker.answers.put(YES)
    sql = "UPDATE sales SET amount = 30 -- double\nWHERE amount = 15"
    receipt = json.loads(text_of(asker.call("workspace_apply", plan_id=plan(served, sql))))
    assert asker.questions.get_nowait().splitlines() == [
        "test-host (owner) asks to change sales, in the notebook analysis. Approve?",
        "",
        "Approving will do this:",
        "sales: 1 row updated; columns updated: amount.",
        '  updated  region: "north", amount: 15 → 30',
        "A cell that repeats this change is added to the notebook, or by %mcp keep.",
        "",
        "The SQL (2 lines):",
        "    UPDATE sales SET amount = 30 -- double",
        "    WHERE amount = 15",
    ]
    asker.answers.put(YES)
    asker.call("workspace_undo", change_id=receipt["change_id"])
    question = asker.questions.get_nowait()
    assert "asks to undo a change to sales" in question
    assert "amount: 30 → 15" in question


@pytest.mark.parametrize(
    ("sql", "shown"),
    [
        ("DELETE FROM users", 'name: "ana", password: [REDACTED]'),
        ("UPDATE users SET password = upper(password)", "password: [REDACTED] → [REDACTED]"),
        ("UPDATE users SET name = 'bo'", 'password: [REDACTED], name: "ana" → "bo"'),
        ("ALTER TABLE users DROP password", "password: [REDACTED] → (no column)"),
        ("ALTER TABLE users RENAME password TO p; UPDATE users SET name = 'bo'", "p: [REDACTED]"),
    ],
)
def test_the_question_hides_the_values_of_secret_columns(served, asker, sql, shown):
    served.kernel.run("users = pd.DataFrame({'name': ['ana'], 'password': ['okapi']})")
    served.kernel.run("%mcp share users")
    asker.answers.put(YES)
    receipt = json.loads(text_of(asker.call("workspace_apply", plan_id=plan(served, sql))))
    asker.answers.put(YES)
    asker.call("workspace_undo", change_id=receipt["change_id"])
    applying, undoing = asker.questions.get_nowait(), asker.questions.get_nowait()
    assert shown in applying
    assert "okapi" not in (applying + undoing).lower()


@pytest.mark.parametrize(
    ("tool", "sql"),
    [
        ("chart", "SELECT n, password FROM users"),
        ("chart", "SELECT n, password AS p FROM users"),
        ("workspace_preview", "CREATE TABLE copied AS SELECT password AS p FROM users"),
    ],
)
def test_the_log_hides_a_secret_column_in_a_chart_or_a_preview(served, tool, sql):
    served.kernel.run("users = pd.DataFrame({'n': [1], 'password': ['okapi']})\n%mcp share users")
    spec = {"spec": {"mark": "bar", "encoding": {"y": {"field": "n"}}}} if tool == "chart" else {}
    assert "okapi" in text_of(served.host.call(tool, sql=sql, **spec))
    logged = served.kernel.value("the_runtime().log[-1].result")
    assert "[REDACTED]" in logged
    assert "okapi" not in logged


def test_a_recorded_cell_keeps_the_values_of_secret_columns_in_a_file(served):
    served.kernel.run("users = pd.DataFrame({'name': ['ana'], 'password': ['okapi']})")
    served.kernel.run("%mcp share users\n%mcp keep --discard")
    for sql in ("INSERT INTO users VALUES ('bo', 'tapir')", "UPDATE users SET name = 'cy'"):
        served.json("workspace_apply", plan_id=plan(served, sql))
    served.json("workspace_import", table="logins", format="csv", content="id,password\n1,tapir")
    cells = served.kernel.run("%mcp keep").text
    assert "tapir" not in cells
    assert cells.count("--file mcp_files/") == 2
    assert "SET name = 'cy'" in cells


@pytest.mark.parametrize("answer", [NO, {"action": "cancel"}, YES | {"content": {"value": False}}])
def test_after_a_refusal_the_flag_alone_approves_nothing(served, asker, answer):
    served.kernel.run("db = sqlite3.connect(':memory:')\n%mcp share db")
    change_id = served.json("workspace_apply", plan_id=plan(served))["change_id"]
    plan_id = plan(served)
    asker.answers.put(answer)
    asker.call("workspace_apply", plan_id=plan_id)
    served.kernel.run("%mcp serve --allow-writes --allow-exec")
    for name, arguments in [
        ("workspace_apply", {"plan_id": plan_id}),
        ("workspace_apply", {"plan_id": plan(served, "DELETE FROM sales")}),
        ("workspace_undo", {"change_id": change_id}),
        ("workspace_import", {"table": "other", "format": "csv", "content": "x\n1"}),
        ("execute", {"database": "db", "sql": "CREATE TABLE t (x)"}),
    ]:
        assert error_of(served.host.call(name, **arguments))["code"] == "DECLINED"
    assert amounts(served) == [16, 21]
    asker.answers.put(YES)
    asker.call("workspace_apply", plan_id=plan_id)
    assert amounts(served) == [17, 22]
    assert served.host.call("workspace_apply", plan_id=plan(served))["isError"]


def test_the_history_shows_the_sql_whole_with_its_lines(served):
    lines = [
        "UPDATE sales SET amount = 0 -- gaps",
        f"WHERE region = '{'a  b' * 2000}' -- x",
        "OR false",
    ]
    sql = f"{lines[0]}\n{lines[1]}\r{lines[2]}"
    served.json("workspace_apply", plan_id=plan(served, sql))
    assert served.json("workspace_history", limit=1)["changes"][0]["summary"] == sql
    shown = served.kernel.run("%mcp history").text
    assert [line.strip() for line in shown.splitlines()[-3:]] == lines


@pytest.mark.parametrize(
    ("code", "effect"),
    [
        ("sales = sales.head(1)", "sales: replaced"),
        ("await asyncio.sleep(0)\ndel sales", "sales: deleted"),
        ("alias.loc[0, 'amount'] = 0\n1 / 0", "sales: changed in place"),
        ("big.loc[0, 'x'] = 1", "big: may have changed"),
    ],
)
def test_the_history_lists_what_run_python_did_to_a_shared_frame(served, code, effect):
    served.kernel.run("alias = sales; big = pd.DataFrame({'x': range(2**21)})\n%mcp share big")
    served.host.call("run_python", code="sales.amount.sum()")
    assert "run_python" not in served.kernel.run("%mcp history").text
    served.host.call("run_python", code=code)
    assert effect in served.kernel.run("%mcp history").text
    [entry] = served.json("workspace_history", limit=1)["changes"]
    assert (entry["kind"], entry["summary"], entry["undoable"]) == ("run_python", code, False)
    undo = served.host.call("workspace_undo", change_id=entry["change_id"])
    assert error_of(undo)["code"] == "EXPIRED"


def test_the_history_lists_execute_and_keeps_its_sql_from_other_callers(served):
    served.kernel.run("db = sqlite3.connect(':memory:')\n%mcp share db")
    served.json("execute", database="db", sql="CREATE TABLE t (x)")
    assert "CREATE TABLE t (x)" in served.kernel.run("%mcp history").text
    served.kernel.run("current_sharing().data.direct.entries[-1]['caller'] = 'ana'")
    for seen in (served.json("workspace_history"), served.json("workspace_inspect", database="db")):
        assert "another caller's execute" in str(seen)
        assert "CREATE TABLE t (x)" not in str(seen)


@pytest.mark.parametrize(
    "columns",
    ["repeat('x', 100)", "repeat('語', 100)", ", ".join(f"1 AS column_{n}" for n in range(300))],
    ids=["ascii", "multibyte", "wide"],
)
def test_an_answer_that_is_too_long_stays_one_table_and_says_how_to_go_on(served, columns):
    answer = served.json("query", sql=f"SELECT range, {columns} FROM range(900)", max_rows=900)
    count = len(answer["rows"])
    assert next(iter(answer)) == "notice"
    assert f"OFFSET {count}." in answer["notice"]
    assert answer["truncated"]
    assert count > 10
    assert [row[0] for row in answer["rows"]] == list(range(count))


def test_a_change_whose_report_is_too_long_is_applied_whole(served):
    values = ", ".join(f"('region number {n}', {n})" for n in range(3000))
    report = served.json("workspace_preview", sql=f"INSERT INTO sales VALUES {values}")
    assert "only the start of the SQL" in report["notice"]
    assert served.json("workspace_plan", plan_id=report["plan_id"]) == report
    assert served.json("workspace_apply", plan_id=report["plan_id"])["tables"][0]["rows"] == 3002
    exported = served.host.call("workspace_export", table="sales")
    assert exported["_meta"]["jupyter-mcp/cut"]["total"] > len(values) // 2


def test_an_export_of_the_most_rows_fits_under_the_default_limits(served):
    served.kernel.run("sales = pd.DataFrame({'n': range(10_000), 'note': 'x' * 100})")
    exported = served.host.call("workspace_export", table="sales")
    assert exported["_meta"]["jupyter-mcp/cut"]["total"] > 10_000 * 100


@pytest.mark.parametrize("how", ["cancel", "interrupt"])
def test_a_running_query_can_be_stopped(served, how):
    served.kernel.run("""
        import sys, traceback
        def running():
            stacks = map(traceback.walk_stack, sys._current_frames().values())
            return [frame.f_code.co_qualname for stack in stacks for frame, _ in stack]
        def watch():
            while "SqlSession.perform" not in running():
                time.sleep(0.002)
            mark("running.flag")
        threading.Thread(target=watch).start()
        %mcp share --max-seconds 600
    """)
    number = served.host.begin("query", sql=ENDLESS)
    served.until("running.flag")
    if how == "cancel":
        served.host.cancel(number)
    else:
        served.kernel.interrupt()
        assert error_of(served.host.finish(number))["code"] == "CANCELLED"
    assert served.json("query", sql="SELECT sum(amount) FROM sales")["rows"] == [[35]]


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT list(a.range + b.range) FROM range(100000) a, range(100000) b",
        "SELECT count(DISTINCT (a.range, b.range)) FROM range(100000) a, range(100000) b",
        "SELECT length(repeat(region, 400000000)) FROM sales",
    ],
)
def test_a_runaway_query_is_stopped_and_the_kernel_lives(served, sql):
    served.kernel.run("%mcp share --max-memory-mb 64")
    assert error_of(served.host.call("query", sql=sql))["code"] == "OUT_OF_MEMORY"
    assert amounts(served) == [15, 20]
    assert served.kernel.value("len(bytes(2**31))") == 2**31
    assert served.json("query", sql="SELECT count(*) FROM sales")["rows"] == [[2]]


def test_whole_tables_move_in_and_out_of_a_workspace_past_the_limits(served):
    served.kernel.run("""
        import polars as pl
        shared = share(workspace="moving.duckdb", init=True, max_changed_rows=5)
        shared.put("big", pd.DataFrame({"x": range(50_000)}))
    """)
    arguments = {"sql": "DELETE FROM big WHERE x < 5", "database": "workspace"}
    served.json("workspace_apply", plan_id=served.json("workspace_preview", **arguments)["plan_id"])
    assert served.kernel.value("shared.get('big', 'polars')['x'].to_list() == [*range(5, 50_000)]")
    assert "replace=True" in served.kernel.attempt("shared.put('BIG', sales)").error
    assert (
        "nanoseconds"
        in served.kernel.attempt("shared.put('d', pd.to_timedelta(sales.amount))").error
    )
    served.kernel.run("shared.put('big', sales, replace=True)")
    assert served.kernel.value("shared.get('big').equals(sales)")
    assert served.kernel.value("shared.undo() and shared.tables()") == {"big": 49_995}
    assert served.kernel.value("share(workspace='moving.duckdb').tables()") == {"big": 49_995}


@needs("POSIX", "deleting a file that is open")
def test_a_workspace_whose_file_was_deleted_starts_anew(served):
    served.kernel.run("""
        share(workspace="anew.duckdb", init=True).put("old", sales)
        pathlib.Path("anew.duckdb").unlink()
        share(workspace="anew.duckdb", init=True).put("new", sales)
        %mcp remove workspace
    """)
    assert served.kernel.value("share(workspace='anew.duckdb').tables()") == {"new": 2}


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("%mcp share", "Say what to share"),
        ("%mcp share sails", "no variable sails"),
        ("%mcp share --init", "--workspace"),
        ("%mcp share --max-plans 0", "above 0"),
        ("%mcp undo change_1", "no plan or change"),
        ("share(sales=sales)", "no option sales"),
        ("share(sales.head())", "No global variable"),
        ("twin = sales; share(sales)", "sales and twin"),
    ],
)
def test_a_users_mistake_is_one_line(served, cell, words):
    failed = served.kernel.attempt(cell)
    assert failed.error.startswith("UsageError")
    assert words in failed.error


def test_run_python_gives_values_output_and_figures_and_leaves_the_history_alone(served):
    served.kernel.run("'mine'")
    state = "_, len(Out), len(In) - get_ipython().execution_count"
    before, count = served.kernel.value(state), served.kernel.run("pass").reply["execution_count"]

    def run(code):
        return served.host.call("run_python", code=code)["content"]

    assert [block["text"] for block in run("x = 20\nprint('hi')\nx + 1")] == ["21", "hi"]
    assert run("await asyncio.sleep(0, x)")[0]["text"] == "20"
    assert run("await asyncio.sleep(0)\nx += 1\nx")[0]["text"] == "21"
    assert run("%time x")[0]["text"] == "21"
    assert "image" in [block["type"] for block in run("sales.plot();")]
    assert "generator" in run("unread = (n for n in [1])\nunread")[0]["text"]
    assert served.kernel.run("pass").reply["execution_count"] == count + 1
    assert served.kernel.value(state) == before
    assert served.kernel.value("x, list(unread)") == (21, [1])
    assert "x + 1" in served.kernel.run("%mcp log").text


def test_run_python_gives_the_traceback_and_can_be_cancelled(served):
    error = error_of(served.host.call("run_python", code="print('so far')\nraise OSError('disk')"))
    assert "line 2" in error["message"]
    assert "OSError: disk" in error["message"]
    assert "jupyter_mcp" not in error["message"]
    assert error["details"] == {"output": "so far\n"}
    for code in ("1 +", "sys.exit(3)", "exit()", "input()"):
        served.host.call("run_python", code=code)
    number = served.host.begin("run_python", code="mark('in.flag'); until('never.flag')")
    served.until("in.flag")
    served.host.cancel(number)
    assert amounts(served) == [15, 20]


def test_run_python_alone_loads_no_database_and_polars_no_pandas(kernel, home):
    loaded = "[name for name in ('duckdb', 'pandas', 'pyarrow', 'numpy') if name in sys.modules]"
    kernel.run("import sys\n%mcp serve --allow-exec --allow-writes\n%mcp help")
    with StdioHost(home) as host:
        assert text_of(host.call("run_python", code=loaded)) == "[]"
        kernel.run("import polars as pl; t = pl.DataFrame({'x': [1]})\n%mcp share t")
        preview = json.loads(text_of(host.call("workspace_preview", sql="UPDATE t SET x = 2")))
        host.call("workspace_apply", plan_id=preview["plan_id"])
        host.call("workspace_import", table="u", format="csv", content="y\n3")
    assert kernel.value(f"t.item(), u.item(), {loaded}") == (2, 3, ["duckdb"])


def test_the_examples_in_the_docs_run(served):
    for example in examples("data.md"):
        served.kernel.run(example)
    for sql in examples("data.md", "sql"):
        served.json("workspace_preview", sql=sql)


def test_the_docs_list_each_tool_and_limit():
    page = (ROOT / "docs" / "data.md").read_text(encoding="utf-8")
    for name in READING | WRITING | EXECUTING:
        assert f"`{name}(" in page
    for name, default in vars(Limits()).items():
        shown = "a quarter" if name.endswith("mb") else f"{default:,} "
        shown = "no limit" if default == UNLIMITED else shown
        assert f"| `{flag_for(name)}` | {shown}" in page
