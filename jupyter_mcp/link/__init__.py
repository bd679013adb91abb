"""How gateways find serving kernels and talk to them.

Messages are JSON-RPC, one to a line. `docs/architecture.md` lists them.
"""
