"""Parses svmlight text, `label [qid:n] index:value ... [# comment]`, into the arrays of a CSR matrix."""

from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport NAN, fma, isfinite
from libc.stdint cimport UINT64_MAX, int32_t, int64_t, uint8_t, uint64_t

from collections import namedtuple

import numpy as np

cdef enum:
    MOST_DIGITS = 19

cdef double[23] POWERS_OF_TEN = [10.0**exponent for exponent in range(23)]  # all exact in a double
cdef double[23] NEGATED_POWERS = [-power for power in POWERS_OF_TEN]

ctypedef const uint8_t[::1] Text

Rows = namedtuple("Rows", "labels row_lines values indices indptr lines ordered brief")


cdef inline bint is_digit(uint8_t byte) noexcept nogil:
    return c'0' <= byte <= c'9'


cdef inline bint is_blank(uint8_t byte) noexcept nogil:
    return byte == c' ' or byte == c'\t'


cdef inline bint ends_line(uint8_t byte) noexcept nogil:
    return byte == c'\n' or byte == c'\r'


cdef inline bint ends_token(uint8_t byte) noexcept nogil:
    return is_blank(byte) or ends_line(byte) or byte == c'#'


cdef inline Py_ssize_t read_digits(Text text, Py_ssize_t at, uint64_t* digits) noexcept nogil:
    """Appends a run of digits to `digits`, which overflows beyond MOST_DIGITS. Returns the run's end."""
    cdef uint64_t digit
    while (digit := <uint64_t>text[at] - c'0') < 10:
        digits[0] = 10 * digits[0] + digit
        at += 1
    return at


cdef inline Py_ssize_t read_many_digits(Text text, Py_ssize_t at, uint64_t* digits) noexcept nogil:
    """The same, but `digits` sticks at its maximum."""
    while is_digit(text[at]):
        digits[0] = 10 * digits[0] + (text[at] - c'0') if digits[0] < 1_000_000_000_000_000_000ULL else UINT64_MAX
        at += 1
    return at


cdef inline double scale_down(uint64_t digits, double power) noexcept nogil:
    """digits / power, correctly rounded; NaN where the quotient is too near a tie to tell."""
    if digits < 1ULL << 53:
        return <int64_t>digits / power
    cdef double high = <double>digits
    cdef double quotient = high / power
    cdef double rest = (fma(-quotient, power, high) + <double><int64_t>(digits - <uint64_t>high)) / power
    cdef double rounded = quotient + rest * (1 + 1e-9)
    return rounded if rounded == quotient + rest * (1 - 1e-9) else NAN


cdef Py_ssize_t read_number(Text text, Py_ssize_t at, double* number, uint64_t* written) noexcept nogil:
    """Reads the token at `at` and returns its end, or -1 if it is not a finite number. `written` gets its digits."""
    cdef bint negative = text[at] == c'-', negative_exponent
    cdef uint64_t digits = 0, exponent = 0
    cdef Py_ssize_t start = at + (negative or text[at] == c'+'), decimals = 0
    cdef double value = NAN
    cdef char* end
    if not is_digit(text[start + (text[start] == c'.')]):
        return -1
    at = read_many_digits(text, start, &digits)
    if text[at] == c'.':
        decimals = read_many_digits(text, at + 1, &digits) - at - 1
        at += 1 + decimals
    if text[at] == c'e' or text[at] == c'E':
        negative_exponent = text[at + 1] == c'-'
        at += 1 + (negative_exponent or text[at + 1] == c'+')
        if not is_digit(text[at]):
            return -1
        at = read_many_digits(text, at, &exponent)
        decimals += (1 if negative_exponent else -1) * <Py_ssize_t>min(exponent, 1_000_000_000)
    if not ends_token(text[at]):
        return -1
    if digits < UINT64_MAX and 0 <= decimals <= 22:
        value = scale_down(digits, POWERS_OF_TEN[decimals])
    if value != value:
        with gil:  # unlike strtod, this ignores the locale
            value = PyOS_string_to_double(<const char*>&text[start], &end, NULL)
        digits = UINT64_MAX
    number[0], written[0] = -value if negative else value, digits
    return at if isfinite(value) else -1


cdef inline Py_ssize_t read_plain_pair(
    Text text, Py_ssize_t at, uint64_t* index, double* number, uint64_t* written
) noexcept nogil:
    """The quick way, for one space and a pair with no exponent and few digits. Returns its end, or else -1."""
    cdef Py_ssize_t start = at + 1, point
    cdef uint64_t digits = 0
    if text[at] != c' ':
        return -1
    index[0] = 0
    at = read_digits(text, start, index)
    if text[at] != c':' or not 0 < at - start <= MOST_DIGITS:
        return -1
    cdef const double* powers = POWERS_OF_TEN
    start = at + 1
    if text[start] == c'-':
        start, powers = start + 1, NEGATED_POWERS
    at = point = read_digits(text, start, &digits)
    if text[at] == c'.':
        point += 1
        at = read_digits(text, point, &digits)
    if not (is_digit(text[start]) and at - start <= MOST_DIGITS and digits < 1ULL << 53 and ends_token(text[at])):
        return -1
    number[0], written[0] = <int64_t>digits / powers[at - point], digits
    return at


