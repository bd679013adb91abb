"""Every Jupyter Server that a test starts reads this file, through JUPYTER_CONFIG_PATH."""

import runpy
from pathlib import Path

runpy.run_path(Path(__file__).parents[1] / "ports.py")["reserve_kernel_ports"]()
