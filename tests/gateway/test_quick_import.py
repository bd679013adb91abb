"""The shortcuts by which `jupyter mcp stdio` starts quickly, and what they assume of libraries."""

import subprocess
import sys

from support.hosts import HANDSHAKE

CHECKS = f"""
import gc, sys
from jupyter_mcp.gateway.quick_import import collector_paused, import_sdk

with collector_paused():
    import_sdk()
assert gc.isenabled()

import jupyter_mcp.gateway.transports.duplex
assert "mcp" not in sys.modules, "the SDK's main package was imported"

import mcp_types, pydantic
from mcp_types import methods
models = [*methods.CLIENT_REQUESTS.values(), mcp_types.CallToolRequestParams]
assert not any(model.__pydantic_complete__ for model in models), "a model was built at import"
assert not mcp_types.server_result_adapter.pydantic_complete, "an adapter was built at import"

for method, version in methods.CLIENT_REQUESTS:
    try:
        methods.validate_client_request(method, version, {{"_meta": 1}})
    except pydantic.ValidationError:
        continue
    raise AssertionError(f"{{method}} was not checked in {{version}}")
assert methods.parse_client_request("tools/call", "{HANDSHAKE}", {{"name": "a"}}).params.name == "a"

class Later(pydantic.BaseModel):
    number: int
assert Later.__pydantic_complete__ and pydantic.TypeAdapter(int).pydantic_complete

import mcp
assert mcp.Client
"""


def test_the_sdk_loads_without_its_main_package_and_builds_each_schema_on_first_use():
    process = subprocess.run([sys.executable, "-c", CHECKS], capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
