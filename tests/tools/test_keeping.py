"""Changes become cells, and Restart and Run All gives the same frames."""

import json
import random
import stat
from string import ascii_lowercase

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from IPython.core.inputtransformer2 import TransformerManager

from jupyter_mcp.data.sql_cells import read_body, unrepeatable, write_cell
from jupyter_mcp.protocol.auth.tokens import owner_token
from jupyter_mcp.tools import journal
from jupyter_mcp.tools.journal import Journal, JournalEntry
from jupyter_mcp.tools.placement import place
from support.cells import saved_cells, succeed, write_notebook
from support.data import Notebook
from support.docs import examples
from support.hosts import HttpHost, text_of
from support.kernels import SERVER
from support.servers import JupyterServer
from support.waiting import wait_for

LIBRARIES = ("pd", "pl", "pa")
LOAD = """import pandas as pd, polars as pl, pyarrow as pa, pickle
columns = {"id": list(range(12)), "n": [1.5, None, 3.0] * 4, "s": ["a", "b", None] * 4}
t_pd, t_pl, t_pa = pd.DataFrame(columns), pl.DataFrame(columns), pa.table(columns)"""
SERVE = "%mcp serve --allow-writes --allow-exec\n%mcp share t_pl t_pd t_pa"
FRAMES = "{name: value for name, value in globals().items() if name[:2] == 't_'}"
COMPARE = f"""
before, after = pickle.load(open("frames.pickle", "rb")), {FRAMES}
assert before.keys() == after.keys()
for name, frame in before.items():
    assert type(frame) is type(after[name]), name
    if isinstance(frame, pd.DataFrame):
        pd.testing.assert_frame_equal(frame, after[name], check_exact=True)
    else:
        assert frame.schema == after[name].schema and frame.equals(after[name]), name
"""


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    server = JupyterServer(tmp_path_factory.mktemp("home"))
    yield server
    server.close()


def call(host, tool, **arguments):
    return json.loads(succeed(host, tool, **arguments))


def apply(host, sql):
    return call(
        host, "workspace_apply", plan_id=call(host, "workspace_preview", sql=sql)["plan_id"]
    )


def random_sql(chance, table, step, kind):
    number = chance.randrange(12)
    return [
        f"UPDATE {table} SET n = coalesce(n, 0) * 2 + {step} WHERE id % 3 = {number % 3}",
        f"UPDATE {table} SET s = 'x\r\n>>> \\n {step}' WHERE id > {number}",
        f"DELETE FROM {table} WHERE id = {number}",
        f"INSERT INTO {table} (id, s) VALUES ({step + 100}, '$HOME {{id}}')",
        f"ALTER TABLE {table} ADD COLUMN c{step} INTEGER DEFAULT {number}",
        f"CREATE TABLE t_{step} AS FROM {table} WHERE id >= {number}",
        f"UPDATE {table} SET n = (SELECT sum(n) FROM t_{chance.choice(LIBRARIES)})",
        f"CREATE OR REPLACE TABLE {table} AS SELECT *, n * {number} AS d{step} FROM {table}",
        f"CREATE OR REPLACE TABLE {table} AS FROM {table} WHERE id <> {number} ORDER BY -id",
    ][kind]


