from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memcpy

ctypedef char* Reals  # float32 or float64, as its owner's `width` in bytes says

ctypedef fused Index:
    int32_t
    int64_t

cdef enum Dtype:
    INT8, UINT8, INT16, UINT16, INT32, UINT32, INT64, UINT64, FLOAT16, FLOAT32, FLOAT64, BOOL

cdef struct Array:
    # Up to two dimensions, with any steps, in bytes. A flat array is one column.
    char* start
    Dtype dtype
    int width
    int64_t rows, columns, row_step, column_step

# An array crosses from Python through one of these three, or as a typed memoryview. The caller keeps it alive.
cdef Array array_of(array) except *
# These raise unless it is C-contiguous, with this dtype and at least `count` entries. None gives NULL.
cdef char* readable(array, Dtype dtype, int64_t count) except? NULL
cdef char* writable(array, Dtype dtype, int64_t count) except? NULL

# Copies `count` numbers that lie `step` bytes apart into contiguous floats.
cdef void convert(const char* start, Dtype dtype, int64_t step, int64_t count, Reals out, int width) noexcept nogil
cdef bint all_finite(const char* reals, int64_t count, int width) noexcept nogil


cdef class Arena:
    cdef void** newest  # each small piece starts with a pointer to the one before
    cdef object large

    # Zeroed memory that lives as long as the arena does. Pieces never share a cache line.
    cdef char* take(self, int64_t size) except NULL


cdef inline Dtype float_dtype(int width) noexcept nogil:
    return FLOAT16 if width == 2 else FLOAT32 if width == 4 else FLOAT64


cdef inline Dtype index_dtype(int width) noexcept nogil:
    return INT32 if width == 4 else INT64


cdef inline float from_half(uint16_t half) noexcept nogil:
    cdef uint32_t size = half & 0x7FFF, bits = (size << 13) + ((112 if size < 0x7C00 else 224) << 23)
    cdef float normal, subnormal = <int32_t>size * <float>(1.0 / (1 << 24))
    memcpy(&normal, &bits, 4)
    return (normal if size >= 0x400 else subnormal) * (-1 if half >> 15 else 1)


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
