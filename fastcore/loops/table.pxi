# Dense numbers that the kernels can't read as they lie: of another type, in another order, or in separate columns.

from libc.stdint cimport int8_t, int16_t, uint16_t

cdef enum:
    STRIP_ROWS = 256
    STRIP_COLUMNS = 4
    FLOAT32 = 8  # places in PLAIN_TYPES
    FLOAT64 = 9

PLAIN_TYPES = tuple(map(np.dtype, "bBhHiIqQfd?"))  # in the order of `convert`

ctypedef fused Number:
    int8_t
    uint8_t
    int16_t
    uint16_t
    int32_t
    uint32_t
    int64_t
    uint64_t
    float
    double


cdef struct Line:
    const char* start
    int64_t step  # in bytes
    int kind  # its place in PLAIN_TYPES


cdef struct Grid:
    Line* columns  # NULL for one array, whose first column is `first`
    Line first
    int64_t rows, features, feature_step
    int width  # of the floats that it becomes


cdef class Table:
    """An aligned 2-D array of one of the `PLAIN_TYPES`, or a list of such 1-D columns, to be read as `dtype`."""

    cdef Grid grid
    cdef Arena arena
    cdef object source
    cdef readonly object shape, dtype
    cdef readonly bint by_columns  # whether neighbours in a column are nearer than those in a row

    def __init__(self, source, dtype):
        self.source, self.dtype, self.arena = source, np.dtype(dtype), Arena()
        if isinstance(source, list):
            self.shape, self.by_columns = (len(source[0]), len(source)), True
            self.grid.columns = <Line*>self.arena.take(len(source) * sizeof(Line))
            for j, column in enumerate(source):
                self.grid.columns[j] = line_of(column)
        else:
            self.shape, self.by_columns = source.shape, abs(source.strides[0]) < abs(source.strides[1])
            self.grid.first, self.grid.feature_step = line_of(source), source.strides[1]
        self.grid.rows, self.grid.features = self.shape
        self.grid.width = self.dtype.itemsize

    def blank_row(self):
        """What a row becomes."""
        return np.empty((1, self.grid.features), self.dtype)

    def values(self):
        """As one array of any type and order."""
        return np.column_stack(self.source) if isinstance(self.source, list) else self.source

    def copy(self, threads):
        """As floats in C order. `threads` is called only if the job is large."""
        out = np.empty(self.shape, self.dtype)
        cdef TableCopy job = TableCopy(self.grid, address(out), 1, self.by_columns)
        job.parts = min(1 + out.nbytes // (1 << 21), 1 + self.grid.rows // 16, 65536)
        cdef Crew crew = hire(threads() if job.parts > 1 else 1)
        with nogil:
            share(&crew, copy_part, &job, job.parts)
        return out


cdef Line line_of(array) except *:
    return Line(address(array), array.strides[0], PLAIN_TYPES.index(array.dtype))


cdef inline void cast(const Number* numbers, int64_t step, int64_t count, Reals out, int width) noexcept nogil:
    cdef int64_t i
    if step == sizeof(Number):  # apart, so that it is vectorised
        for i in range(count):
            put(out, i, numbers[i], width)
    else:
        for i in range(count):
            put(out, i, (<Number*>(<char*>numbers + i * step))[0], width)


cdef void convert(Line line, int64_t count, Reals out, int width) noexcept nogil:
    cdef int64_t i
    if line.kind == 0: cast(<int8_t*>line.start, line.step, count, out, width)
    elif line.kind == 1: cast(<uint8_t*>line.start, line.step, count, out, width)
    elif line.kind == 2: cast(<int16_t*>line.start, line.step, count, out, width)
    elif line.kind == 3: cast(<uint16_t*>line.start, line.step, count, out, width)
    elif line.kind == 4: cast(<int32_t*>line.start, line.step, count, out, width)
    elif line.kind == 5: cast(<uint32_t*>line.start, line.step, count, out, width)
    elif line.kind == 6: cast(<int64_t*>line.start, line.step, count, out, width)
    elif line.kind == 7: cast(<uint64_t*>line.start, line.step, count, out, width)
    elif line.kind == FLOAT32: cast(<float*>line.start, line.step, count, out, width)
    elif line.kind == FLOAT64: cast(<double*>line.start, line.step, count, out, width)
    else:
        for i in range(count):
            put(out, i, line.start[i * line.step] != 0, width)


cdef const char* read_column(const Grid* grid, int64_t j, int64_t start, int64_t count, Reals spare) noexcept nogil:
    """Some rows of a column as contiguous floats: where they lie if they are such, or else in `spare`."""
    cdef Line line = grid.first if grid.columns == NULL else grid.columns[j]
    line.start += start * line.step + j * grid.feature_step
    if line.step == grid.width and line.kind == (FLOAT32 if grid.width == 4 else FLOAT64):
        return line.start
    convert(line, count, spare, grid.width)
    return spare


cdef void read_rows(const Grid* grid, int64_t start, int64_t count, Reals out) noexcept nogil:
    """Converts some rows of one array into C order."""
    cdef Line line = Line(grid.first.start + start * grid.first.step, grid.feature_step, grid.first.kind)
    cdef int64_t i, length = grid.features
    if grid.first.step == length * line.step:
        count, length = 1, length * count
    for i in range(count):
        convert(line, length, out + i * length * grid.width, grid.width)
        line.start += grid.first.step


cdef void transpose(const Grid* grid, int64_t start, int64_t count, floating* out) noexcept nogil:
    """Converts up to `STRIP_ROWS` rows into C order, a few columns at a time."""
    cdef floating[STRIP_COLUMNS][STRIP_ROWS] spare
    cdef const floating* columns[STRIP_COLUMNS]
    cdef int64_t i, j, some, first = 0, features = grid.features
    while first < features:
        some = min(STRIP_COLUMNS, features - first)
        for j in range(some):
            columns[j] = <floating*>read_column(grid, first + j, start, count, <char*>spare[j])
        if some == STRIP_COLUMNS:  # apart, so that it is unrolled
            for i in range(count):
                for j in range(STRIP_COLUMNS):
                    out[i * features + first + j] = columns[j][i]
        else:
            for j in range(some):
                for i in range(count):
                    out[i * features + first + j] = columns[j][i]
        first += some


cdef struct TableCopy:
    Grid grid
    Reals out
    int64_t parts
    bint by_columns


cdef void copy_part(void* context, int64_t part, int thread) noexcept nogil:
    cdef TableCopy* job = <TableCopy*>context
    cdef Grid* grid = &job.grid
    cdef int64_t count, start = grid.rows * part // job.parts, stop = grid.rows * (part + 1) // job.parts
    cdef Reals out
    while start < stop:
        count, out = min(STRIP_ROWS, stop - start), job.out + start * grid.features * grid.width
        if not job.by_columns:
            read_rows(grid, start, count, out)
        elif grid.width == 4:
            transpose(grid, start, count, <float*>out)
        else:
            transpose(grid, start, count, <double*>out)
        start += count