def test_restart_and_run_all_repeats_random_changes_and_undos(jupyter):
    path = write_notebook(jupyter.home / "random.ipynb", load=LOAD, serve=SERVE, last="1")
    kernel = jupyter.open(path.name)
    kernel.run(LOAD), kernel.run(SERVE)
    chance = random.Random(16)
    with HttpHost(f"{jupyter.url}mcp", jupyter.token) as host:
        wait_for(lambda: "workspace_apply" in host.tools())
        call(
            host,
            "workspace_import",
            table="t_small",
            format="csv",
            content="a;b\r\n1,5;x",
            decimal=",",
        )
        large = "word\n" + "\n".join([ascii_lowercase] * 500)
        call(host, "workspace_import", table="t_large", format="csv", content=large)
        # The undone change was read by a later one, so its cell must stay.
        read = apply(host, "UPDATE t_pd SET n = 7")
        apply(host, "CREATE TABLE t_copy AS FROM t_pd")
        assert "cell too" in call(host, "workspace_undo", change_id=read["change_id"])["notebook"]
        for step, kind in enumerate(chance.sample(range(9), counts=[2] * 9, k=18)):
            receipt = apply(host, random_sql(chance, f"t_{LIBRARIES[step % 3]}", step, kind))
            kept, _, advice = receipt["notebook"].partition(". ")
            assert kept.removesuffix(".") == f"Kept as cell {receipt['change_id']}"
            assert advice.endswith(f"%mcp share t_{step}") if kind == 5 else not advice
            if chance.random() < 0.3:
                changes = call(host, "workspace_history", limit=4)["changes"]
                free = [each for each in changes if each["undoable"] and "undo_first" not in each]
                call(host, "workspace_undo", change_id=chance.choice(free)["change_id"])
        for code, is_mentioned in [("print(t_pd.head())", False), ("t_pd = t_pd[:]", True)]:
            succeed(host, "run_python", code=code)
            assert (
                "run_python" in apply(host, "UPDATE t_pd SET n = -n")["notebook"]
            ) == is_mentioned
        kernel.run("%mcp keep --discard")
        kernel.run("%mcp keep --manual")
        waiting = apply(host, "UPDATE t_pl SET n = n - 1")
        assert "%mcp keep" in waiting["notebook"]
        assert waiting["change_id"] not in saved_cells(path)
        assert "Added 1 cell" in kernel.run("%mcp keep").text
        assert waiting["change_id"] in saved_cells(path)
        kernel.run("%mcp keep --auto")
        latest = apply(host, "UPDATE t_pa SET n = n + 1")["change_id"]
        edited, removed = (apply(host, f"DELETE FROM t_{name}") for name in ("pd", "pl"))
        call(host, "workspace_undo", change_id=removed["change_id"])
        text = path.read_text()
        path.write_text(text.replace('"DELETE FROM t_pd"', '"DELETE FROM t_pd WHERE false"'))
        assert (
            "was edited" in call(host, "workspace_undo", change_id=edited["change_id"])["notebook"]
        )
    cells = saved_cells(path)
    assert list(cells)[:2] + list(cells)[-1:] == ["load", "serve", "last"]
    assert edited["change_id"] in cells
    assert removed["change_id"] not in cells
    assert ascii_lowercase not in path.read_text()
    assert "did nothing" in kernel.run(cells[latest].source).text
    kernel.run(f"pickle.dump({FRAMES}, open('frames.pickle', 'wb'))")
    jupyter.api.post(f"api/kernels/{kernel.kernel_id}/restart").raise_for_status()
    kernel = jupyter.attach(kernel.kernel_id)
    for _ in range(2):  # Run All must also work a second time
        for cell in cells.values():
            if cell.id != "serve":
                assert kernel.finish(kernel.client.execute(cell.source)).error is None
        kernel.run(COMPARE)


def test_work_that_no_cell_holds_survives_a_restart(home, kernel):
    setup = examples("keep.md")[0]
    for source in examples("keep.md"):
        kernel.run(source)
    assert kernel.value("totals.values.tolist(), len(sales)") == (
        [["north", 120], ["south", 90]],
        2,
    )
    assert "south" in kernel.run("%%mcp_sql\nFROM sales -- all of it").text
    kernel.run("import pathlib\nfile = pathlib.Path('sales.csv')\nsales.to_csv(file)")
    kernel.run("%%mcp_sql -o both\nSELECT count(*) FROM file, sales")
    assert kernel.value("both.values.tolist()") == [[4]]
    assert "revenue" in kernel.run("%%mcp_sql\nDESCRIBE sales;").text
    assert "north" in kernel.run("%%mcp_sql\nPIVOT sales ON region USING sum(revenue)").text
    assert "one query" in kernel.attempt("%%mcp_sql\nSELECT 1; SELECT 2").text
    assert "no file" in kernel.attempt("%%mcp_sql\nFROM read_csv('sales.csv')").text
    assert (
        "nope"
        in kernel.attempt("%%mcp_sql --creates totals\nCREATE TABLE totals AS FROM nope").text
    )
    assert kernel.value("len(totals)") == 2
    for sql, cause in {
        "FROM nope": "no variable nope",
        "UPDATE nope SET x = 1": "no variable nope",
        "DELETE FROM pathlib": "pathlib is of type module",
        "EXPLAIN FROM sales": "SELECT can run here, and this is none of them: EXPLAIN",
    }.items():
        assert cause in kernel.attempt(f"%%mcp_sql\n{sql}").text
    kernel.run("%mcp serve --allow-writes --allow-exec --port 0\n%mcp share sales")
    with HttpHost(kernel.value(f"{SERVER}.url"), owner_token()) as host:
        assert call(host, "workspace_history")["changes"] == []
        assert "%mcp keep" in apply(host, "UPDATE sales SET revenue = 1 + random() * 0")["notebook"]
        undone = apply(host, "DELETE FROM sales")
        call(host, "workspace_undo", change_id=undone["change_id"])
        succeed(host, "run_python", code="rate = 3\npassword = 'hunter2hunter2'")
        assert "ZeroDivision" in text_of(host.call("run_python", code="1 / 0"))
    files = list(home.glob("**/mcp/journal/*/*"))
    assert [stat.S_IMODE(file.stat().st_mode) for file in files] == [0o600] * 2
    kernel.restart()
    assert "1 change and 1 run_python call" in kernel.run("%mcp serve").text
    _, change, code = kernel.run("%mcp keep").text.split("─" * 40 + "\n")
    assert "because of: random" in change
    assert "rate = 3" in code
    assert "hunter2" not in code
    kernel.run(setup), kernel.run(change)
    assert kernel.value("sales.revenue.tolist()") == [1, 1, 1]
    write_notebook(kernel.path, pasted=change)
    assert "restart: 1 run_python call" in kernel.run("%mcp serve").text
    assert not kernel.value("'nbformat' in __import__('sys').modules")  # it is slow to import
    kernel.run("%mcp keep --discard")
    assert not any(file.exists() for file in files)


