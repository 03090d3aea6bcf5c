"""The arithmetic, in Numba. `plan.py` chooses among the kernels; the other modules are imported only to compile.

Each public function is a factory: it takes a specialisation (dtypes, tile shape) and returns a C function with one of
the signatures in `signatures.pxd`. A kernel allocates nothing, raises nothing and fills its caller's buffers.
"""
