"""The process's one pool of threads.

A minibatch step lasts microseconds, too short for a Python hand-off, so tasks are claimed through an atomic word. The
caller works too, and waits only for tasks that were begun: workers that are asleep or have no core cost nothing. A
caller that finds the pool taken works alone, so fits never oversubscribe.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport (
    PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock, PyThread_start_new_thread, PyThread_type_lock,
)
from cpython.time cimport monotonic
from libc.stdint cimport uint64_t, uintptr_t
from libc.string cimport memset

from . import register_at_fork

cdef extern from "Python.h" nogil:
    int64_t atomic_load "_Py_atomic_load_int64" (const int64_t*)
    void atomic_store "_Py_atomic_store_int64" (int64_t*, int64_t)
    int64_t atomic_exchange "_Py_atomic_exchange_int64" (int64_t*, int64_t)
    int64_t atomic_add "_Py_atomic_add_int64" (int64_t*, int64_t)
    bint atomic_compare_exchange "_Py_atomic_compare_exchange_int64" (int64_t*, int64_t*, int64_t)

cdef extern int yield_core() noexcept nogil  # setup.py names the system's function

cdef enum:
    MOST_THREADS = 64
    MOST_LIMITS = 16
    SPINS = 20000  # some 10 µs, before a waiting thread offers its core to others
    FIRST_TRIAL = 6  # laps, before which caches are cold
    LAPS_PER_TRIAL = 48
    TASK_BITS = 24
    TASK_MASK = (1 << 24) - 1

cdef double IDLE_SECONDS = 1e-3  # before a worker sleeps
cdef double SIGNAL_SECONDS = 0.05  # between looks for Ctrl-C

cdef struct Workers:
    int64_t queue  # threads allowed | end of the open tasks | their start
    Task task
    void* context
    char[64] apart
    int64_t finished
    char[64] further_apart
    int64_t taken
    int started
    int64_t[MOST_THREADS] asleep
    PyThread_type_lock[MOST_THREADS] alarm

cdef Workers workers

ctypedef void (*SetLimit)(int threads) noexcept nogil

cdef SetLimit[MOST_LIMITS] limits
cdef int64_t limit_count = 0

cdef enum Order:
    PARALLEL, REVERSED, SHUFFLED

cdef int forced_threads = 0
cdef Order forced_order = PARALLEL
cdef double eagerness = 1
cdef uint64_t shuffles = 0


def limit_workers(uintptr_t set_limit):
    """Has each worker call this C function with 1 before its next task: some BLAS limits hold for one thread only."""
    if limit_count < MOST_LIMITS:
        limits[limit_count] = <SetLimit>set_limit
        atomic_add(&limit_count, 1)


def force(int threads=0, order="parallel", double sharing=1):
    """For tests. Every pool gets `threads`, and work is cut as if it were `sharing` times as much.

    In the order "reversed" or "shuffled" the caller runs all tasks itself, so that one which writes to another's
    memory changes the result every time.
    """
    global forced_threads, forced_order, eagerness
    forced_order = {"parallel": PARALLEL, "reversed": REVERSED, "shuffled": SHUFFLED}[order]
    forced_threads, eagerness = threads, sharing


cdef double tasks_worth(double work, double grain) noexcept nogil:
    return eagerness * work / grain


cdef int check_signals(ThreadPool* pool) except -1 nogil:
    if monotonic() >= pool.next_check:
        with gil:
            PyErr_CheckSignals()
        pool.next_check = monotonic() + SIGNAL_SECONDS
    return 0


cdef inline int64_t claim(int thread) noexcept nogil:
    """An open task, or -1. The caller takes from the front and workers from the back, which keeps their caches warm."""
    cdef int64_t start, end, queue = atomic_load(&workers.queue)
    while True:
        start, end = queue & TASK_MASK, queue >> TASK_BITS & TASK_MASK
        if start == end or thread >= queue >> 2 * TASK_BITS:
            return -1
        if atomic_compare_exchange(&workers.queue, &queue, queue - (1 << TASK_BITS) if thread else queue + 1):
            return end - 1 if thread else start


cdef void serve(void* number) noexcept nogil:
    cdef int thread = <int><uintptr_t>number
    cdef int64_t task, waited = 0, limited = 0
    cdef double bedtime = 0
    while True:
        task = claim(thread)
        if task >= 0:
            while limited < atomic_load(&limit_count):
                limits[limited](1)
                limited += 1
            workers.task(workers.context, task, thread)
            atomic_add(&workers.finished, 1)
            waited = 0
            continue
        waited += 1
        if waited == SPINS:
            bedtime = monotonic() + IDLE_SECONDS
        elif waited > SPINS:
            yield_core()
            if monotonic() > bedtime:
                atomic_store(&workers.asleep[thread], 1)
                PyThread_acquire_lock(workers.alarm[thread], 1)
                waited = 0


cdef ThreadPool thread_pool(int threads) except *:
    """Starts any workers that are still lacking. Where the system refuses one, the others do its share."""
    cdef int thread
    threads = max(1, min(forced_threads or threads, MOST_THREADS))
    for thread in range(workers.started + 1, threads):
        workers.alarm[thread] = PyThread_allocate_lock()
        PyThread_acquire_lock(workers.alarm[thread], 1)
        PyThread_start_new_thread(serve, <void*><uintptr_t>thread)
        workers.started = thread
    return ThreadPool(threads, monotonic() + SIGNAL_SECONDS)


cdef int parallel_for(ThreadPool* pool, Task task, void* context, int64_t count) except -1 nogil:
    cdef int64_t mine, done = 0, waited = 0
    cdef int thread, threads = <int>min(pool.threads, count)
    if forced_order != PARALLEL:
        return run_out_of_order(task, context, count, threads)
    if threads <= 1 or atomic_exchange(&workers.taken, 1):
        for mine in range(count):
            task(context, mine, 0)
            check_signals(pool)
        return 0
    workers.task, workers.context = task, context
    atomic_store(&workers.finished, 0)
    atomic_store(&workers.queue, <int64_t>threads << 2 * TASK_BITS | count << TASK_BITS)
    for thread in range(1, threads):
        if atomic_load(&workers.asleep[thread]) and atomic_exchange(&workers.asleep[thread], 0):
            PyThread_release_lock(workers.alarm[thread])
    try:
        while (mine := claim(0)) >= 0:
            task(context, mine, 0)
            done += 1
            check_signals(pool)
    finally:
        while claim(0) >= 0:  # only after Ctrl-C: drop what is left
            done += 1
        while done + atomic_load(&workers.finished) < count:
            waited += 1
            if waited > SPINS:
                yield_core()
        atomic_store(&workers.taken, 0)
    return 0


cdef int run_out_of_order(Task task, void* context, int64_t count, int threads) noexcept nogil:
    """A shuffle starts anywhere, and strides by a prime that is larger than any count."""
    global shuffles
    shuffles = shuffles * 6364136223846793005ULL + 1442695040888963407ULL
    cdef int64_t turn, mine, start = shuffles >> 40
    for turn in range(count):
        mine = count - 1 - turn if forced_order == REVERSED else (start + turn * 2654435761LL) % count
        task(context, mine, <int>((start + mine) % threads))
    return 0


cdef void end_lap(Pacer* pacer, ThreadPool* pool) noexcept nogil:
    """Each way is judged by the better of two laps."""
    cdef double time = monotonic(), spent = time - pacer.began, better = min(spent, pacer.last)
    cdef int64_t lap = pacer.lap % LAPS_PER_TRIAL
    pacer.began, pacer.last, pacer.lap = time, spent, pacer.lap + 1
    if lap == FIRST_TRIAL:
        pacer.usual = better
    if not forced_threads and (lap == FIRST_TRIAL or (lap == FIRST_TRIAL + 2 and better > pacer.usual)):
        pool.threads = pacer.threads if pool.threads == 1 else 1


def _forget_workers():
    memset(&workers, 0, sizeof(workers))


register_at_fork(after_in_child=_forget_workers)  # a child has none of its parent's threads
