"""Counts the rows in which each n-gram occurs, in bounded memory.

Each order of n-gram has a table of its own, which one task fills row by row. So the counts depend neither on the
threads nor on where batches end.
"""

from cpython.object cimport PyObject
from libc.stdint cimport int64_t, uint8_t, uint32_t, uint64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memmove, memset

from ..runtime.buffers cimport Arena
from ..runtime.threadpool cimport ThreadPool, parallel_for, thread_pool
from .texts cimport MOST_ORDERS, Cut, Order, Text, Texts, cut_text, is_boundary, list_ngrams, new_cut, read_orders

import numpy as np

cdef enum:
    FIRST_BITS = 10
    WINDOW = 64  # n-grams whose cache misses overlap
    ROUND_SIZE = 1 << 22  # characters between looks for Ctrl-C
    LONGEST_SPELLING = 120
    OPENS = 1  # an n-gram's form: it starts with a boundary,
    CLOSES = 2  # ends with one,
    PIECE = 4  # or is made of characters


cdef struct Slot:
    uint64_t key  # 0 if free
    uint32_t rows, last_row


cdef packed struct Record:
    # An n-gram that is common enough to keep. The bytes in which it was met follow.
    uint64_t key
    uint8_t form, length


cdef struct Table:
    Order order
    uint32_t least_rows, row
    Slot* slots
    PyObject* arenas  # a list of those that hold its slots, the newest last
    int bits, most_bits
    int64_t used
    char* records
    int64_t recorded, room  # in bytes
    bint failed  # to get memory
    uint32_t touched  # so that the compiler keeps the loads that fetch slots early
    char[64] apart


cdef inline Slot* find(Slot* slots, int bits, uint64_t key) noexcept nogil:
    """The key's slot, or the free one where it belongs."""
    cdef uint64_t at = key >> 64 - bits
    while min(slots[at].key ^ key, slots[at].key):  # one branch, which goes the same way for old and new keys
        at = at + 1 & (1ULL << bits) - 1
    return slots + at


cdef inline Record* record_at(Table* table, int64_t at) noexcept nogil:
    return <Record*>(table.records + at)


cdef uint32_t rarity(Table* table) noexcept nogil:
    """A number of rows that at most half of the n-grams exceed."""
    cdef uint32_t rows = 0
    cdef int64_t at, commoner = table.used
    while 2 * commoner > table.used:
        rows, commoner = rows + 1 + rows // 4, 0
        for at in range(1LL << table.bits):
            commoner += table.slots[at].rows > rows
    return rows


cdef Slot* new_slots(Table* table, int bits) noexcept with gil:
    """From an arena, whose huge pages spare a large table most of its faults."""
    try:
        (<list>table.arenas).append(Arena())
        return <Slot*>(<Arena>(<list>table.arenas)[len(<list>table.arenas) - 1]).take(sizeof(Slot) << bits)
    except MemoryError:
        return NULL


cdef void make_room(Table* table) noexcept nogil:
    """Grows the table or, at its limit, forgets the rarest n-grams."""
    cdef int bits = min(max(table.bits + 2, FIRST_BITS), table.most_bits)
    cdef uint32_t forgotten = rarity(table) if bits == table.bits else 0
    cdef Slot* slots = new_slots(table, bits)
    cdef int64_t at, size, kept = 0
    if slots == NULL:
        table.failed = True
        return
    memset(slots, 0, sizeof(Slot) << bits)  # a fresh page that is read first would fault twice
    table.used = 0
    for at in range(1LL << table.bits if table.slots != NULL else 0):
        if table.slots[at].rows > forgotten:
            find(slots, bits, table.slots[at].key)[0] = table.slots[at]
            table.used += 1
    with gil:
        del (<list>table.arenas)[: len(<list>table.arenas) - 1]
    table.slots, table.bits, at = slots, bits, 0
    if forgotten < table.least_rows:
        return
    while at < table.recorded:
        size = sizeof(Record) + record_at(table, at).length
        if find(slots, bits, record_at(table, at).key).key:
            memmove(table.records + kept, table.records + at, size)
            kept += size
        at += size
    table.recorded = kept


cdef void record(Table* table, const Text* text, const Cut* cut, int64_t ngram) noexcept nogil:
    cdef int64_t first = cut.firsts[ngram], last = first + table.order.n - 1
    cdef bint opens = is_boundary(cut, first), closes = is_boundary(cut, last)
    cdef int64_t begin = cut.begins[first + opens], length = min(cut.ends[last - closes] - begin, LONGEST_SPELLING)
    cdef char* larger
    if table.recorded + <int64_t>sizeof(Record) + length > table.room:
        larger = <char*>realloc(table.records, 2 * table.room + 4096)
        if larger == NULL:
            table.failed = True
            return
        table.records, table.room = larger, 2 * table.room + 4096
    cdef uint8_t form = OPENS * opens | CLOSES * closes | PIECE * table.order.within_words
    record_at(table, table.recorded)[0] = Record(cut.keys[ngram], form, length)
    memcpy(record_at(table, table.recorded) + 1, text.start + begin, length)
    table.recorded += sizeof(Record) + length


