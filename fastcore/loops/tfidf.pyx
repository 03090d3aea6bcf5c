"""Texts as rows of TF-IDF: (1 + log count) · idf, with unit length over tokens and again over characters."""

from libc.math cimport log, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t, uintptr_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy

from ..kernels.signatures cimport PADDING, Product
from ..runtime.buffers cimport FLOAT32, INT32, INT64, Arena, Reals, writable
from ..runtime.threadpool cimport Task, ThreadPool, parallel_for, task_count, thread_pool
from .passes cimport Layout, layout_of, multiply, weights_of
from .texts cimport (
    MOST_ORDERS, SPARE_SYMBOLS, Cut, Order, Text, Texts, cut_text, list_ngrams, new_cut, read_orders, text_of,
)

import numpy as np

from ..dataset import csr_around
from ..kernels.plan import plan_for

cdef enum:
    GRAIN = 4096  # characters that repay a task
    MOST_PARTS = 256
    WINDOW = 128  # n-grams whose cache misses overlap
    USUAL_SIZE = 1 << 14  # room for a longer text is not kept
    SMALL_COUNTS = 256
    FEATURE_BITS = 22

cdef double[SMALL_COUNTS] sublinear
for small_count in range(1, SMALL_COUNTS):
    sublinear[small_count] = 1 + log(small_count)


# A key's high bits say where its slot is. That holds its low bits, and then its feature, counted from 1. Free is 0.
ctypedef uint64_t Slot


cdef struct Term:
    float idf
    uint32_t count  # in the row at hand


cdef struct Index:
    Order[MOST_ORDERS] orders
    int order_count, bits
    Slot* slots


cdef struct Scratch:
    # One thread's.
    Cut cut
    Term* terms  # by feature. The first takes the unknown n-grams
    int32_t* indices  # the row at hand
    float* values
    double* scores
    uint32_t touched  # so that the compiler keeps the loads that fetch slots early


cdef inline Slot* find(const Slot* slots, int bits, uint64_t key) noexcept nogil:
    cdef uint64_t at = key >> 64 - bits
    while min((slots[at] ^ key << FEATURE_BITS) >> FEATURE_BITS, slots[at]):  # one branch for known and unknown keys
        at = at + 1 & (1ULL << bits) - 1
    return <Slot*>slots + at


cdef int64_t tally(const Index* given, Scratch* scratch, int64_t count, int64_t end) noexcept nogil:
    """Counts the cut's n-grams, lists their features from `end` on, and returns the new end.

    In each loop no address depends on an earlier turn's load, so that cache misses overlap.
    """
    cdef int64_t i, start = 0
    cdef const uint64_t* keys = scratch.cut.keys
    cdef int64_t* features = scratch.cut.firsts  # which are not needed here
    cdef const Slot* slots = given.slots
    cdef Term* terms = scratch.terms
    cdef int32_t* indices = scratch.indices
    cdef int bits = given.bits
    cdef uint32_t before, touched = 0
    while start < count:
        for i in range(start, min(start + WINDOW, count)):
            touched += <uint32_t>slots[keys[i] >> 64 - bits]
        for i in range(start, min(start + WINDOW, count)):
            features[i] = find(slots, bits, keys[i])[0] & (1 << FEATURE_BITS) - 1
        start += WINDOW
    scratch.touched, terms[0].count = touched, 1
    for i in range(count):
        before = terms[features[i]].count
        terms[features[i]].count = before + 1
        features[i] *= before == 0
    for i in range(count):
        indices[end] = <int32_t>features[i] - 1
        end += features[i] != 0
    return end


cdef void weigh(Term* terms, const int32_t* indices, float* values, int64_t count) noexcept nogil:
    """Also clears the counts."""
    cdef int64_t at
    cdef double value, squares = 0
    cdef Term* term
    for at in range(count):
        term = terms + indices[at] + 1
        value = term.idf * (sublinear[term.count] if term.count < SMALL_COUNTS else 1 + log(term.count))
        values[at], term.count = <float>value, 0
        squares += value * value
    cdef float scale = <float>(1 / sqrt(squares))
    for at in range(count):
        values[at] *= scale


cdef int64_t encode_row(const Index* index, const Text* text, Scratch* scratch) noexcept nogil:
    """Returns the number of entries."""
    cdef int64_t start, count, end = 0
    cdef int within_words, at = 0
    while at < index.order_count:
        start, count, within_words = end, 0, index.orders[at].within_words
        cut_text(text, within_words, False, &scratch.cut)
        while at < index.order_count and index.orders[at].within_words == within_words:
            count = list_ngrams(&scratch.cut, index.orders[at].n, count)
            at += 1
        end = tally(index, scratch, count, end)
        weigh(scratch.terms, scratch.indices + start, scratch.values + start, end - start)
    return end


