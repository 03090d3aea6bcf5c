"""The order of an epoch. It depends on the seed and the epoch's number alone, so a resumed fit goes on unbroken."""

from ..runtime.buffers cimport INT64, writable

import numpy as np

cdef enum:
    WINDOW_RUNS = 1024


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """SplitMix64 (Steele, Lea and Flood 2014)."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t bits = (state[0] ^ state[0] >> 30) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EBULL
    return bits ^ bits >> 31


cdef void shuffle(int64_t* items, int64_t count, uint64_t* random) noexcept nogil:
    cdef int64_t i, j
    cdef uint64_t bits, state = random[0]
    for i in range(1, count):
        bits = next_random(&state)
        j = (bits >> 32) * (i + 1) >> 32 if i < 1 << 24 else bits % <uint64_t>(i + 1)  # the first is quick, but coarse
        items[i], items[j] = items[j], items[i]
    random[0] = state


cdef void order_epoch(int64_t* order, int64_t count, uint64_t seed, int64_t epoch, int64_t run) noexcept nogil:
    """With `run` above 1, rows are drawn in runs of that many neighbours, which a disk reads quickly, and then mixed
    within windows of many runs, so that a batch sees all classes even if the rows are sorted.
    """
    cdef uint64_t state = seed + <uint64_t>epoch
    cdef int64_t i, runs = count // run
    state = next_random(&state)
    for i in range(runs):
        order[i] = i
    shuffle(order, runs, &state)
    if run == 1:
        return
    for i in range(count - 1, -1, -1):  # backwards, so that a run's number is read before it is overwritten
        order[i] = order[i // run] * run + i % run if i < runs * run else i
    cdef int64_t windows = max(runs // WINDOW_RUNS, 1)
    for i in range(windows):
        shuffle(order + count * i // windows, count * (i + 1) // windows - count * i // windows, &state)


def epoch_order(Py_ssize_t count, uint64_t seed, int64_t epoch, int64_t run=1):
    order = np.empty(count, np.int64)
    order_epoch(<int64_t*>writable(order, INT64, count), count, seed, epoch, run)
    return order
