# Makes %mcp work without %load_ext. Nothing is imported until one of these magics is used.
get_ipython().magics_manager.lazy_magics.update(  # noqa: F821
    dict.fromkeys(("mcp", "mcp_tool", "mcp_call"), "jupyter_mcp")
)
