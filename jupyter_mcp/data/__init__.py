"""The kernel as a data workspace: hosts query shared tables, and propose changes to them.

`tools` is the way in. Reading goes through `sources` to the locked `engine`; a change goes through
`changes` to a store, which is the notebook's `variables` or a `durable` file.
"""
