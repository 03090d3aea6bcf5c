"""Folds texts, cuts them into tokens or characters, and hashes their n-grams. Saved models depend on all three."""

from cpython.unicode cimport PyUnicode_AsUTF8AndSize
from libc.stdint cimport int32_t, uint32_t

from ..characters import fold

cdef enum:
    SPACE = 1  # the kinds of `characters.Kind`
    LETTER, SINGLE, MARK
    SEVERAL
    KIND_SHIFT = 24
    BOUNDARY = (1 << 24) + 32  # a space, as `folded` has it
    CODE_POINTS = 0x110000
    REPLACEMENT = 0xFFFD
    MOST_EXPANDED = 1 << 17  # all of Unicode takes under half of this
    COUNT_BITS = 5

cdef uint64_t SPREAD = 0x9E3779B97F4A7C15ULL

# What each code point folds to: a kind and a character, or SEVERAL with a place in `expanded` and a count. An entry is
# 0 until a text has the code point, as describing all of them would take seconds.
cdef uint32_t[CODE_POINTS] folded
cdef uint32_t[MOST_EXPANDED] expanded
cdef uint32_t expanded_count = 0


cdef int describe(uint32_t code) except -1:
    global expanded_count
    cdef uint32_t character
    cdef list characters = [kind << KIND_SHIFT | ord(letter) for kind, letter in fold(chr(code))]
    if len(characters) == 1:
        folded[code] = characters[0]
    elif not folded[code]:  # another thread may have been quicker
        if expanded_count + len(characters) > MOST_EXPANDED or len(characters) >> COUNT_BITS:
            raise OverflowError("This version of Unicode has more decompositions than there is room for.")
        folded[code] = SEVERAL << KIND_SHIFT | expanded_count << COUNT_BITS | len(characters)
        for character in characters:
            expanded[expanded_count] = character
            expanded_count += 1
    return 0


for ascii_code in range(128):
    describe(ascii_code)


cdef inline uint32_t decode(const Text* text, int64_t* at) noexcept nogil:
    """The next code point. Arrow doesn't check what it reads from Parquet, so any bytes must be safe."""
    cdef const uint8_t* b = text.start + at[0]
    if b[0] < 0x80:
        at[0] += 1
        return b[0]
    cdef int length = 2 if b[0] < 0xE0 else 3 if b[0] < 0xF0 else 4
    if b[0] < 0xC2 or length > text.length - at[0]:
        at[0] += 1
        return REPLACEMENT
    cdef uint32_t code = (b[0] & (0x7F >> length)) << 6 | b[1] & 0x3F
    if length > 2:
        code = code << 6 | b[2] & 0x3F
    if length > 3:
        code = code << 6 | b[3] & 0x3F
    at[0] += length
    return code if code < CODE_POINTS else REPLACEMENT


cdef inline uint32_t count_of(uint32_t entry) noexcept nogil:
    return entry & (1 << COUNT_BITS) - 1 if entry >> KIND_SHIFT == SEVERAL else 1


cdef Text measured(const uint8_t* start, int64_t length) except *:
    """Also describes the code points that are new, so that threads need only read the table."""
    cdef Text text = Text(start, length, length)
    cdef int64_t at
    cdef uint32_t code
    cdef uint8_t bits = 0
    for at in range(length):
        bits |= start[at]
    if bits >= 0x80:
        at = text.size = 0
        while at < length:
            code = decode(&text, &at)
            if not folded[code]:
                describe(code)
            text.size += count_of(folded[code])
    return text


cdef Text text_of(str text) except *:
    """The caller keeps the string alive."""
    cdef Py_ssize_t length
    cdef const char* start = PyUnicode_AsUTF8AndSize(text, &length)
    return measured(<uint8_t*>start, length)


cdef class Texts:
    """Rows of text, read where they lie."""

    def __cinit__(self, int64_t capacity, held):
        self.arena, self.held = Arena(), held
        self.items = <Text*>self.arena.take(capacity * sizeof(Text))

    @staticmethod
    def of_strings(strings):
        strings = tuple(strings)
        cdef Texts texts = Texts(len(strings), strings)
        for string in strings:
            texts.add(text_of(string))
        return texts

    @staticmethod
    def of_buffers(const uint8_t[::1] data, const int32_t[::1] offsets, const int64_t[::1] picks):
        """Row i is string picks[i] of an Arrow array, or is empty where that is negative."""
        cdef Texts texts = Texts(len(picks), data)
        cdef int64_t row, pick
        for row in range(picks.shape[0]):
            pick = picks[row]
            if pick >= offsets.shape[0] - 1 or (pick >= 0 and not 0 <= offsets[pick] <= offsets[pick + 1] <= len(data)):
                raise IndexError("A text lies outside its buffer.")
            if pick < 0 or offsets[pick] == offsets[pick + 1]:
                texts.add(Text(NULL, 0, 0))
            else:
                texts.add(measured(&data[offsets[pick]], offsets[pick + 1] - offsets[pick]))
        return texts

    cdef void add(self, Text text) noexcept:
        self.items[self.count] = text
        self.count, self.total, self.longest = self.count + 1, self.total + text.size, max(self.longest, text.size)

    cdef int64_t* split(self, int64_t parts) except NULL:
        """The bounds of runs of rows that hold about equally much."""
        cdef int64_t* bounds = <int64_t*>self.arena.take((parts + 1) * sizeof(int64_t))
        cdef int64_t part, row = 0, passed = 0
        for part in range(1, parts + 1):
            while passed < (self.total + self.count) * part // parts:
                passed += self.items[row].size + 1
                row += 1
            bounds[part] = row
        return bounds


