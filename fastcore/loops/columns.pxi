# Statistics of X's columns.


cdef struct Tally:
    # Sums over a column's non-zero entries, about a pivot near them so that they don't cancel.
    double count, pivot, sum, squares, reach, logs


cdef inline double rough_log2(double value) noexcept nogil:
    """The binary exponent, plus a half."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return <int32_t>(bits >> 52 & 2047) - 1022.5


cdef inline void count_entry(Tally* tally, double x, double present) noexcept nogil:
    """`present` is whether x is not 0. It is multiplied in, since a branch could not be predicted."""
    tally.pivot += max(1 - tally.count, 0) * x
    cdef double deviation = present * (x - tally.pivot)
    tally.count += present
    tally.sum += deviation
    tally.squares += deviation * deviation
    tally.reach = max(tally.reach, fabs(deviation))
    tally.logs += present * rough_log2(x)


def tally_columns(double[:, ::1] table, data):
    """Adds the examples to `table`, a `Tally` for each column."""
    cdef Matrix X = matrix_of(data.X)
    cdef Examples examples = examples_of(data)
    cdef Tally* tallies = <Tally*>&table[0, 0]
    cdef int64_t i, at, row
    cdef double x
    cdef Crew crew = hire(1)
    with nogil:
        for i in range(examples.count):
            row = row_of(&examples, i)
            if X.indices == NULL:
                for at in range(X.features):
                    x = get(X.values, row * X.stride + at, X.value_width)
                    count_entry(tallies + at, x, x != 0)
            else:
                for at in range(row_start(&X, row), row_start(&X, row + 1)):
                    x = get(X.values, at, X.value_width)
                    if x != 0:
                        count_entry(tallies + index_at(X.indices, at, X.index_width), x, 1)
            if i % 256 == 255:
                look_for_signals(&crew)


cdef inline double elastic_net(const char* reals, int64_t count, int width, double l1, double l2) noexcept nogil:
    """Σ l1 |x| + l2 x² / 2."""
    cdef double[8] sums = [0, 0, 0, 0, 0, 0, 0, 0]  # side by side, so that no addition waits for the last
    cdef double size, total = 0
    cdef int64_t i, lane
    for i in range(0, count - 7, 8):
        for lane in range(8):
            size = fabs(get(reals, i + lane, width))
            sums[lane] += size * (l1 + 0.5 * l2 * size)
    for i in range(count - count % 8, count):
        size = fabs(get(reals, i, width))
        total += size * (l1 + 0.5 * l2 * size)
    for lane in range(8):
        total += sums[lane]
    return total


def longest_row(data, scaling):
    """The largest weight × (1 + squared norm) of a row's non-zero entries, after a `minibatch.rates.Scaling`."""
    cdef Matrix X = matrix_of(data.X)
    cdef Examples examples = examples_of(data)
    cdef const double* scales = <double*>address(scaling.scale)
    cdef const double* shifts = <double*>address(scaling.shift)
    cdef bint alike = len(scaling.adjusted) == 0
    cdef int64_t i, j, at, row, start, stop
    cdef double x, norm, largest = 0, common = scaling.common
    for i in range(examples.count):
        row, norm = row_of(&examples, i), 1
        start = row * X.stride if X.indices == NULL else row_start(&X, row)
        stop = start + X.features if X.indices == NULL else row_start(&X, row + 1)
        if alike:
            norm += elastic_net(X.values + start * X.value_width, stop - start, X.value_width, 0, 2 * common * common)
        for at in range(start, start if alike else stop):
            j = at - start if X.indices == NULL else index_at(X.indices, at, X.index_width)
            x = get(X.values, at, X.value_width)
            x = (x != 0) * (x - shifts[j]) * scales[j]
            norm += x * x
        largest = max(largest, norm if examples.weights == NULL else norm * examples.weights[i])
    return largest


def summarise_columns(double[:, ::1] table, double rows, columns):
    """The fields of `columns.Moments`, for these columns or all. Moves each pivot to a mean, so that the table keeps
    no row of the data.
    """
    result = np.zeros((5, len(table if columns is None else columns)))
    cdef const int64_t* chosen = <int64_t*>address(columns)
    cdef double[:, ::1] moments = result
    cdef Tally* tally
    cdef int64_t j
    cdef double offset, density
    for j in range(moments.shape[1]):
        tally = <Tally*>&table[j if chosen == NULL else chosen[j], 0]
        if tally.count == 0:
            continue
        offset, density = tally.sum / tally.count, min(tally.count / rows, 1)
        tally.pivot += offset
        tally.squares, tally.sum = fabs(tally.squares - offset * tally.sum), 0
        tally.reach += fabs(offset)
        moments[0, j] = density * tally.pivot
        moments[1, j] = tally.squares / rows + density * (1 - density) * tally.pivot * tally.pivot
        moments[2, j] = density
        moments[3, j] = exp2(tally.logs / tally.count)
        moments[4, j] = tally.reach + (fabs(tally.pivot) if density < 1 else 0)
    return result
