"""A change, from its SQL to the ledger.

`statements` takes the SQL apart, `rehearsal` runs it on copies, `outcome` says what became of each
table, `reports` tells the host, and `workspace` keeps plans and applies and undoes them.
"""
