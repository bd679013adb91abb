import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_mcp.hosts.jsonc import Json
from jupyter_mcp.hosts.toml import Toml

JSONC = Json(comments=True, trailing_commas=True)
ENTRY = {"command": "C:\\Zoë\\python.exe", "args": ["//", "/*"], "env": {"A": ""}}

texts = st.text('ab/*"\\,:{}[] é\n', max_size=6)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
gaps = st.sampled_from(["", " ", "\n", "\n\t", ' // note, "}\n', "/* note {, */", "\n/*note\n*/"])


@st.composite
def typed(draw, value):
    """`value` as someone might type it, with comments and trailing commas."""
    if isinstance(value, dict):
        items = [
            f"{json.dumps(key)}{draw(gaps)}:{draw(gaps)}{draw(typed(item))}"
            for key, item in value.items()
        ]
    elif isinstance(value, list):
        items = [draw(typed(item)) for item in value]
    else:
        return json.dumps(value)
    body = ",".join(draw(gaps) + item + draw(gaps) for item in items)
    body += ("," if items and draw(st.booleans()) else "") + draw(gaps)
    return f"{{{body}}}" if isinstance(value, dict) else f"[{body}]"


@given(st.dictionaries(texts, values, max_size=3), st.booleans(), texts, st.data())
def test_setting_a_member_changes_nothing_else_and_keeps_each_comment(rest, present, name, data):
    config = {"x": rest} | ({"servers": {"other": rest}} if present else {})
    text = data.draw(gaps) + data.draw(typed(config)) + data.draw(gaps)
    edited = JSONC.set(text, ["servers", name], ENTRY)
    assert JSONC.parse(edited) == config | {"servers": config.get("servers", {}) | {name: ENTRY}}
    assert edited.count("note") == text.count("note")


@given(st.dictionaries(texts, values, min_size=1, max_size=4), st.data())
def test_removing_a_member_changes_nothing_else(servers, data):
    name = data.draw(st.sampled_from(list(servers)))
    text = data.draw(typed({"servers": servers}))
    left = {key: value for key, value in servers.items() if key != name}
    assert JSONC.parse(JSONC.remove(text, ["servers", name])) == {"servers": left}


@given(st.dictionaries(texts, values, min_size=1, max_size=3), st.sampled_from([2, 4, "\t"]))
def test_plain_json_gets_its_own_indent_and_comes_back_to_the_byte(servers, indent):
    text = json.dumps({"servers": servers}, indent=indent, ensure_ascii=False)
    edited = Json().set(text, ["servers", "ours"], ENTRY)
    both = {"servers": servers | {"ours": ENTRY}}
    assert edited == json.dumps(both, indent=indent, ensure_ascii=False)
    assert Json().remove(edited, ["servers", "ours"]) == text


@pytest.mark.parametrize(
    "text",
    [
        "",
        'model = "a"',
        '[servers.a]\ncommand = "x"\n\n# note on b\n[b]\nc = 1\n',
        '[servers.a]\ncommand = "x"\n[b]\n[servers.c] # note\ncommand = "y"\n',
        'servers = { a = { command = "x" } } # note\n',
        'servers.a.command = "x"\n',
        '[servers]\na = { command = "x" }\n',
    ],
)
def test_toml_of_any_layout_takes_an_entry_and_gives_it_up(text):
    toml = Toml()
    before = toml.parse(text)
    edited = toml.set(text, ["servers", "ours"], ENTRY)
    edited = toml.set(edited, ["servers", "ours", "env", "B"], "2")
    ours = ENTRY | {"env": {"A": "", "B": "2"}}
    assert toml.parse(edited) == before | {"servers": before.get("servers", {}) | {"ours": ours}}
    removed = toml.remove(edited, ["servers", "ours"])
    assert toml.parse(removed) == before
    assert removed.count("note") == text.count("note")


def test_the_comment_above_a_toml_table_stays_with_that_table():
    toml, later = Toml(), "# about b\n[b]\nc = 1\n"
    edited = toml.set(f'[servers.a]\ncommand = "x"\n\n{later}', ["servers", "ours"], ENTRY)
    assert later in edited
    assert later in toml.remove(edited, ["servers", "a"])
