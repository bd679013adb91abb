"""The kernel side: what is served, and how a call runs.

A call passes through `links`, `admission`, `scheduler` and `execution`, in that order.
"""
