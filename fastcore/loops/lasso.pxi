# Coordinate descent on a quadratic with an L1 penalty, and the copying of a working set's columns.


def gather_blocks(const floating[:, :, ::1] matrices, const int64_t[::1] chosen, const int64_t[::1] bounds):
    """The chosen rows and columns of a block-diagonal matrix, block after block, as one flat array.

    Block b is matrices[b % len(matrices)], and holds chosen[bounds[b]:bounds[b + 1]], which count from its own start.
    """
    cdef int64_t b, i, j, at = 0
    for b in range(len(bounds) - 1):
        at += (bounds[b + 1] - bounds[b]) * (bounds[b + 1] - bounds[b])
    result = np.empty(at)
    cdef double[::1] flat = result
    cdef const floating* line
    at = 0
    for b in range(len(bounds) - 1):
        for i in range(bounds[b], bounds[b + 1]):
            line = &matrices[b % matrices.shape[0], chosen[i], 0]
            for j in range(bounds[b], bounds[b + 1]):
                flat[at] = line[chosen[j]]
                at += 1
    return result


def descend(
    double[::1] x, double[::1] slope, double[::1] echo, const double[::1] thresholds, const double[::1] diagonal,
    const double[::1] blocks, const int64_t[::1] bounds, const double[:, ::1] U, const double[:, ::1] V,
    int64_t sweeps, double enough, double gained,
):
    """Lowers q(x) + Σ thresholds · |x| in place, where q's Hessian is `blocks` (laid out as by `gather_blocks`) + V Uᵀ.

    q's gradient is kept as slope + V echo. Stops once a sweep adds less than the fraction `enough` to all that has been
    gained. Returns that total, and whether it stopped so.
    """
    cdef int64_t sweep, b, i, j, first, size, rank = U.shape[1]
    cdef const double* line
    cdef double g, other, target, move, gain = INFINITY
    cdef Crew crew = hire(1)
    with nogil:
        for sweep in range(sweeps):
            gain, line = 0, &blocks[0]
            for b in range(bounds.shape[0] - 1):
                first, size = bounds[b], bounds[b + 1] - bounds[b]
                for i in range(first, first + size):
                    g, other = slope[i], 0
                    for j in range(0, rank, 2):
                        g += V[i, j] * echo[j]
                        other += V[i, j + 1] * echo[j + 1]
                    g += other
                    target = x[i] * diagonal[i] - g
                    target = (target - min(max(target, -thresholds[i]), thresholds[i])) / diagonal[i]
                    move = target - x[i]
                    if move != 0:
                        gain -= move * (g + 0.5 * diagonal[i] * move) + thresholds[i] * (fabs(target) - fabs(x[i]))
                        x[i] = target
                        for j in range(size):
                            slope[first + j] += move * line[j]
                        for j in range(rank):
                            echo[j] += move * U[i, j]
                    line += size
            gained += gain
            if not gain > enough * gained:
                break
            look_for_signals(&crew)
    return gained, not gain > enough * gained


cdef struct Selection:
    Matrix X
    const int32_t* places
    char* values
    int32_t* indices
    int64_t* starts
    int64_t parts


cdef void count_selected(void* context, int64_t part, int thread) noexcept nogil:
    cdef Selection job = (<Selection*>context)[0]
    cdef int64_t row, at, count
    for row in range(job.X.rows * part // job.parts, job.X.rows * (part + 1) // job.parts):
        count = 0
        for at in range(row_start(&job.X, row), row_start(&job.X, row + 1)):
            count += job.places[index_at(job.X.indices, at, job.X.index_width)] >= 0
        job.starts[row + 1] = count


cdef void copy_selected(void* context, int64_t part, int thread) noexcept nogil:
    cdef Selection job = (<Selection*>context)[0]
    cdef int64_t first = job.X.rows * part // job.parts, last = job.X.rows * (part + 1) // job.parts
    cdef int64_t at = row_start(&job.X, first), kept = job.starts[first], end = job.starts[last]
    cdef int32_t place
    while kept < end:  # every entry is written, and then kept or overwritten: a branch could not be predicted
        place = job.places[index_at(job.X.indices, at, job.X.index_width)]
        job.indices[kept] = place
        put(job.values, kept, get(job.X.values, at, job.X.value_width), job.X.value_width)
        kept += place >= 0
        at += 1


def select_columns(X, const int64_t[::1] columns, int threads):
    """The values, indices and row starts of some columns of a CSR matrix."""
    cdef Selection job
    cdef Crew crew = hire(threads)
    places = np.full(X.shape[1], -1, np.int32)
    places[columns] = np.arange(len(columns))
    starts = np.zeros(X.shape[0] + 1, np.int64)
    job.X, job.places, job.starts = matrix_of(X), <int32_t*>address(places), <int64_t*>address(starts)
    job.parts = min(1 + X.nnz // 100000, 1024)
    with nogil:
        share(&crew, count_selected, &job, job.parts)
    np.cumsum(starts, out=starts)
    values, indices = np.empty(starts[X.shape[0]], X.dtype), np.empty(starts[X.shape[0]], np.int32)
    job.values, job.indices = address(values), <int32_t*>address(indices)
    with nogil:
        share(&crew, copy_selected, &job, job.parts)
    return values, indices, starts