cdef void count_row(Table* table, const Text* text, Cut* cut) noexcept nogil:
    cdef int64_t i, count, used, start = 0
    cdef uint32_t rows, is_first, touched = 0, row = table.row + 1, least_rows = table.least_rows
    cdef const uint64_t* keys = cut.keys
    cdef Slot* slots
    cdef Slot* slot
    cdef int bits, admitted
    cdef int64_t[WINDOW] newcomers
    cut_text(text, table.order.within_words, True, cut)
    count = list_ngrams(cut, table.order.n, 0)
    while start < count:
        if 2 * (table.used + WINDOW) > 1LL << table.bits:
            make_room(table)
        if table.failed:
            return
        slots, bits, used, admitted = table.slots, table.bits, table.used, 0
        for i in range(start, min(start + WINDOW, count)):
            touched += slots[keys[i] >> 64 - bits].rows
        for i in range(start, min(start + WINDOW, count)):
            slot = find(slots, bits, keys[i])
            used += slot.key == 0
            is_first = slot.last_row != row
            rows = slot.rows + is_first
            slot[0], newcomers[i - start] = Slot(keys[i], rows, row), is_first & (rows == least_rows)
        for i in range(start, min(start + WINDOW, count)):
            is_first, newcomers[admitted] = newcomers[i - start], i
            admitted += is_first
        for i in range(admitted):
            record(table, text, cut, newcomers[i])
        table.used, start = used, start + WINDOW
    table.row, table.touched = row, touched


cdef struct Round:
    Table* tables
    int orders
    const Text* texts
    int64_t count
    Cut* cuts  # one for each thread


cdef void count_order(void* context, int64_t task, int thread) noexcept nogil:
    cdef Round* job = <Round*>context
    cdef Cut cut = job.cuts[thread]
    cdef int64_t row
    for row in range(job.count):
        count_row(job.tables + task, job.texts + row, &cut)


cdef class NgramCounter:
    """Keeps every token, and the other n-grams from their second row on. A table has up to 2 ** `most_bits` slots."""

    cdef Table[MOST_ORDERS] tables
    cdef int orders
    cdef list arenas

    def __cinit__(self, words, characters, int most_bits):
        cdef Order[MOST_ORDERS] orders
        cdef Table* table
        cdef int at
        self.orders = read_orders(words, characters, orders)
        self.arenas = [[] for _ in range(self.orders)]
        for at in range(self.orders):
            table = &self.tables[at]
            table.arenas = <PyObject*>self.arenas[at]
            table.order, table.most_bits = orders[at], max(most_bits, FIRST_BITS)
            table.least_rows = 2 if table.order.within_words or table.order.n > 1 else 1

    def __dealloc__(self):
        for at in range(self.orders):
            free(self.tables[at].records)

    def add(self, Texts texts not None, int threads):
        cdef Arena arena = Arena()
        cdef ThreadPool pool = thread_pool(threads)
        cdef int64_t at, rounds = 1 + texts.total // ROUND_SIZE
        cdef int64_t* bounds = texts.split(rounds)
        cdef Round job = Round(&self.tables[0], self.orders, NULL, 0, <Cut*>arena.take(pool.threads * sizeof(Cut)))
        for at in range(min(pool.threads, self.orders)):
            job.cuts[at] = new_cut(arena, texts.longest, 1)
        with nogil:
            for at in range(rounds):
                job.texts, job.count = texts.items + bounds[at], bounds[at + 1] - bounds[at]
                parallel_for(&pool, count_order, &job, self.orders)
        if any([self.tables[at].failed for at in range(self.orders)]):
            raise MemoryError("Could not allocate a table of n-grams.")

    def result(self):
        """Each kept n-gram's key, rows, form and length in bytes, and all their bytes."""
        cdef int64_t order, at, count = 0, spelt = 0
        cdef int64_t size = sum([self.tables[order].recorded for order in range(self.orders)])
        cdef Table* table
        cdef Record* found
        arrays = [np.empty(size // sizeof(Record), kind) for kind in (np.int64, np.int64, np.uint8, np.uint8)]
        spellings = np.empty(size, np.uint8)
        cdef int64_t[::1] keys = arrays[0], rows = arrays[1]
        cdef uint8_t[::1] forms = arrays[2], lengths = arrays[3], letters = spellings
        for order in range(self.orders):
            table, at = &self.tables[order], 0
            while at < table.recorded:
                found = record_at(table, at)
                keys[count], forms[count], lengths[count] = <int64_t>found.key, found.form, found.length
                rows[count] = find(table.slots, table.bits, found.key).rows
                memcpy(&letters[spelt], found + 1, found.length)
                count, spelt, at = count + 1, spelt + found.length, at + sizeof(Record) + found.length
        return *[array[:count].copy() for array in arrays], spellings[:spelt].copy()
