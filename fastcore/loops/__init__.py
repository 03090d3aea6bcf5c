"""The loops, in Cython: whatever is scalar and branchy. They reach the kernels through C function pointers."""
