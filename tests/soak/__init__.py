"""A soak with faults. `rounds.py` runs it; `python -m benchmarks.soak` is its long form.

The seed fixes which calls, cells and faults there are. How they interleave is left to the machine,
so every check holds for any timing.
"""
