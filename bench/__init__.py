"""Benchmarks beside other libraries.

A peer may run under another interpreter, which imports this package but has no neurons (see `guest.py`). So all code
here is valid Python 3.12, and a module may `import neurons` at its top but reaches into it only inside functions.
"""
