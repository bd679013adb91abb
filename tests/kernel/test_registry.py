import os
import shutil
from contextlib import suppress
from pathlib import Path

import IPython
import pytest

from support.hosts import RpcError, StdioHost, error_of, text_of
from support.waiting import wait_for

FIXED = {"list_notebook_tools", "call_notebook_tool", "change_notebook", "get_notebook_result"}


def own_tools(served):
    return set(served.host.tools()) - FIXED


def test_only_what_was_named_is_served_and_it_sees_live_variables(served):
    served.kernel.run("rate = 2\ndef f(x: int): return x * rate\ndef hidden(): pass\n%mcp serve f")
    assert own_tools(served) == {"f"}
    assert served.json("f", x=4) == 8
    served.kernel.run("rate = 10")
    assert served.json("f", x=4) == 40
    with pytest.raises(RpcError) as refused:
        served.host.call("hidden")
    assert refused.value.code == -32602


def test_a_redefinition_brings_its_schema_and_keeps_its_options(served):
    served.kernel.run("@tool(name='renamed', read_only=True)\ndef f(x: int): return x")
    served.kernel.run("def f(word: str): return word.upper()")
    definition = served.host.tools()["renamed"]
    assert list(definition["inputSchema"]["properties"]) == ["word"]
    assert definition["annotations"] == {"readOnlyHint": True}
    assert text_of(served.host.call("renamed", word="a")) == "A"
    served.kernel.run("%mcp serve f")
    assert own_tools(served) == {"renamed"}


def test_a_new_decorator_replaces_the_old_name(served):
    served.kernel.run("@tool(name='first')\ndef f(): return 1")
    served.kernel.run("@tool(name='second')\ndef f(): return 2")
    assert own_tools(served) == {"second"}


@pytest.mark.parametrize("removal", ["del f", "%reset -f", "f = 3", "%mcp remove f"])
def test_a_withdrawn_tool_does_not_come_back_with_its_name(served, removal):
    served.kernel.run("def f(): return 1\n%mcp add f")
    served.kernel.run(removal)
    assert own_tools(served) == set()
    served.kernel.run("def f(): return 2")
    assert own_tools(served) == set()


def test_a_definition_that_cannot_be_served_is_explained_until_it_is_mended(served):
    served.kernel.run("def f(): return 1\n%mcp add f")
    served.kernel.run("def f(lock: threading.Thread): return 2")
    assert own_tools(served) == set()
    assert "Not served" in served.kernel.run("%mcp status").text
    served.kernel.run("def f(): return 3")
    assert served.json("f") == 3


def test_tools_made_in_a_loop_each_keep_their_own_function(served):
    cell = """
        from functools import partial
        for n in (1, 2, 3):
            def f(n=n): return n
            tool(name=f"def_{n}")(f)
            each = partial(pow, n, 2)
            tool(name=f"partial_{n}")(each)
    """
    for _ in range(2):
        served.kernel.run(cell)
        served.kernel.run("def each(): return 'never named'")
        assert [served.json(f"def_{n}") for n in (1, 2, 3)] == [1, 2, 3]
        assert [served.json(f"partial_{n}") for n in (1, 2, 3)] == [1, 4, 9]


def test_any_callable_is_served_under_the_name_of_its_variable(served):
    served.kernel.run("""
        from functools import lru_cache, partial
        class Model:
            def __init__(self, k): self.k = k
            def predict(self, x: int): return self.k * x
            def __call__(self, x: int): return -x
        model = Model(2)
        square = partial(pow, exp=2)
        double = lambda x: 2 * x
        @lru_cache
        @tool
        def cached(x: int): return x
        serve(double, square)
        %mcp add model model.predict
    """)
    assert own_tools(served) == {"model", "model_predict", "square", "double", "cached"}
    served.kernel.run("model = Model(5)")
    assert served.json("model_predict", x=2) == 10
    assert served.json("cached", x=1) == 1
    assert served.kernel.value("cached.cache_info().misses") == 1


def test_a_tool_that_redefines_another_takes_effect_with_no_cell_between(served):
    served.kernel.run("""
        def f(): return 1
        def swap():
            global f
            f = lambda: 2
        %mcp add f swap
    """)
    served.host.call("swap")
    assert served.json("f") == 2


def test_hundreds_of_decorators_in_one_cell_are_all_listed(served):
    served.kernel.run("\n".join(f"@tool\ndef f{n}(x: int): return x + {n}" for n in range(200)))
    assert len(own_tools(served)) == 200
    assert served.json("f199", x=1) == 200


def test_only_and_except_hide_and_refuse_until_a_name_is_given_again(served):
    served.kernel.run("def a1(): pass\ndef a2(): pass\ndef b(): pass")
    served.kernel.run("%mcp serve a1 a2 b --only 'a*' --except a2")
    assert own_tools(served) == {"a1"}
    with pytest.raises(RpcError):
        served.host.call("a2")
    served.kernel.run("%mcp add b")
    assert own_tools(served) == {"a1"}
    assert "Hidden     a2, b" in served.kernel.run("%mcp serve").text
    assert own_tools(served) == {"a1"}
    served.kernel.run("def a2(x: int): pass\n%mcp stop\n%mcp add b")
    wait_for(lambda: own_tools(served) == {"a1", "b"})
    served.kernel.run("%mcp serve --only 'a*'")
    assert own_tools(served) == {"a1", "a2"}


