"""The kernel as a data workspace: hosts query shared tables, and propose changes to them.

`tools` is the way in. Reading goes through `sources`, which hands the locked `engine` what the SQL
`needs`. A change goes through `changes` to a store: the notebook's `variables` or a `durable` file.
"""
