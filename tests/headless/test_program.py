"""Reading a notebook, and its parameters."""

import ast
import codecs

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_mcp.errors import UsageError
from jupyter_mcp.headless.program import as_source, read_notebook, with_parameters
from support.services import write_cells


@pytest.mark.parametrize(
    ("typed", "value"),
    [
        *[("7", 7), ("-7", -7), ("0.5", 0.5), ("1e3", 1000.0), ("True", True), ("None", None)],
        *[(text, text) for text in ("north", "01234", "true", "nan", "", "1+1", "C:\\new", "'")],
    ],
)
def test_a_value_is_a_number_a_constant_or_else_exactly_its_text(typed, value):
    found = ast.literal_eval(as_source(typed))
    assert (found, type(found)) == (value, type(value))


@given(st.text() | st.from_regex(r"[-+.\de_\n]{1,6}", fullmatch=True))
def test_no_value_becomes_code(typed):
    value = ast.literal_eval(as_source(typed))
    assert value in (typed, None, True, False) or float(value) == float(typed)


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["a", ("n = 1", "parameters"), "n"], ["a", "n = 1", "n = 2", "n"]),
        (["a", "n"], ["n = 2", "a", "n"]),
        (
            [("n = 1", "parameters"), "a", ("n = 9", "injected-parameters"), "n"],
            ["n = 1", "a", "n = 2", "n"],
        ),
    ],
)
def test_parameters_go_where_papermill_puts_them(tmp_path, cells, expected):
    program = read_notebook(write_cells(tmp_path / "a.ipynb", *cells))
    assert [cell.code for cell in with_parameters(program, {"n": "2"}).cells] == expected


@pytest.mark.parametrize(
    ("name", "said"), [("regoin", "never uses regoin"), ("a;b", "not a Python"), ("if", "not a")]
)
def test_a_parameter_that_can_have_no_effect_is_refused(tmp_path, name, said):
    program = read_notebook(write_cells(tmp_path / "a.ipynb", "region = 1"))
    with pytest.raises(UsageError, match=said):
        with_parameters(program, {name: "2"})


def test_a_notebook_saved_on_windows_reads_the_same(tmp_path):
    path = write_cells(tmp_path / "a.ipynb", "größe = 1\nx = 2")
    clean = read_notebook(path)
    path.write_bytes(codecs.BOM_UTF8 + path.read_bytes().replace(b", ", b",\r\n"))
    assert read_notebook(path) == clean


@pytest.mark.parametrize(
    "content",
    [None, b"", b"[]", b"print(1)", b'{"nbformat": 3}', "{}".encode("utf-16"), b"[" * 100_000],
    ids=lambda content: repr(content)[:20],
)
def test_a_file_that_is_no_notebook_is_named(tmp_path, content):
    if content is not None:
        (tmp_path / "a.ipynb").write_bytes(content)
    with pytest.raises(UsageError, match=r"a\.ipynb"):
        read_notebook(tmp_path / "a.ipynb")
