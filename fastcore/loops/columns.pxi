# Facts about X itself.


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


def tally_columns(table, data, Py_ssize_t every):
    """Adds every `every`th example to `table`, a `Tally` for each column. Returns the largest magnitude met."""
    cdef Matrix X = matrix_of(data.X)
    cdef Examples examples = examples_of(data)
    cdef Tally* tallies = <Tally*>address(table)
    cdef int64_t i, j, at, row
    cdef double x, largest = 0
    cdef Crew crew = hire(1)
    with nogil:
        for i in range((examples.count + every - 1) // every):
            row = row_of(&examples, i * every)
            if X.indices == NULL:
                for j in range(X.features):
                    x = get(X.values, row * X.stride + j, X.value_width)
                    count_entry(tallies + j, x)
                    largest = max(largest, fabs(x))
            else:
                for at in range(row_start(&X, row), row_start(&X, row + 1)):
                    x = get(X.values, at, X.value_width)
                    count_entry(tallies + index_at(X.indices, at, X.index_width), x)
                    largest = max(largest, fabs(x))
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


ctypedef fused Index:
    int32_t
    int64_t


cdef bint within(const Index* indices, const Index* starts, int64_t rows, int64_t features, int64_t room) noexcept nogil:
    cdef int64_t i
    cdef Index negative = 0, last = <Index>min(features - 1, 2147483647 if sizeof(Index) == 4 else features)
    for i in range(rows):
        negative |= starts[i + 1] | (starts[i + 1] - starts[i])
    if negative < 0 or starts[0] != 0 or starts[rows] > room:
        return False
    for i in range(starts[rows]):
        negative |= indices[i] | (last - indices[i])
    return negative >= 0


def is_sound(indices, starts, Py_ssize_t features, Py_ssize_t room):
    """Whether a compressed matrix's row starts ascend within `room` entries, and its indices lie below `features`."""
    cdef char* first = address(indices)
    cdef char* second = address(starts)
    if indices.itemsize == 4:
        return within(<int32_t*>first, <int32_t*>second, len(starts) - 1, features, room)
    return within(<int64_t*>first, <int64_t*>second, len(starts) - 1, features, room)