cdef class Workspace:
    cdef Arena arena
    cdef Scratch scratch
    cdef int64_t size, outputs

    def __cinit__(self, Vectoriser owner, int64_t size, int64_t outputs):
        cdef int64_t at, width = owner.idf.shape[0]
        cdef int64_t entries = min((size + SPARE_SYMBOLS) * owner.index.order_count, width) + 1
        self.arena, self.size, self.outputs = Arena(), size, outputs
        self.scratch.cut = new_cut(self.arena, size, owner.index.order_count)
        self.scratch.terms = <Term*>self.arena.take((width + 1) * sizeof(Term))
        self.scratch.indices = <int32_t*>self.arena.take(entries * sizeof(int32_t))
        self.scratch.values = <float*>self.arena.take(entries * sizeof(float))
        self.scratch.scores = <double*>self.arena.take((outputs + PADDING) * sizeof(double))
        for at in range(width):
            self.scratch.terms[at + 1].idf = <float>owner.idf[at]


cdef struct Part:
    # The entries of a run of rows, until it is known where they belong.
    int32_t* indices
    float* values
    bint failed  # to get memory


cdef struct Job:
    const Index* index
    const Text* texts
    const int64_t* bounds  # of the parts
    int64_t count  # of the parts
    Scratch** scratches
    # To encode
    Part* parts
    int64_t* starts
    int32_t* indices
    float* values
    # To choose
    const Weights* weights
    int64_t* choices


cdef bint resize(void** memory, int64_t size) noexcept nogil:
    cdef void* moved = realloc(memory[0], size)
    if moved != NULL:
        memory[0] = moved
    return moved != NULL


