from libc.stdint cimport int64_t, uint8_t, uint64_t

from ..runtime.buffers cimport Arena

cdef struct Text:
    const uint8_t* start  # UTF-8
    int64_t length  # in bytes
    int64_t size  # in characters, once folded


cdef struct Order:
    # Runs of n tokens or, if `within_words`, of n characters.
    bint within_words
    int n


cdef struct Cut:
    # A text as symbols, which are its tokens or its characters. A boundary is a symbol too. There is one at either
    # end, and among characters there is one for each gap.
    int64_t count
    uint64_t* symbols
    uint64_t* prefixes  # the hash of the symbols before each
    int64_t* begins  # in the text's bytes, if asked for
    int64_t* ends
    # Its n-grams
    uint64_t* keys  # never 0
    int64_t* firsts  # each one's first symbol


cdef enum:
    MOST_ORDERS = 16
    SPARE_SYMBOLS = 3  # beyond a text's size


cdef class Texts:
    cdef Arena arena
    cdef object held
    cdef Text* items
    cdef readonly int64_t count
    cdef int64_t longest, total  # of the sizes

    cdef void add(self, Text text) noexcept
    cdef int64_t* split(self, int64_t parts) except NULL


cdef Text text_of(str text) except *
cdef int read_orders(words, characters, Order* orders) except -1
cdef Cut new_cut(Arena arena, int64_t size, int orders) except *
cdef void cut_text(const Text* text, bint within_words, bint with_spans, Cut* cut) noexcept nogil
cdef int64_t list_ngrams(Cut* cut, int n, int64_t count) noexcept nogil
cdef bint is_boundary(const Cut* cut, int64_t at) noexcept nogil
