"""`python -m jupyter_mcp`, which is the same as `jupyter mcp`."""

from jupyter_mcp.command import main

raise SystemExit(main())
