"""Times jupyter_mcp beside its peers. `make bench` runs it; docs/performance.md has the method."""

import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "tests"))  # for `support`
