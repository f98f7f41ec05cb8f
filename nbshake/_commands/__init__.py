"""Magic commands without IPython: their specifications, parsing and execution.

`%load_ext nbshake` imports every specification, so code that needs Numba is imported only when a command executes.
"""
