"""Preview, apply and undo changes to tables. Runs in the kernel.

A change passes through these files in order: `statements` finds the table that each SQL statement
writes; `preview` runs the statements, and `preview_tables` loads the tables that they need. SQL
writes to `scratch_tables`, or to `computed_tables` if the plan only writes columns; there
`exactness` refuses values that would be rounded, and `tracking` follows the rows. `staging` builds
the new tables; `reports` describes the result to the host, and `wording` to the person who
approves; `workspace` stores the result as a plan, and applies and undoes plans.

`history` and `diff` read the applied changes. `direct` records the changes that were made without a
plan. Code that only reads data never imports this folder.
"""
