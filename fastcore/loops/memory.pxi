# Raw memory. A `Reals` buffer holds float32 or float64, as its owner's `width` in bytes says.

ctypedef char* Reals

cdef int64_t HUGE_PAGE_BYTES = 4 << 20


cdef inline double get(const char* reals, int64_t at, int width) noexcept nogil:
    return (<float*>reals)[at] if width == 4 else (<double*>reals)[at]


cdef inline void put(Reals reals, int64_t at, double value, int width) noexcept nogil:
    if width == 4:
        (<float*>reals)[at] = <float>value
    else:
        (<double*>reals)[at] = value


cdef inline int64_t index_at(const char* indices, int64_t at, int width) noexcept nogil:
    return (<int32_t*>indices)[at] if width == 4 else (<int64_t*>indices)[at]


cdef inline int64_t round_up(int64_t value, int64_t multiple) noexcept nogil:
    return (value + multiple - 1) // multiple * multiple


cdef char* address(array) except? NULL:
    """Where the array's data begins, or NULL for None. The caller keeps the array alive."""
    cdef Py_buffer view
    if array is None:
        return NULL
    PyObject_GetBuffer(array, &view, PyBUF_STRIDED_RO)
    cdef char* start = <char*>view.buf
    PyBuffer_Release(&view)
    return start


cdef class Arena:
    """Hands out zeroed memory that lives as long as it does. Pieces never share a cache line."""

    cdef void** newest  # each small piece starts with a pointer to the one before
    cdef object large

    cdef char* take(self, int64_t size) except NULL:
        if size >= HUGE_PAGE_BYTES:  # NumPy asks for huge pages, which spare most faults and address translations
            self.large = aligned_zeros(size + 64, np.uint8), self.large
            return address(self.large[0])
        cdef void** piece = <void**>calloc(size + 192, 1)
        if piece == NULL:
            raise MemoryError(f"Could not allocate {size:,} bytes.")
        piece[0], self.newest = self.newest, piece
        return <char*>((<uintptr_t>piece + 72) & ~<uintptr_t>63)

    def __dealloc__(self):
        cdef void** piece
        while self.newest != NULL:
            piece, self.newest = self.newest, <void**>self.newest[0]
            free(piece)


def aligned_zeros(Py_ssize_t size, dtype):
    """A flat array that starts on a cache line, so that no vector straddles two."""
    spacious = np.zeros(size + 64, dtype)
    cdef Py_ssize_t start = (-<uintptr_t>address(spacious) & 63) // <uintptr_t>spacious.itemsize
    return spacious[start : start + size]
