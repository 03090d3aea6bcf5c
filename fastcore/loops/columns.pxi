# Statistics of X's columns.


cdef struct Tally:
    # Sums over a column's non-zero entries, about a pivot near them so that they don't cancel.
    double count, pivot, sum, squares, reach, logs


cdef inline double rough_log2(double value) noexcept nogil:
    """The binary exponent, plus a half."""
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return <int32_t>(bits >> 52 & 2047) - 1022.5


cdef inline void count_entry(Tally* tally, double x) noexcept nogil:
    cdef double present = x != 0  # multiplied in, since a branch could not be predicted
    if tally.count == 0:
        tally.pivot = x
    cdef double deviation = present * (x - tally.pivot)
    tally.count += present
    tally.sum += deviation
    tally.squares += deviation * deviation
    tally.reach = max(tally.reach, fabs(deviation))
    tally.logs += present * rough_log2(x)


def tally_columns(double[:, ::1] table, data, scale=None, shift=None):
    """Adds the examples to `table`, a `Tally` for each column. Given a scale and a shift for each column, it returns
    the largest weight × (1 + squared norm) of a row's non-zero entries after them.
    """
    cdef Matrix X = matrix_of(data.X)
    cdef Examples examples = examples_of(data)
    cdef Tally* tallies = <Tally*>&table[0, 0]
    cdef const double* scales = <double*>address(scale)
    cdef const double* shifts = <double*>address(shift)
    cdef int64_t i, j, at, row, start, stop
    cdef double x, norm, largest = 0
    cdef Crew crew = hire(1)
    with nogil:
        for i in range(examples.count):
            row, norm = row_of(&examples, i), 1
            start = row * X.stride if X.indices == NULL else row_start(&X, row)
            stop = start + X.features if X.indices == NULL else row_start(&X, row + 1)
            for at in range(start, stop):
                j = at - start if X.indices == NULL else index_at(X.indices, at, X.index_width)
                x = get(X.values, at, X.value_width)
                count_entry(tallies + j, x)
                if scales != NULL:
                    x = (x != 0) * (x - shifts[j]) * scales[j]
                    norm += x * x
            largest = max(largest, norm if examples.weights == NULL else norm * examples.weights[i])
            if i % 256 == 255:
                look_for_signals(&crew)
    return largest


def summarise_columns(double[:, ::1] table, double rows):
    """The fields of `columns.Moments`. Moves each pivot to a mean, so that the table keeps no row of the data."""
    result = np.zeros((5, len(table)))
    cdef double[:, ::1] moments = result
    cdef Tally* tally
    cdef int64_t j
    cdef double offset, density
    for j in range(len(table)):
        tally = <Tally*>&table[j, 0]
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