@given(
    st.lists(
        st.sampled_from(
            [
                *"\n\r\x0c\u2028\u202e\\ \t'\"éa?",
                "--",
                "-- ",
                ">>> ",
                "... ",
                "In [1]: ",
                "%%bash",
                "!",
            ]
        )
    )
)
@example(["'a\n", "  \n", "\t\n", "\u3000\n", "b'"])
def test_any_text_of_a_host_reaches_the_magic_unchanged(pieces):
    text = "".join(pieces) + "x"
    calls = []
    shell = type("Shell", (), {"run_cell_magic": lambda _, *call: calls.append(call)})
    source = write_cell([], ["change_1: by a\n!caller"], text)
    exec(TransformerManager().transform_cell(source), {"get_ipython": shell})
    [(magic, line, body)] = calls
    assert (magic, *read_body(body, "--escaped" in line)) == ("mcp_sql", "change_1", text + "\n")


def test_sql_that_would_not_repeat_is_noticed():
    sql = (
        "SELECT NOW (), current_date, 'random()', today, age(a, b) FROM t USING SAMPLE 5 -- uuid()"
    )
    assert unrepeatable(sql) == ["now", "current_date", "using sample"]


@pytest.mark.parametrize(
    ("ran", "index"),
    [("0", 1), ("012", 3), ("0120", 3), ("01234", 5), ("012340", 4), ("", 6)],
)
def test_a_cell_goes_after_the_last_run_and_below_what_uses_its_table(ran, index):
    sources = ["t = 1", "def f(): t.pop()", "f()", "print(t)", "other = 2", "t.never_run()"]
    cells = [
        {"id": source, "cell_type": "code", "source": source, "execution_count": None}
        for source in sources
    ]
    assert place(cells, ["", *(sources[int(at)] for at in ran)], ["t"], (), ()) == index


def test_the_journal_is_bounded_by_kind_and_leaves_other_versions_alone(home, monkeypatch):
    monkeypatch.setattr(journal, "MAX_ENTRIES", 2)
    stored = Journal("a.ipynb")
    for number, kind in enumerate(["change", "code", "code", "code"]):
        stored.add(JournalEntry(str(number), kind, number, "", "x", [], "", 0))
    [file] = home.glob("**/mcp/journal/*/0.json")
    assert json.loads(file.read_text())["version"] == 1
    file.with_name("later.json").write_text(
        file.read_text().replace('"version": 1', '"version": 2')
    )
    file.with_name("damaged.json").write_text("{")
    assert [entry.id for entry in Journal("a.ipynb").entries] == ["0", "2", "3"]
    assert Journal("b.ipynb").entries == ()


def test_columns_keep_their_values_in_a_change_after_a_delete_left_gaps_in_the_index():
    notebook = Notebook(t=pd.DataFrame({"id": [1, 2, 3], "n": [4, 5, 6], "s": [7, 8, 9]}))
    notebook.change("DELETE FROM t WHERE id = 2")
    notebook.change("UPDATE t SET id = 0")
    assert notebook.names["t"].to_numpy().tolist() == [[0, 4, 7], [0, 6, 9]]