cdef void encode_part(void* context, int64_t number, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef Scratch* scratch = job.scratches[thread]
    cdef Part* part = job.parts + number
    cdef int64_t row, count, used = 0, room = 0
    for row in range(job.bounds[number], job.bounds[number + 1]):
        count = job.starts[row + 1] = encode_row(job.index, job.texts + row, scratch)
        if used + count > room:
            room = max(2 * (used + count), 4 * GRAIN)
            if not (resize(<void**>&part.indices, 4 * room) and resize(<void**>&part.values, 4 * room)):
                part.failed = True
                return
        if count:
            memcpy(part.indices + used, scratch.indices, 4 * count)
            memcpy(part.values + used, scratch.values, 4 * count)
            used += count


cdef void place_part(void* context, int64_t number, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t start = job.starts[job.bounds[number]], count = job.starts[job.bounds[number + 1]] - start
    if count:
        memcpy(job.indices + start, job.parts[number].indices, 4 * count)
        memcpy(job.values + start, job.parts[number].values, 4 * count)


cdef class Vectoriser:
    """Feature j is the n-gram whose key is keys[j]. A row lists its features as it meets them, unsorted."""

    cdef Arena arena
    cdef Index index
    cdef const double[::1] idf
    cdef list spare  # workspaces. A call takes its own, so that any number of threads may call at once

    def __cinit__(self, words, characters, const int64_t[::1] keys, const double[::1] idf):
        cdef int64_t at
        if keys.shape[0] != idf.shape[0] or keys.shape[0] >> FEATURE_BITS:
            raise ValueError(f"There must be under {1 << FEATURE_BITS:,} n-grams, each with a key and an idf.")
        self.arena, self.idf, self.spare = Arena(), idf, []
        self.index.order_count = read_orders(words, characters, self.index.orders)
        self.index.bits = (3 * len(keys) + 1).bit_length()
        self.index.slots = <Slot*>self.arena.take(sizeof(Slot) << self.index.bits)
        with nogil:
            for at in range(keys.shape[0]):
                find(self.index.slots, self.index.bits, keys[at])[0] = <uint64_t>keys[at] << FEATURE_BITS | at + 1

    cdef Workspace take(self, int64_t size, int64_t outputs):
        cdef Workspace workspace = self.spare.pop() if self.spare else None
        if workspace is None or workspace.size < size or workspace.outputs < outputs:
            return Workspace(self, max(size, USUAL_SIZE), outputs)
        return workspace

    cdef int give_back(self, Workspace workspace) except -1:
        if workspace.size == USUAL_SIZE:
            self.spare.append(workspace)
        return 0

    cdef Job job_for(self, Texts texts, Arena arena) except *:
        cdef Job job
        job.index, job.texts, job.count = &self.index, texts.items, task_count(texts.total, GRAIN, MOST_PARTS)
        job.bounds, job.scratches = texts.split(job.count), <Scratch**>arena.take(job.count * sizeof(Scratch*))
        return job

    cdef int run(self, ThreadPool* pool, Task task, Job* job, int64_t size, int64_t outputs) except -1:
        cdef list workspaces = [self.take(size, outputs) for _ in range(min(pool.threads, job.count))]
        for at in range(len(workspaces)):
            job.scratches[at] = &(<Workspace>workspaces[at]).scratch
        with nogil:
            parallel_for(pool, task, job, job.count)
        for workspace in workspaces:
            self.give_back(workspace)
        return 0

    def encode(self, Texts texts not None, int threads):
        """A CSR matrix of float32."""
        cdef Arena arena = Arena()
        cdef ThreadPool pool = thread_pool(threads)
        cdef Job job = self.job_for(texts, arena)
        cdef int64_t at
        starts = np.zeros(texts.count + 1, np.int64)
        job.starts, job.parts = <int64_t*>writable(starts, INT64, 0), <Part*>arena.take(job.count * sizeof(Part))
        try:
            self.run(&pool, encode_part, &job, texts.longest, 0)
            if any([job.parts[at].failed for at in range(job.count)]):
                raise MemoryError("Could not allocate the features of some texts.")
            entries = np.cumsum(starts, out=starts)[texts.count]
            values, indices = np.empty(entries, np.float32), np.empty(entries, np.int32)
            job.values, job.indices = <float*>writable(values, FLOAT32, 0), <int32_t*>writable(indices, INT32, 0)
            with nogil:
                parallel_for(&pool, place_part, &job, job.count)
        finally:
            for at in range(job.count):
                free(job.parts[at].indices)
                free(job.parts[at].values)
        if entries < 1 << 31:
            return csr_around(values, indices, starts.astype(np.int32), len(self.idf))
        return csr_around(values, indices.astype(np.int64), starts, len(self.idf))


cdef struct Weights:
    Layout layout
    Product forward
    Reals flat


cdef int64_t choose_row(const Index* index, const Weights* weights, const Text* text, Scratch* scratch) noexcept nogil:
    cdef Layout layout = weights.layout
    cdef int32_t[2] starts = [0, <int32_t>encode_row(index, text, scratch)]
    cdef int64_t k, best = 0, row = 0
    layout.X.values, layout.X.indices, layout.X.starts = <char*>scratch.values, <char*>scratch.indices, <char*>starts
    multiply(
        weights.forward, &layout, 0, layout.X.features, &row, 1, 1,
        weights.flat, <Reals>scratch.scores, 1, 1, weights.flat + layout.W.bias * sizeof(double), 1,
    )
    for k in range(1, layout.W.outputs):
        best = k if scratch.scores[k] > scratch.scores[best] else best
    return best if layout.W.outputs > 1 else scratch.scores[0] > 0


cdef void choose_part(void* context, int64_t number, int thread) noexcept nogil:
    cdef Job* job = <Job*>context
    cdef int64_t row
    for row in range(job.bounds[number], job.bounds[number + 1]):
        job.choices[row] = choose_row(job.index, job.weights, job.texts + row, job.scratches[thread])


cdef class TextChooser:
    """The class with the highest score, straight from a text: no matrix is made. The kernel is that of `predict`."""

    cdef Vectoriser vectoriser
    cdef Weights weights
    cdef object held

    def __cinit__(self, Vectoriser vectoriser not None, coef, intercept):
        like = vectoriser.encode(Texts.of_strings([""]), 1)
        plan = plan_for(like, len(coef), precise=True)
        self.vectoriser, self.held = vectoriser, plan.laid_out(coef, intercept)
        self.weights.layout, self.weights.forward = layout_of(like, plan), <Product><uintptr_t>plan.forward
        self.weights.flat = weights_of(self.held, &self.weights.layout.W)

    def choose_one(self, str string not None):
        cdef Text text = text_of(string)
        cdef Workspace workspace = self.vectoriser.take(text.size, self.weights.layout.W.padded_outputs)
        choice = choose_row(&self.vectoriser.index, &self.weights, &text, &workspace.scratch)
        self.vectoriser.give_back(workspace)
        return choice

    def choose(self, Texts texts not None, int threads):
        cdef Arena arena = Arena()
        cdef ThreadPool pool = thread_pool(threads)
        cdef Job job = self.vectoriser.job_for(texts, arena)
        choices = np.empty(texts.count, np.int64)
        job.weights, job.choices = &self.weights, <int64_t*>writable(choices, INT64, 0)
        self.vectoriser.run(&pool, choose_part, &job, texts.longest, self.weights.layout.W.padded_outputs)
        return choices
