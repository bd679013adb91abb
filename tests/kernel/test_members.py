"""`%mcp add NAME.*`"""

from pathlib import Path
from types import SimpleNamespace

import pytest

from jupyter_mcp.errors import UsageError
from jupyter_mcp.kernel.members import public_functions
from support.hosts import text_of

PRICING = """
from functools import cache
from shutil import rmtree

def net(gross: float) -> float: return gross / 2
@cache
def rate() -> int: return 3
def _helper(): ...
class Quote: ...
"""


def test_a_module_serves_its_own_public_functions_and_the_card_lists_them(served):
    card = served.kernel.run(f"""
        import types
        pricing = types.ModuleType("pricing")
        exec({PRICING!r}, vars(pricing))
        %mcp add pricing.*
    """).text
    names = {name for name in served.host.tools() if name.startswith("pricing")}
    assert names == {"pricing_net", "pricing_rate"}
    assert "pricing_net(gross)" in card
    assert text_of(served.host.call("pricing_rate")) == "3"


def test_an_object_gives_its_methods_without_running_a_property():
    class Base(dict):
        def inherited(self): ...

    class Model(Base):
        def predict(self): ...

        @staticmethod
        def version(): ...

        @property
        def weights(self):
            raise AssertionError

    namespace = {"model": Model(), "Base": Base}
    found = public_functions("model", namespace)
    assert found == ["model.predict", "model.version", "model.inherited"]
    with pytest.raises(UsageError, match="make an instance"):
        public_functions("Base", namespace)
    with pytest.raises(UsageError, match="There is no modle"):
        public_functions("modle", namespace)


@pytest.mark.parametrize("value", [1.5, {}, Path("prices.csv"), len])
def test_a_constant_does_not_give_the_methods_of_its_standard_type(value):
    with pytest.raises(UsageError, match=f"pricing.C is a {type(value).__name__}"):
        public_functions("pricing.C", {"pricing": SimpleNamespace(C=value)})
