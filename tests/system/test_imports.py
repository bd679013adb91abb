import subprocess
import sys


def test_a_quick_import_leaves_the_users_settings_of_the_collector():
    code = """
import gc
from contextlib import suppress
from jupyter_mcp.system.imports import import_quickly
with suppress(ImportError):
    import_quickly("no_such_module")
assert gc.isenabled() and not gc.get_freeze_count()
gc.freeze()
import_quickly("colorsys")
assert gc.isenabled() and gc.get_freeze_count()
gc.disable()
import_quickly("wave")
assert not gc.isenabled()
"""
    subprocess.run([sys.executable, "-c", code], check=True)