cdef int refuse(Text text, Py_ssize_t start, int64_t line, str problem) except -1:
    cdef Py_ssize_t end = start
    while not ends_token(text[end]) and end < start + 40:
        end += 1
    raise ValueError(line, f"{bytes(text[start:end]).decode(errors='replace')!r} {problem}")


cdef (Py_ssize_t, Py_ssize_t) count_ends_and_colons(Text text) noexcept nogil:
    cdef Py_ssize_t run, at, ends = 0, colons = 0
    cdef uint8_t run_ends, run_colons  # counters as narrow as the text fill the vector registers
    for run in range(0, text.shape[0], 240):
        run_ends = run_colons = 0
        for at in range(run, min(run + 240, text.shape[0])):
            run_ends += (text[at] == c'\n') | (text[at] == c'\r')
            run_colons += text[at] == c':'
        ends += run_ends
        colons += run_colons
    return ends, colons


def whole_lines(Text text):
    """The length of the lines that surely end within the text. A last carriage return may have a line feed to come."""
    cdef Py_ssize_t end = text.shape[0]
    end -= end and text[end - 1] == c'\r'
    while end and not ends_line(text[end - 1]):
        end -= 1
    return end


def parse_svmlight(Text text, int32_t max_index):
    """The `Rows` of the text. Raises `ValueError(line, problem)`, with lines counted from 0.

    The last line must be ended too, which stops each scan short of the buffer's end.
    """
    cdef Py_ssize_t size = text.shape[0], max_rows, max_pairs
    if not (size and ends_line(text[size - 1])):
        raise ValueError(0, "the text must end in a line break")
    with nogil:
        max_rows, max_pairs = count_ends_and_colons(text)
    cdef double[::1] labels = np.empty(max_rows), values = np.empty(max_pairs + 1)
    cdef int32_t[::1] row_lines = np.empty(max_rows, np.int32)
    cdef int32_t[::1] indices = np.empty(max_pairs, np.int32), indptr = np.zeros(max_rows + 1, np.int32)
    cdef Py_ssize_t at = 0, start, rows = 0, pairs = 0, line = 0
    cdef uint64_t index = 0, least_index, digits = 0, long_digits, all_digits = 0
    cdef bint ordered = True, begun
    cdef double label

    with nogil:
        while at < size:
            label, least_index, begun = NAN, 0, False
            while True:
                start = at
                at = read_plain_pair(text, start, &index, &values[pairs], &digits)
                if at < 0:
                    while is_blank(text[start]):
                        start += 1
                    index = 0
                    at = read_many_digits(text, start, &index)
                    if at > start and text[at] == c':':
                        at = read_number(text, at + 1, &values[pairs], &long_digits)
                        digits = long_digits
                        if at < 0:
                            with gil:
                                refuse(text, start, line, "has no finite number after the colon")
                    elif ends_token(text[start]):
                        break
                    elif text[start] == c'q' and text[at + 1] == c'i' and text[at + 2] == c'd' and text[at + 3] == c':':
                        while not ends_token(text[at]):
                            at += 1
                        begun = True
                        continue
                    elif begun:
                        with gil:
                            refuse(text, start, line, "is not a pair index:value")
                    else:
                        at, begun = read_number(text, start, &label, &long_digits), True
                        if at < 0:
                            with gil:
                                refuse(text, start, line, "is not a label: a label is one number")
                        continue
                if index > <uint64_t>max_index:
                    with gil:
                        refuse(text, start + is_blank(text[start]), line, f"has an index above the limit of {max_index:,}")
                indices[pairs] = <int32_t>index
                pairs += 1
                all_digits |= digits
                ordered &= index >= least_index
                least_index, begun = index + 1, True
            if begun:
                labels[rows], row_lines[rows], indptr[rows + 1] = label, <int32_t>line, <int32_t>pairs
                rows += 1
            while not ends_line(text[at]):
                at += 1
            at += 1 + (text[at] == c'\r' and at + 1 < size and text[at + 1] == c'\n')
            line += 1

    arrays = labels[:rows], row_lines[:rows], values[:pairs], indices[:pairs], indptr[: rows + 1]
    return Rows(*map(np.asarray, arrays), line, ordered, all_digits < 1 << 20)
