import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jupyter_mcp.gateway.framing import Lines, Malformed, check, parse
from jupyter_mcp.gateway.settings import MCPGateway

SETTINGS = MCPGateway(max_message_bytes=1000, max_depth=10, max_batch=3)


def refusal(data):
    with pytest.raises(Malformed) as caught:
        check(parse(data, SETTINGS))
    return caught.value.reply


def nested(levels):
    """A request that nests `levels` deep in all."""
    inner = b"[" * (levels - 2) + b"]" * (levels - 2)
    return b'{"jsonrpc":"2.0","id":7,"method":"ping","params":{"a":' + inner + b"}}"


def test_a_message_at_the_depth_limit_passes():
    assert check(parse(nested(10), SETTINGS))


@pytest.mark.parametrize("levels", [11, 400])
def test_a_message_past_the_depth_limit_is_refused_under_its_id(levels):
    reply = refusal(nested(levels))
    assert reply["id"] == 7
    assert "max_depth" in reply["error"]["message"]


def test_brackets_in_text_are_not_nesting():
    message = {"jsonrpc": "2.0", "id": 1, "method": "[{" * 100}
    assert parse(json.dumps(message).encode(), SETTINGS) == message


@pytest.mark.parametrize(
    ("members", "found"),
    [
        ({"jsonrpc": "2.0", "id": "a-1", "params": ...}, "a-1"),
        ({"params": ..., "jsonrpc": "2.0", "id": 12}, 12),
        ({"params": ..., "id": 12, "jsonrpc": "2.0"}, 12),
        ({"jsonrpc": "2.0", "params": ...}, None),
    ],
)
def test_a_message_that_is_too_large_is_refused_under_its_own_id(members, found):
    params = {"id": 98, "text": "x" * 2000, "more": {"a": 1, "id": 99}}
    reply = refusal(json.dumps(members | {"params": params}).encode())
    assert reply["id"] == found
    assert "1,000 bytes" in reply["error"]["message"]


@pytest.mark.parametrize(
    ("data", "code"),
    [
        (b"{", -32700),
        (b'"\xff"', -32700),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":NaN}}', -32700),
        (b"[]", -32600),
        (b"[1,2,3,4]", -32600),
        (b"7", -32600),
        (b'{"id":1,"method":"ping"}', -32600),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', -32600),
        (b'{"jsonrpc":"2.0","id":true,"method":"ping"}', -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":5}', -32600),
        (b'{"jsonrpc":"2.0","id":1,"method":"ping","params":[]}', -32600),
        (b'{"jsonrpc":"2.0","id":[],"error":{}}', -32600),
    ],
)
def test_what_is_not_json_rpc_gets_its_error(data, code):
    assert refusal(data)["error"]["code"] == code


def test_a_byte_order_mark_and_a_carriage_return_are_fine():
    assert check(parse(b'\xef\xbb\xbf{"jsonrpc":"2.0","id":1,"method":"ping"}\r', SETTINGS))


@given(st.lists(st.integers(0, 3000), max_size=6), st.integers(1, 1500))
def test_lines_do_not_depend_on_how_the_stream_is_cut(lengths, chunk):
    stream = b"".join(b"1" * length + b"\n" for length in lengths)
    lines = Lines(SETTINGS)
    found = [
        line for at in range(0, len(stream), chunk) for line in lines.feed(stream[at:][:chunk])
    ]
    sizes = [1001 if isinstance(line, Malformed) else min(len(line), 1001) for line in found]
    assert sizes == [min(length, 1001) for length in lengths if length]
