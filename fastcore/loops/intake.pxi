# Checks of X on its way in. Where `threads` is a function, it is called only if the job is large.

cdef enum:
    INTAKE_ENTRIES = 1 << 17  # of one task


cdef bint all_finite(const char* reals, int64_t count, int width) noexcept nogil:
    cdef int64_t i
    cdef uint32_t exponent, overflow = 0  # a full exponent carries into the top bit
    cdef uint64_t bits
    if width == 4:
        for i in range(count):
            memcpy(&exponent, reals + 4 * i, 4)
            overflow |= (exponent & 0x7F800000) + 0x00800000
    else:
        for i in range(count):
            memcpy(&bits, reals + 8 * i, 8)
            overflow |= (<uint32_t>(bits >> 32) & 0x7FF00000) + 0x00100000
    return not overflow >> 31


def is_finite(values):
    """Whether a contiguous float array holds no NaN or infinity."""
    return all_finite(address(values), values.size, values.itemsize)


def largest_size(const double[:] values):
    """max |x|, without the microseconds of two NumPy calls."""
    cdef Py_ssize_t i
    cdef double largest = 0
    for i in range(values.shape[0]):
        largest = max(largest, fabs(values[i]))
    return largest


ctypedef fused Index:
    int32_t
    int64_t


cdef struct IndexCheck:
    const char* indices
    const char* starts
    int64_t entries, lines, last, parts
    int width
    bint failed


cdef bint part_is_sound(const IndexCheck* job, const Index* indices, int64_t part) noexcept nogil:
    cdef const Index* starts = <Index*>job.starts
    cdef int64_t i
    cdef Index negative = 0, last = <Index>job.last
    for i in range(job.lines * part // job.parts, job.lines * (part + 1) // job.parts):
        negative |= starts[i + 1] | (starts[i + 1] - starts[i])
    for i in range(job.entries * part // job.parts, job.entries * (part + 1) // job.parts):
        negative |= indices[i] | (last - indices[i])
    return negative >= 0


cdef void check_indices(void* context, int64_t part, int thread) noexcept nogil:
    cdef IndexCheck* job = <IndexCheck*>context
    if not (
        part_is_sound(job, <int32_t*>job.indices, part) if job.width == 4
        else part_is_sound(job, <int64_t*>job.indices, part)
    ):
        job.failed = True


def is_sound(indices, starts, int64_t features, int64_t room, threads):
    """Whether a compressed matrix's row starts ascend within `room` entries, and its indices lie below `features`."""
    cdef IndexCheck job
    job.indices, job.starts, job.width, job.failed = address(indices), address(starts), indices.itemsize, False
    job.lines, job.last = len(starts) - 1, min(features - 1, 2147483647) if job.width == 4 else features - 1
    job.entries = index_at(job.starts, job.lines, job.width)
    if index_at(job.starts, 0, job.width) != 0 or not 0 <= job.entries <= room:
        return False
    job.parts = min(1 + (job.entries + job.lines) // (2 * INTAKE_ENTRIES), 4096)
    cdef Crew crew = hire(threads() if job.parts > 1 else 1)
    with nogil:
        share(&crew, check_indices, &job, job.parts)
    return not job.failed
