# Checks and copies of X on its way in. Where `threads` is a function, it is called only if the job is large.

cdef enum:
    INTAKE_ENTRIES = 1 << 17  # of one task
    STRIP_ROWS = 256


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


ctypedef fused Index:
    int32_t
    int64_t


cdef struct IndexCheck:
    const char* indices
    int64_t count, last, parts
    int width
    bint failed


cdef bint all_within(const Index* indices, int64_t count, Index last) noexcept nogil:
    cdef int64_t i
    cdef Index negative = 0
    for i in range(count):
        negative |= indices[i] | (last - indices[i])
    return negative >= 0


cdef void check_indices(void* context, int64_t part, int thread) noexcept nogil:
    cdef IndexCheck* job = <IndexCheck*>context
    cdef int64_t start = job.count * part // job.parts, count = job.count * (part + 1) // job.parts - start
    if not (
        all_within(<int32_t*>job.indices + start, count, <int32_t>min(job.last, 2147483647)) if job.width == 4
        else all_within(<int64_t*>job.indices + start, count, job.last)
    ):
        job.failed = True


def is_sound(indices, starts, int64_t features, int64_t room, threads):
    """Whether a compressed matrix's row starts ascend within `room` entries, and its indices lie below `features`."""
    cdef IndexCheck job = IndexCheck(address(indices), 0, features - 1, 1, indices.itemsize, False)
    cdef const char* places = address(starts)
    cdef int64_t i, rows = len(starts) - 1
    for i in range(rows):
        job.failed |= index_at(places, i + 1, job.width) < index_at(places, i, job.width)
    job.count = index_at(places, rows, job.width)
    if job.failed or index_at(places, 0, job.width) != 0 or job.count > room:
        return False
    job.parts = min(1 + job.count // (2 * INTAKE_ENTRIES), 4096)
    cdef Crew crew = hire(threads() if job.parts > 1 else 1)
    with nogil:
        share(&crew, check_indices, &job, job.parts)
    return not job.failed


cdef struct RowCopy:
    const char* source
    char* target
    int64_t rows, features, row_step, feature_step, parts
    int width


cdef void copy_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef RowCopy job = (<RowCopy*>context)[0]
    cdef int64_t i, j, stop, start = job.rows * part // job.parts, end = job.rows * (part + 1) // job.parts
    cdef int64_t first, last
    cdef const char* row
    while start < end:  # in tiles of a few columns, so that each cache line is fetched once
        stop = min(start + STRIP_ROWS, end)
        for first in range(0, job.features, 8):
            last = min(first + 8, job.features)
            for i in range(start, stop):
                row = job.source + i * job.row_step
                for j in range(first, last):
                    if job.width == 4:
                        memcpy(job.target + 4 * (i * job.features + j), row + j * job.feature_step, 4)
                    else:
                        memcpy(job.target + 8 * (i * job.features + j), row + j * job.feature_step, 8)
        start = stop


def copy_rows(X, out, threads):
    """Copies a float array with any strides into the start of a C-ordered one, and returns that part."""
    cdef RowCopy job
    job.source, job.target, job.width = address(X), address(out), X.itemsize
    job.rows, job.features = X.shape
    job.row_step, job.feature_step = X.strides
    job.parts = min(1 + X.size // INTAKE_ENTRIES, 1 + job.rows // 32, 65536)
    cdef Crew crew = hire(threads() if job.parts > 1 else 1)
    with nogil:
        share(&crew, copy_part, &job, job.parts)
    return out[: job.rows]
