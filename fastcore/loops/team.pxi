# The process's one team of threads. A minibatch step lasts microseconds, too short for a Python hand-off, so tasks
# are claimed through an atomic word. The caller works too, and waits only for tasks that were begun: helpers that are
# asleep or have no core cost nothing. A caller that finds the team taken works alone, so fits never oversubscribe.
# How work is cut into tasks never depends on the number of threads, and so neither do the results.

from cpython.pythread cimport (
    PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock, PyThread_start_new_thread, PyThread_type_lock,
)
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec

cdef extern from "<stdatomic.h>" nogil:
    ctypedef long long atomic_llong
    long long atomic_load(atomic_llong*)
    void atomic_store(atomic_llong*, long long)
    long long atomic_exchange(atomic_llong*, long long)
    long long atomic_fetch_add(atomic_llong*, long long)
    bint atomic_compare_exchange_strong(atomic_llong*, long long*, long long)

cdef extern from "<sched.h>" nogil:
    int sched_yield()

ctypedef void (*Task)(void* context, int64_t task, int thread) noexcept nogil

cdef enum:
    MOST_THREADS = 64
    SPINS = 20000  # some 10 µs, before a waiting thread offers its core to others
    FIRST_TRIAL = 6  # laps, before which caches are cold
    LAPS_PER_TRIAL = 48
    TASK_BITS = 24
    TASK_MASK = (1 << 24) - 1

cdef double IDLE_SECONDS = 1e-3  # before a helper sleeps
cdef double SIGNAL_SECONDS = 0.05  # between looks for Ctrl-C

cdef struct Team:
    atomic_llong queue  # threads allowed | end of the open tasks | their start
    Task task
    void* context
    char[64] apart
    atomic_llong finished
    char[64] further_apart
    atomic_llong taken
    int helpers
    atomic_llong[MOST_THREADS] asleep
    PyThread_type_lock[MOST_THREADS] alarm

cdef Team team


cdef struct Crew:
    # One caller's use of the team.
    int threads
    double next_look


cdef inline double now() noexcept nogil:
    cdef timespec time
    clock_gettime(CLOCK_MONOTONIC, &time)
    return time.tv_sec + 1e-9 * time.tv_nsec


cdef int look_for_signals(Crew* crew) except -1 nogil:
    """Lets Ctrl-C raise, at intervals. Returns whether it looked."""
    if now() < crew.next_look:
        return False
    with gil:
        PyErr_CheckSignals()
    crew.next_look = now() + SIGNAL_SECONDS
    return True


cdef inline int64_t claim(int thread) noexcept nogil:
    """An open task, or -1. The caller takes from the front and helpers from the back, which keeps their caches warm."""
    cdef long long queue = atomic_load(&team.queue)
    cdef int64_t start, end
    while True:
        start, end = queue & TASK_MASK, queue >> TASK_BITS & TASK_MASK
        if start == end or thread >= queue >> 2 * TASK_BITS:
            return -1
        if atomic_compare_exchange_strong(&team.queue, &queue, queue - (1 << TASK_BITS) if thread else queue + 1):
            return end - 1 if thread else start


cdef void serve(void* number) noexcept nogil:
    cdef int thread = <int><uintptr_t>number
    cdef int64_t task, waited = 0
    cdef double bedtime = 0
    while True:
        task = claim(thread)
        if task >= 0:
            team.task(team.context, task, thread)
            atomic_fetch_add(&team.finished, 1)
            waited = 0
            continue
        waited += 1
        if waited == SPINS:
            bedtime = now() + IDLE_SECONDS
        elif waited > SPINS:
            sched_yield()
            if now() > bedtime:
                atomic_store(&team.asleep[thread], 1)
                PyThread_acquire_lock(team.alarm[thread], 1)
                waited = 0


cdef Crew hire(int threads) except *:
    """Starts any helpers that are still lacking. Where the system refuses one, the others do its share."""
    cdef int thread
    threads = min(threads, MOST_THREADS)
    for thread in range(team.helpers + 1, threads):
        team.alarm[thread] = PyThread_allocate_lock()
        PyThread_acquire_lock(team.alarm[thread], 1)
        PyThread_start_new_thread(serve, <void*><uintptr_t>thread)
        team.helpers = thread
    return Crew(threads, now() + SIGNAL_SECONDS)


cdef int share(Crew* crew, Task task, void* context, int64_t count) except -1 nogil:
    """Runs tasks 0 to count - 1, in any order. Each should take well under a second."""
    cdef int64_t mine, done = 0, waited = 0
    cdef int thread, threads = <int>min(crew.threads, count)
    if threads <= 1 or atomic_exchange(&team.taken, 1):
        for mine in range(count):
            task(context, mine, 0)
            look_for_signals(crew)
        return 0
    team.task, team.context = task, context
    atomic_store(&team.finished, 0)
    atomic_store(&team.queue, <long long>threads << 2 * TASK_BITS | count << TASK_BITS)
    for thread in range(1, threads):
        if atomic_load(&team.asleep[thread]) and atomic_exchange(&team.asleep[thread], 0):
            PyThread_release_lock(team.alarm[thread])
    try:
        while (mine := claim(0)) >= 0:
            task(context, mine, 0)
            done += 1
            look_for_signals(crew)
    finally:
        while claim(0) >= 0:  # only after Ctrl-C: drop what is left
            done += 1
        while done + atomic_load(&team.finished) < count:
            waited += 1
            if waited > SPINS:
                sched_yield()
        atomic_store(&team.taken, 0)
    return 0


cdef struct Pacer:
    # Sharing a short step is a loss where cores have no cache in common, and threads move between cores. So now and
    # then a caller tries working alone, or with its crew again, and keeps to whichever is quicker.
    int threads
    int64_t lap
    double began, last, usual


cdef void end_lap(Pacer* pacer, Crew* crew) noexcept nogil:
    """Laps are equal amounts of work. Each way is judged by the better of two."""
    cdef double time = now(), spent = time - pacer.began, better = min(spent, pacer.last)
    cdef int64_t lap = pacer.lap % LAPS_PER_TRIAL
    pacer.began, pacer.last, pacer.lap = time, spent, pacer.lap + 1
    if lap == FIRST_TRIAL:
        pacer.usual = better
    if lap == FIRST_TRIAL or (lap == FIRST_TRIAL + 2 and better > pacer.usual):
        crew.threads = pacer.threads if crew.threads == 1 else 1


def _forget_team():
    memset(&team, 0, sizeof(team))


os.register_at_fork(after_in_child=_forget_team)  # a child has none of its parent's threads
