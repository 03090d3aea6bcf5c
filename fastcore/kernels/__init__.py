"""The arithmetic, in Numba. Imported only to compile: see `compiler.py`.

Each public function is a factory: it takes a specialisation (dtypes, tile shape) and returns a C function whose
signature `loops/layout.pxi` repeats. A kernel allocates nothing, raises nothing and fills its caller's buffers.
"""
