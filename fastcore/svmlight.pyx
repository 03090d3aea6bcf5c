"""Parses svmlight text, `label [qid:n] index:value ... [# comment]`, into the arrays of a CSR matrix."""

from cpython.conversion cimport PyOS_string_to_double
from libc.math cimport NAN, fma, isfinite
from libc.stdint cimport int32_t, int64_t, uint64_t

import numpy as np

cdef double[23] POWERS_OF_TEN = [10.0**exponent for exponent in range(23)]  # all exact in a double

ctypedef const unsigned char[::1] Text


cdef inline bint is_digit(unsigned char byte) noexcept nogil:
    return c'0' <= byte <= c'9'


cdef inline bint is_blank(unsigned char byte) noexcept nogil:
    return byte == c' ' or byte == c'\t'


cdef inline bint ends_token(unsigned char byte) noexcept nogil:
    return is_blank(byte) or byte == c'\n' or byte == c'#'


cdef inline double scale_down(uint64_t digits, double power) noexcept nogil:
    """digits / power, correctly rounded; NaN where the quotient is too near a tie to tell."""
    cdef double high = <double>digits
    cdef double quotient = high / power
    if digits < 1ULL << 53:
        return quotient
    cdef double rest = (fma(-quotient, power, high) + <double><int64_t>(digits - <uint64_t>high)) / power
    cdef double rounded = quotient + rest * (1 + 1e-9)
    return rounded if rounded == quotient + rest * (1 - 1e-9) else NAN


cdef inline Py_ssize_t read_number(Text text, Py_ssize_t at, double* number) noexcept nogil:
    """Reads the token at `at` and returns its end, or -1 if it is not a finite number."""
    cdef bint negative = text[at] == c'-', negative_exponent
    cdef uint64_t digits = 0
    cdef Py_ssize_t start, significant = 0, decimals = 0, exponent = 0
    cdef double value = NAN
    cdef char* end
    at += negative or text[at] == c'+'
    start = at
    if not is_digit(text[at + (text[at] == c'.')]):
        return -1
    while is_digit(text[at]):
        digits = 10 * digits + (text[at] - c'0')
        significant += significant > 0 or digits > 0
        at += 1
    if text[at] == c'.':
        at += 1
        while is_digit(text[at]):
            digits = 10 * digits + (text[at] - c'0')
            significant += significant > 0 or digits > 0
            decimals += 1
            at += 1
    if text[at] == c'e' or text[at] == c'E':
        negative_exponent = text[at + 1] == c'-'
        at += 1 + (negative_exponent or text[at + 1] == c'+')
        if not is_digit(text[at]):
            return -1
        while is_digit(text[at]):
            exponent = min(10 * exponent + (text[at] - c'0'), 1_000_000_000)
            at += 1
        decimals += exponent if negative_exponent else -exponent
    if not ends_token(text[at]):
        return -1
    if significant <= 19 and 0 <= decimals <= 22:
        value = scale_down(digits, POWERS_OF_TEN[decimals])
    if value != value:
        with gil:  # unlike strtod, this ignores the locale
            value = PyOS_string_to_double(<const char*>&text[start], &end, NULL)
    number[0] = -value if negative else value
    return at if isfinite(value) else -1


cdef int refuse(Text text, Py_ssize_t start, int64_t line, str problem) except -1:
    cdef Py_ssize_t end = start
    while not ends_token(text[end]) and end < start + 40:
        end += 1
    raise ValueError(f"line {line}: {bytes(text[start:end]).decode(errors='replace')!r} {problem}")


def parse_svmlight(bytes lines, int64_t first_line, int32_t max_index):
    """Returns (labels, line numbers, values, indices, indptr). A row with no label gets NaN.

    Every line must end in a line feed, which also stops each scan short of the buffer's end.
    """
    if not lines.endswith(b"\n"):
        raise ValueError("the text must end in a line feed")
    cdef Text text = lines
    characters = np.frombuffer(lines, np.uint8)
    max_rows, max_pairs = np.count_nonzero(characters == ord("\n")), np.count_nonzero(characters == ord(":"))
    cdef double[::1] labels = np.empty(max_rows), values = np.empty(max_pairs)
    cdef int64_t[::1] line_numbers = np.empty(max_rows, np.int64)
    cdef int32_t[::1] indices = np.empty(max_pairs, np.int32), indptr = np.zeros(max_rows + 1, np.int32)
    cdef Py_ssize_t at = 0, start, rows = 0, pairs = 0, tokens
    cdef int64_t index, line = first_line
    cdef double label, value

    with nogil:
        while at < text.shape[0]:
            label, tokens = NAN, 0
            while True:
                while is_blank(text[at]):
                    at += 1
                if ends_token(text[at]):
                    break
                start, index = at, 0
                while is_digit(text[at]):
                    index = min(10 * index + (text[at] - c'0'), <int64_t>max_index + 1)
                    at += 1
                if at > start and text[at] == c':':
                    at = read_number(text, at + 1, &value)
                    if at < 0:
                        with gil:
                            refuse(text, start, line, "has no finite number after the colon")
                    if index > max_index:
                        with gil:
                            refuse(text, start, line, f"has an index above the limit of {max_index:,}")
                    indices[pairs], values[pairs] = <int32_t>index, value
                    pairs += 1
                elif text[start] == c'q' and text[at + 1] == c'i' and text[at + 2] == c'd' and text[at + 3] == c':':
                    while not ends_token(text[at]):
                        at += 1
                elif tokens == 0:
                    at = read_number(text, start, &label)
                    if at < 0:
                        with gil:
                            refuse(text, start, line, "is not a label: a label is one number")
                else:
                    with gil:
                        refuse(text, start, line, "is not a pair index:value")
                tokens += 1
            if tokens:
                labels[rows], line_numbers[rows], indptr[rows + 1] = label, line, <int32_t>pairs
                rows += 1
            while text[at] != c'\n':
                at += 1
            at += 1
            line += 1

    return (
        np.asarray(labels)[:rows],
        np.asarray(line_numbers)[:rows],
        np.asarray(values)[:pairs],
        np.asarray(indices)[:pairs],
        np.asarray(indptr)[: rows + 1],
    )
