# Cuts each CSR row in two at one feature, so that two threads can share a step and never touch the same weight.
# The cut matrix is X's own entries with twice as many row starts: row r's halves are its rows 2r and 2r + 1.

cdef struct Halving:
    Matrix X
    char* starts
    int64_t middle, parts
    bint failed


cdef int64_t count_below(const Index* indices, int64_t count, Index middle) noexcept nogil:
    cdef int64_t i
    cdef Index below = 0
    for i in range(count):
        below += indices[i] < middle
    return below


cdef void cut_rows(Halving* job, const Index* indices, Index* halves, int64_t first, int64_t last) noexcept nogil:
    cdef int64_t row, start, below
    for row in range(first, last):
        start = row_start(&job.X, row)
        below = count_below(indices + start, row_start(&job.X, row + 1) - start, <Index>job.middle)
        halves[2 * row + 1], halves[2 * row + 2] = start + below, row_start(&job.X, row + 1)
        if count_below(indices + start, below, <Index>job.middle) != below:
            job.failed = True


cdef void cut_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef Halving* job = <Halving*>context
    cdef int64_t first = job.X.rows * part // job.parts, last = job.X.rows * (part + 1) // job.parts
    if job.X.index_width == 4:
        cut_rows(job, <int32_t*>job.X.indices, <int32_t*>job.starts, first, last)
    else:
        cut_rows(job, <int64_t*>job.X.indices, <int64_t*>job.starts, first, last)


cdef int64_t middle_feature(X) except -1:
    return int(np.median(X.indices[: X.nnz : X.nnz // 512 | 1]))


cdef char* halved_starts(X, int64_t middle, Arena arena, Crew* crew) except? NULL:
    """The cut matrix's row starts, or NULL if some row's indices are out of order at the cut."""
    cdef Halving job
    job.X, job.middle, job.failed = matrix_of(X), middle, False
    job.parts = min(1 + X.nnz // INTAKE_ENTRIES, 4096)
    job.starts = arena.take((2 * job.X.rows + 2) * job.X.index_width)
    with nogil:
        share(crew, cut_part, &job, job.parts)
    return NULL if job.failed else job.starts
