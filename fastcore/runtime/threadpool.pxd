from libc.stdint cimport int64_t

# `thread` is below both the pool's `threads` and the number of tasks, and no two tasks run on one at the same time.
ctypedef void (*Task)(void* context, int64_t task, int thread) noexcept nogil

cdef struct ThreadPool:
    # One caller's use of the process's threads.
    int threads
    double next_check  # when to look for Ctrl-C, on the monotonic clock. INFINITY for never

cdef struct Pacer:
    # Sharing a short step is a loss where cores have no cache in common, and threads move between cores. So now and
    # then a caller tries working alone, or with its `threads` again, and keeps to whichever is quicker.
    int threads
    int64_t lap
    double began, last, usual

cdef ThreadPool thread_pool(int threads) except *

# Runs tasks 0 to count - 1 (under 2²⁴), in any order. Each writes only to memory that it owns, and takes well under a
# second. Raises on Ctrl-C, once the tasks that were begun have ended.
cdef int parallel_for(ThreadPool* pool, Task task, void* context, int64_t count) except -1 nogil

# Lets Ctrl-C raise, at intervals, in a long loop of the caller's own.
cdef int check_signals(ThreadPool* pool) except -1 nogil

# How many tasks `work` is worth, if `grain` is the least that repays one. Cut work by this, never by the threads.
cdef double tasks_worth(double work, double grain) noexcept nogil

# Laps are equal amounts of work.
cdef void end_lap(Pacer* pacer, ThreadPool* pool) noexcept nogil


cdef inline int64_t task_count(double work, double grain, int64_t most) noexcept nogil:
    return <int64_t>min(1 + tasks_worth(work, grain), most)