def test_a_hidden_function_stays_hidden_when_its_broken_definition_is_fixed(served):
    served.kernel.run("def f(): pass\n%mcp serve f --except f")
    served.kernel.run("def f(lock: threading.Thread): pass\n%mcp serve")
    served.kernel.run("def f(): pass")
    assert own_tools(served) == set()


def test_a_hidden_tool_that_no_variable_holds_comes_back_by_its_own_name(served):
    decorated = "@tool(name='admin_wipe')\ndef wipe(): pass\n"
    served.kernel.run(f"{decorated}serve(allow_exec=True, exclude=['admin_*', 'run_python'])")
    served.kernel.run(f"%mcp serve --allow-exec\n{decorated}")
    assert not own_tools(served) & {"admin_wipe", "run_python"}
    served.kernel.run("%mcp add admin_wipe run_python")
    assert own_tools(served) >= {"admin_wipe", "run_python"}


def test_a_deleted_runtime_folder_gets_its_announcement_back(served):
    served.kernel.run("def f(): pass\n%mcp add f")
    folder = Path(served.kernel.value("str(serve.__globals__['the_deployment']().folder)"))

    def put_a_file_in_its_place():
        with suppress(OSError):  # the kernel may be reading or making the folder
            shutil.rmtree(folder)
            folder.touch()
        return folder.is_file()

    wait_for(put_a_file_in_its_place)
    served.card("New hosts cannot find this notebook")
    folder.unlink()
    wait_for(lambda: list(folder.glob("*.json")))
    with StdioHost(served.home) as newcomer:
        assert "f" in newcomer.tools()


@pytest.mark.parametrize(
    ("change", "parameters"),
    [
        ("f.__defaults__ = (5,)", {"x": {"type": "integer", "default": 5}}),
        ("f.__annotations__['x'] = float", {"x": {"type": "number", "default": 1}}),
        ("f.__code__ = (lambda y: y).__code__", {"y": {"type": "number", "default": 1}}),
    ],
)
def test_a_function_that_is_changed_in_place_gets_its_new_schema(served, change, parameters):
    served.kernel.run("""
        import functools
        def f(x: int = 1): return x
        %mcp add f
        tool(name="wrapped")(functools.partial(functools.cache(f)))
    """)
    served.kernel.run(change)
    for name in ("f", "wrapped"):
        assert served.host.tools()[name]["inputSchema"]["properties"] == parameters


@pytest.mark.skipif(IPython.version_info < (9,), reason="its autoreload keeps old annotations")
@pytest.mark.parametrize("mode", ["2", "2 --full"])
def test_autoreload_brings_new_parameters_defaults_and_types(served, mode):
    name = f"pricing{len(mode)}"
    module = served.home / f"{name}.py"
    module.write_text("def quote(n: int, code: int = 2):\n    return n * code\n")
    served.kernel.run(f"%load_ext autoreload\n%autoreload {mode}")
    served.kernel.run(f"import {name}\nfrom {name} import quote\n%mcp add quote {name}.quote")
    module.write_text(
        "def quote(n: int, tax: float, code: str = 'a'):\n    return [n, tax, code]\n"
    )
    os.utime(module, (module.stat().st_mtime + 5,) * 2)
    served.kernel.run("%autoreload 0")
    for tool in ("quote", f"{name}_quote"):
        assert served.host.tools()[tool]["inputSchema"]["properties"] == {
            "n": {"type": "integer"},
            "tax": {"type": "number"},
            "code": {"type": "string", "default": "a"},
        }
        assert served.json(tool, n=1, tax=0.5) == [1, 0.5, "a"]


@pytest.mark.parametrize("base", ["BaseModel", "TypedDict", "Plain"])
def test_autoreload_brings_the_new_fields_of_a_class_inside_a_parameter(served, base):
    name = f"orders_{base.lower()}"
    module = served.home / f"{name}.py"
    source = (
        "from dataclasses import dataclass\nfrom pydantic import BaseModel\n"
        "from typing_extensions import TypedDict\nclass Plain: pass\n"
        f"{'@dataclass' * (base == 'Plain')}\nclass Line({base}):\n    n: int\n"
    )
    module.write_text(source)
    served.kernel.run("%load_ext autoreload\n%autoreload 2")
    served.kernel.run(f"from {name} import Line\n@tool\ndef f(lines: list[Line]): return lines")
    module.write_text(source + "    tax: float\n")
    os.utime(module, (module.stat().st_mtime + 5,) * 2)
    served.kernel.run("%autoreload 0")
    lines = served.host.tools()["f"]["inputSchema"]["properties"]["lines"]
    assert list(lines["items"]["properties"]) == ["n", "tax"]
    assert served.json("f", lines=[{"n": 1, "tax": 0.5}]) == [{"n": 1, "tax": 0.5}]