cdef int read_orders(words, characters, Order* orders) except -1:
    """Returns how many there are."""
    cdef int count = 0
    if len(words) + len(characters) > MOST_ORDERS or not all([0 < n <= MOST_ORDERS for n in (*words, *characters)]):
        raise ValueError(f"There can be {MOST_ORDERS} kinds of n-gram, each with 1 to {MOST_ORDERS} symbols.")
    for within_words, sizes in enumerate((words, characters)):
        for n in sizes:
            orders[count] = Order(within_words, n)
            count += 1
    return count


cdef Cut new_cut(Arena arena, int64_t size, int orders) except *:
    """With room for a text of this size, and for so many orders of its n-grams."""
    size += SPARE_SYMBOLS
    cdef uint64_t* hashes = <uint64_t*>arena.take((2 + orders) * size * sizeof(uint64_t))
    cdef int64_t* places = <int64_t*>arena.take((2 + orders) * size * sizeof(int64_t))
    return Cut(0, hashes, hashes + size, places, places + size, hashes + 2 * size, places + 2 * size)


cdef inline uint64_t mixed(uint64_t value) noexcept nogil:
    value *= SPREAD
    return value ^ value >> 29


cdef inline uint64_t rotated(uint64_t value, int bits) noexcept nogil:
    return value << bits | value >> 64 - bits


cdef struct Cursor:
    int64_t last  # the symbol being read,
    uint64_t symbol  # its hash so far,
    uint32_t kind  # and the kind of the latest character that was no mark


cdef inline void advance(
    Cursor* cursor, Cut cut, uint32_t character, int64_t begin, int64_t end, bint within_words, bint with_spans
) noexcept nogil:
    """It doesn't branch on where words end, which could not be predicted."""
    cdef uint32_t kind = character >> KIND_SHIFT
    cdef uint64_t is_new, is_skipped = 0
    if with_spans:
        cut.begins[cursor.last + 1] = begin  # it stands if this character starts a symbol
    if kind == MARK and cursor.kind != SPACE:
        cursor.symbol += mixed(character)  # a sum, so that marks need not be put in their canonical order
    elif within_words:
        cursor.last += (kind != SPACE) | (cursor.kind != SPACE)
        cursor.symbol, cursor.kind = character, kind
    else:
        is_new, is_skipped = (kind != SPACE) & ((kind != LETTER) | (cursor.kind != LETTER)), kind == SPACE
        cursor.last += is_new
        cursor.symbol, cursor.kind = rotated(cursor.symbol & is_new - 1, 29) + mixed(character), kind
    cut.symbols[cursor.last + is_skipped] = cursor.symbol
    if with_spans:
        cut.ends[cursor.last + is_skipped] = end


cdef inline int64_t scan(Text text, Cut cut, bint within_words, bint with_spans) noexcept nogil:
    """Returns the last symbol's place."""
    cdef Cursor cursor = Cursor(0, BOUNDARY, SPACE)
    cdef int64_t begin, first, i, at = 0
    cdef uint32_t entry
    while at < text.length:
        begin = at
        entry = folded[decode(&text, &at)]
        if entry >> KIND_SHIFT != SEVERAL:
            advance(&cursor, cut, entry, begin, at, within_words, with_spans)
            continue
        first = (entry & (1 << KIND_SHIFT) - 1) >> COUNT_BITS
        for i in range(first, first + count_of(entry)):
            advance(&cursor, cut, expanded[i], begin, at, within_words, with_spans)
    return cursor.last


cdef void cut_text(const Text* text, bint within_words, bint with_spans, Cut* result) noexcept nogil:
    cdef Cut cut = result[0]
    cdef int64_t i, last
    cdef uint64_t prefix = 0, salt = SPREAD * within_words
    if within_words:  # each case gets a loop of its own
        last = scan(text[0], cut, True, True) if with_spans else scan(text[0], cut, True, False)
    else:
        last = scan(text[0], cut, False, True) if with_spans else scan(text[0], cut, False, False)
    cut.symbols[0] = cut.symbols[last + 1] = BOUNDARY
    result.count = 0 if last == 0 else last + 1 + (cut.symbols[last] != BOUNDARY)
    for i in range(result.count):
        prefix = rotated(prefix, 1) ^ mixed(cut.symbols[i] ^ salt) * SPREAD
        cut.prefixes[i + 1] = prefix


cdef bint is_boundary(const Cut* cut, int64_t at) noexcept nogil:
    return cut.symbols[at] == BOUNDARY


cdef int64_t list_ngrams(Cut* given, int n, int64_t count) noexcept nogil:
    """Adds to the `count` in `keys` and `firsts`, and returns the new count.

    An n-gram may start or end with a boundary, but spans none. Its hash is a cyclic polynomial, from two prefixes.
    """
    cdef Cut cut = given[0]
    cdef int64_t first, free_from = 0
    for first in range(1, min(n - 1, cut.count)):
        free_from = first if cut.symbols[first] == BOUNDARY else free_from
    for first in range(cut.count + 1 - n):
        cut.keys[count], cut.firsts[count] = cut.prefixes[first + n] ^ rotated(cut.prefixes[first], n) | 1, first
        count += (first >= free_from) & ((n > 1) | (cut.symbols[first] != BOUNDARY))
        free_from = first + n - 1 if cut.symbols[first + n - 1] == BOUNDARY else free_from
    return count
