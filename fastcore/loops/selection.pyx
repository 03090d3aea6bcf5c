"""Finds and renumbers the columns of a CSR matrix."""

from libc.stdint cimport int32_t, uint8_t

from ..runtime.buffers cimport Index


def mark_indices(const Index[::1] indices, uint8_t[::1] met):
    """met[indices] = 1, without NumPy's copy of the indices. They must be in range."""
    cdef Py_ssize_t at
    with nogil:
        for at in range(indices.shape[0]):
            met[indices[at]] = 1


def look_up_indices(const Index[::1] indices, const int32_t[::1] table, Index[::1] out):
    """out = table[indices] - 1, where the table's last entry stands for all higher indices. `out` may be `indices`."""
    cdef Py_ssize_t at
    cdef size_t last = table.shape[0] - 1
    with nogil:
        for at in range(indices.shape[0]):
            out[at] = table[min(<size_t>indices[at], last)] - 1