def test_a_rate_limit_refuses_with_the_time_to_wait(served):
    served.kernel.run("@tool(rate_limit='2/hour')\ndef f(): return 1")
    assert [served.json("f") for _ in range(2)] == [1, 1]
    error = error_of(served.host.call("f"))
    assert error["code"] == "RATE_LIMITED"
    assert 0 < error["details"]["retry_after"] <= 3600


def test_a_template_gives_typed_values_and_never_a_way_out_of_a_folder(served):
    served.kernel.run("""
        @resource("rows://{table}/{n}")
        def row(table: str, n: int): return [table, n + 1]
        @resource("files:///{+path}")
        def file(path: str): return path
    """)

    def read(uri):
        return served.host.request("resources/read", {"uri": uri})["contents"][0]["text"]

    assert read("rows://north%20east/4") == '["north east",5]'
    assert read("files:///a/b.txt") == "a/b.txt"
    escapes = ["../x", "a/%2e%2e/x", "/etc/passwd", "%2Fetc", "..%5Cx", "C:%5Cx"]
    for uri in ["rows://..%2Fx/1", "rows://%2Fetc/1", *(f"files:///{path}" for path in escapes)]:
        with pytest.raises(RpcError, match="not found"):
            read(uri)


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("@resource('no scheme')\ndef f(): pass", "URI with a scheme"),
        ("@resource('a://{x}')\ndef f(): pass", "{x} in a://{x} must name a parameter"),
        ("@resource('a://b')\ndef f(x): pass", "Nothing fills x"),
        ("@tool(name='two words')\ndef f(): pass", "cannot name a tool"),
        ("@tool\ndef call_notebook_tool(): pass", "one of our fixed tools"),
        ("@tool('name')\ndef f(): pass", 'name="name"'),
        ("@tool(executor='threads')\ndef f(): pass", 'must be "thread" or an Executor'),
        ("@tool(rate_limit='often')\ndef f(): pass", '"30/minute"'),
        ("serve(lambda: 1)", "has no name"),
        ("serve(prot=1)", "prot"),
        ("@tool(scopes=['a'])\ndef f(): pass\nserve(port=0, no_auth=True)", "f needs scopes"),
        ("serve(port=0, no_auth=True, allow_exec=True)", "cannot go with --allow-exec"),
    ],
)
def test_a_mistake_in_registering_is_one_line_with_the_fix(served, code, words):
    cell = served.kernel.attempt(code)
    assert cell.text.startswith("UsageError: ")
    assert words in cell.text
    assert "\n" not in cell.text


def test_a_dotted_name_follows_a_reloaded_module_and_a_patched_class(served):
    served.kernel.run("""
        import importlib
        pathlib.Path("pricing.py").write_text("def price(): return 1")
        importlib.invalidate_caches()
        import pricing
        class Model:
            def predict(self): return 1
        model = Model()
        %mcp add pricing.price model.predict
    """)
    assert served.json("pricing_price") == served.json("model_predict") == 1
    served.kernel.run("""
        pathlib.Path("pricing.py").write_text("def price(n: int): return n")
        importlib.reload(pricing)
        Model.predict = lambda self: 2
    """)
    assert served.json("pricing_price", n=2) == served.json("model_predict") == 2


def test_a_decorator_without_wraps_hides_neither_name_nor_parameters(served):
    served.kernel.run("""
        def doubled(function):
            def wrapper(*args, **kwargs): return 2 * function(*args, **kwargs)
            return wrapper
        @tool
        @doubled
        def f(n: int): return n
        @tool
        @doubled
        @doubled
        def g(n: int): return n
    """)
    assert own_tools(served) == {"f", "g"}
    assert (served.json("f", n="1"), served.json("g", n="1")) == (2, 4)


def test_a_tool_is_withdrawn_also_when_an_alias_of_it_takes_its_place_in_the_namespace(served):
    served.kernel.run("earlier = 1\ndef f(): pass\nalias = f\n%mcp add f")
    served.kernel.run("del earlier")
    assert own_tools(served) == {"f"}
    served.kernel.run("del f")
    assert own_tools(served) == set()


def test_the_first_of_many_tools_follows_autoreload_too(served):
    module = served.home / "first_of_many.py"
    module.write_text("def first(a: int): pass\n")
    served.kernel.run("%load_ext autoreload\n%autoreload 2")
    served.kernel.run("""
        from first_of_many import first
        tool(first)
        for n in range(501):
            tool(name=f"t{n}")(lambda: 1)
    """)
    module.write_text("def first(b: int): pass\n")
    os.utime(module, (module.stat().st_mtime + 5,) * 2)
    served.kernel.run("%autoreload 0")
    assert list(served.host.tools()["first"]["inputSchema"]["properties"]) == ["b"]
