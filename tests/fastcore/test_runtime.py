"""The checks at the core's boundary, the checked mode itself, half precision, and BLAS's threads."""

import ctypes
import sys
import threading
import tracemalloc

import numpy as np
import pytest
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from neurons import LogisticRegression, SoftmaxRegression
from neurons.fastcore import LOGISTIC, Answer, Dataset, NotFiniteError, Table, mean_loss, predict
from neurons.fastcore.runtime.blas import serial_blas
from neurons.fastcore.runtime.buffers import aligned_zeros, guards, is_finite

X, LABELS = np.ones((6, 4)), np.zeros(6, np.int32)


def truncated():
    matrix = sparse.csr_array(X)
    matrix.data = matrix.data[:5]
    return matrix


@pytest.mark.parametrize(
    "data",
    [
        lambda: Dataset(X.astype(np.int64), LABELS, 1),
        lambda: Dataset(X.astype(">f8"), LABELS, 1),
        lambda: Dataset(np.asfortranarray(X), LABELS, 1),
        lambda: Dataset(sparse.csc_array(X), LABELS, 1),
        lambda: Dataset(truncated(), LABELS, 1),
        lambda: Dataset(X, LABELS.astype(np.int64), 1),
        lambda: Dataset(X, LABELS[:5], 1),
        lambda: Dataset(X, LABELS, 1, weights=np.ones(12)[::2]),
        lambda: Dataset(X, LABELS, 1, rows=np.array([0, 6])),
        lambda: Dataset(X, LABELS, 1, rows=np.array([-1])),
    ],
)
def test_arrays_that_the_loops_would_misread_are_refused(data):
    with pytest.raises((TypeError, ValueError, IndexError)):
        mean_loss(data(), LOGISTIC, np.ones((1, 4)), np.zeros(1), 1)


def test_weights_of_another_shape_are_refused():
    with pytest.raises(ValueError, match="1 × 4 weights"):
        predict(X, np.ones((1, 3)), np.zeros(1), Answer.SCORES, lambda: 1)


@pytest.mark.parametrize("offset", [-1, 40])
def test_guards_notice_a_write_just_outside_a_buffer(offset):
    with pytest.raises(AssertionError, match="outside a buffer of 40 bytes"), guards():
        ctypes.memset(aligned_zeros(10, "float32").ctypes.data + offset, 0, 1)


EVERY_HALF = """
    import numpy as np
    from neurons.fastcore import Answer, predict
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16)
    X = halves[np.isfinite(halves)].reshape(-1, 31)
    scores = predict(X, np.eye(31)[-3:], np.zeros(3), Answer.SCORES, lambda: 1)
    assert all(
        np.array_equal(predict(rolled, np.eye(31)[-3:], np.zeros(3), Answer.SCORES, lambda: 1), rolled[:, -3:])
        for rolled in (np.roll(X, shift, axis=1) for shift in range(31))
    )
    for bad in (np.inf, -np.inf, np.nan):
        X[5, 7] = bad
        try:
            predict(X, np.eye(31)[-3:], np.zeros(3), Answer.SCORES, lambda: 1)
        except ArithmeticError:
            print(scores.dtype)
"""


@pytest.mark.parametrize("cpu", [{}, {"NUMBA_CPU_NAME": "generic"}], ids=["own", "generic"])
def test_kernels_read_every_half_precision_number(cpu, python, output):
    assert output(python(EVERY_HALF, **cpu)) == 3 * "float32\n"


def test_tables_read_every_half_precision_number():
    halves = np.arange(1 << 16, dtype=np.uint16).view(np.float16).reshape(256, 256).T
    np.testing.assert_array_equal(Table(halves, np.float32).copy(lambda: 1), halves.astype(np.float32))
    assert [is_finite(np.array([1, value], "e")) for value in (65504, np.inf, np.nan)] == [True, False, False]
    with pytest.raises(NotFiniteError):
        predict(Table(halves, np.float32), np.ones((1, 256)), np.zeros(1), Answer.SCORES, lambda: 1)


@pytest.mark.parametrize("method", ["exact", "sgd", "partial_fit"])
def test_half_precision_is_read_in_place_and_gives_the_model_of_its_float32_copy(method):
    rng = np.random.default_rng(0)
    halves = rng.standard_normal((40_000, 96), np.float32).astype(np.float16)
    y = (halves[:, :3] + rng.gumbel(size=(40_000, 3))).argmax(axis=1)

    def probabilities(X):
        model = SoftmaxRegression(
            random_state=0, **({} if method == "exact" else {"solver": "sgd", "max_iter": 2, "tol": None})
        )
        return (
            model.partial_fit(X, y, classes=[0, 1, 2]) if method == "partial_fit" else model.fit(X, y)
        ).predict_proba(X)

    np.testing.assert_allclose(probabilities(halves), probabilities(halves.astype(np.float32)), atol=1e-5)
    tracemalloc.start()
    try:
        probabilities(halves)
        assert tracemalloc.get_traced_memory()[1] < 1.5 * halves.nbytes  # a float32 copy would be twice as large
    finally:
        tracemalloc.stop()


def blas_limits():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_is_serial_in_every_thread_that_fits_until_the_last_leaves():
    LogisticRegression().fit([[0], [1]], [0, 1])
    seen = []

    def look():
        with serial_blas():
            seen.append(blas_limits())

    with threadpool_limits(2, "blas"):
        with serial_blas():
            other = threading.Thread(target=look)
            other.start()
            other.join()
            seen.append(blas_limits())
        assert [*seen, blas_limits()] == [{1}, {1}, {2}]


@pytest.mark.skipif(sys.platform != "linux", reason="counts threads in /proc")
def test_a_fit_starts_no_blas_threads_and_gives_the_same_bits_for_any_limit(python, output):
    """MKL and OpenMP start their threads when they first want them. `.ci/try-on` has both."""
    program = """
        import hashlib, os
        import numpy as np
        from neurons import LogisticRegression
        model, bits = LogisticRegression(n_jobs=2), hashlib.sha256()  # the default follows OMP_NUM_THREADS
        before = len(os.listdir("/proc/self/task"))
        for shape in (4000, 300), (300, 4000):
            X = np.random.default_rng(0).normal(size=shape)
            for y in X[:, 0] > X[:, 1], X[:, :4].argmax(axis=1):
                bits.update(model.fit(X, y).coef_.tobytes())
        print(len(os.listdir("/proc/self/task")) - before, bits.hexdigest())
    """
    limits = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
    one, two = (output(python(program, **dict.fromkeys(limits, limit))) for limit in (1, 2))
    assert one == two


def test_the_pools_threads_set_their_own_blas_limit(python, output):
    program = """
        import ctypes, threading
        import numpy as np
        from neurons.fastcore import Table
        from neurons.fastcore.runtime.threadpool import limit_workers
        calls = []
        set_limit = ctypes.CFUNCTYPE(None, ctypes.c_int)(lambda limit: calls.append((threading.get_ident(), limit)))
        limit_workers(ctypes.cast(set_limit, ctypes.c_void_p).value)
        for _ in range(1000):  # until the worker has claimed a task
            if not calls:
                Table(np.ones((4000, 1000), np.int8), np.float32).copy(lambda: 2)
        print([(thread == threading.get_ident(), limit) for thread, limit in calls])
    """
    assert output(python(program)) == "[(False, 1)]\n"
