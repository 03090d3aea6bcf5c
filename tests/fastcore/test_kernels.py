"""The kernels' arithmetic, their bounds, and their cache."""

import os
import platform
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse, special

from neurons import reference
from neurons.fastcore import ADALINE, LOGISTIC, SOFTMAX, Answer, Dataset, Frame, LocalSums, Request, mean_loss, predict
from neurons.fastcore.jit.host import host
from neurons.fastcore.loops.curvature import Form

SMOOTH = [ADALINE, LOGISTIC, SOFTMAX]


def problem(loss, rows=41, features=37, outputs=5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features)) * (rng.random((rows, features)) < 0.5)
    labels = rng.integers(outputs, size=rows).astype(np.int32)
    return X, labels, rng.normal(size=(outputs, features + 1)) / 3, rng.uniform(0.5, 2, rows)


@pytest.mark.parametrize("name", ["perceptron", "adaline", "logistic", "softmax"])
def test_the_reference_gradient_is_the_slope_of_its_objective(name):
    loss = getattr(reference, name)
    X, labels, theta, weights = problem(loss, features=4)
    Y, weights = np.eye(5)[labels], weights / weights.mean()

    def value(theta):
        return reference.objective(loss, X, Y, theta[:, :-1], theta[:, -1], weights)

    nudges = 1e-6 * np.eye(theta.size).reshape(-1, *theta.shape)
    slopes = np.reshape([(value(theta + nudge) - value(theta - nudge)) / 2e-6 for nudge in nudges], theta.shape)
    gradient = np.column_stack(reference.gradient(loss, X, Y, theta[:, :-1], theta[:, -1], weights))
    np.testing.assert_allclose(gradient, slopes, atol=1e-7)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", SMOOTH, ids=lambda loss: loss.name)
def test_summed_curvature_is_the_slope_of_the_summed_gradient(loss, layout):
    X, labels, theta, weights = problem(loss)
    sums = LocalSums(Dataset(layout(X), labels, 5, weights), 1)
    frame = Frame(loss, True, X.mean(axis=0), precise=True, shifted=False)
    point = sums.evaluate(frame, theta, Request(Form.BLOCKS))
    centred, Y = X - frame.centre, np.eye(5)[labels]
    value = reference.objective(getattr(reference, loss.name), centred, Y, theta[:, :-1], theta[:, -1], weights)
    assert point.loss == pytest.approx(value * weights.sum(), rel=1e-13)
    for output, column in [(0, 0), (2, 20), (4, 37)]:
        nudge = np.zeros(theta.shape)
        nudge[output, column] = 1e-6
        above, below = (sums.evaluate(frame, theta + sign * nudge, Request()).gradient for sign in (1, -1))
        slopes = (above - below)[output, column:] / 2e-6
        np.testing.assert_allclose(point.curvature[output, column, column:], slopes, atol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(("features", "outputs"), [(7, 3), (531, 26)], ids=["narrow", "broad"])
def test_transposing_kernels_shift_and_square(features, outputs, weighted):
    X, labels, theta, weights = problem(SOFTMAX, 301, features, outputs)
    theta, weights = theta / features**0.5, weights if weighted else np.ones(301)
    frame = Frame(SOFTMAX, True, X.mean(axis=0), precise=True, shifted=True)
    point = LocalSums(Dataset(X, labels, outputs, weights), 1).evaluate(frame, theta, Request(Form.DIAGONAL))
    centred = np.column_stack([X - frame.centre, np.ones(301)])
    losses, slopes = reference.softmax(centred @ theta.T, np.eye(outputs)[labels])
    p = slopes + np.eye(outputs)[labels]
    assert point.loss == pytest.approx(weights @ losses, rel=1e-13)
    np.testing.assert_allclose(point.gradient, (weights * slopes.T) @ centred, atol=1e-11)
    np.testing.assert_allclose(point.curvature, (weights * (p * (1 - p)).T) @ centred[:, :-1] ** 2, atol=1e-11)


def test_a_sampled_gram_matrix_is_near_the_whole_and_keeps_a_lone_row():
    X, labels, theta, _ = problem(LOGISTIC, rows=20_000)
    X[:, 3], X[777, 3] = 0, 1
    sums = LocalSums(Dataset(X, labels, 5), 2)
    frame = Frame(LOGISTIC, True, np.zeros(37), precise=True, shifted=False)
    whole = sums.evaluate(frame, theta, Request(Form.BLOCKS)).curvature.diagonal(0, 1, 2)
    sampled = sums.evaluate(frame, theta, Request(Form.BLOCKS, 100 / whole)).curvature.diagonal(0, 1, 2)
    np.testing.assert_allclose(sampled, whole, rtol=0.15)
    assert not np.allclose(sampled, whole, rtol=1e-3)


@pytest.mark.parametrize(("dtype", "lowest"), [("float32", -86), ("float64", -700)])
def test_exp_and_log_are_right_to_a_few_ulp(dtype, lowest):
    z = np.append(np.linspace(lowest, 0, 20_001), -np.logspace(-12, 0, 200)).astype(dtype)[:, None]
    exact, one, zero = z.astype(np.longdouble), np.ones((1, 1)), np.zeros(1)
    found = predict(z, one, zero, Answer.PROBABILITIES, lambda: 1, SOFTMAX)[:, 1:]
    assert np.abs(found * (1 + np.exp(-exact)) - 1).max() < 4 * np.finfo(dtype).eps
    for score in np.array([-60, -20, -3, -0.5, -1e-5, 0, 0.7, 30], dtype):
        row = Dataset(np.full((1, 1), score), np.zeros(1, np.int32), 1)
        expected = -special.log_expit(-float(score))
        assert mean_loss(row, LOGISTIC, one, zero, 1) == pytest.approx(
            expected, rel=4 * float(np.finfo(dtype).eps), abs=0
        )


# Each array ends at a page that may not be read, so a vector tail that strays is a crash.
GUARDED_FITS = """
    import ctypes, mmap
    import numpy as np
    from scipy import sparse
    from neurons import LogisticRegression, SoftmaxRegression, reference

    def guarded(array):
        size = -(-array.nbytes // mmap.PAGESIZE) * mmap.PAGESIZE
        memory = mmap.mmap(-1, size + mmap.PAGESIZE)
        start = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(start + size), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
        copy = np.frombuffer(memory, array.dtype, array.size, size - array.nbytes).reshape(array.shape)
        copy[...] = array
        return copy

    rng = np.random.default_rng(0)
    shapes = [(37, 10, "f4", False), (3, 3, "f8", False), (19, 25, "f4", False), (37, 19, "f4", True)]
    for features, classes, dtype, is_sparse in shapes:
        plain = rng.normal(size=(2999, features)).astype(dtype)
        y, ones = np.arange(2999) % classes, np.ones(2999)
        plain[:, 0] += 2 * (y == 0)
        X = guarded(plain)
        if is_sparse:
            X = sparse.csr_array(plain)
            X.data, X.indices, X.indptr = map(guarded, (X.data, X.indices, X.indptr))
        model = SoftmaxRegression(weight_decay=0.01, l1_ratio=0.1, learning_rate=0.1)
        model.set_params(shuffle=False, max_iter=1, tol=None)
        steps = [(np.arange(2999)[at : at + 32], 0.1) for at in range(0, 2999, 32)]
        Y = np.eye(classes)[y]
        W, b = reference.train(reference.softmax, plain, Y, ones, steps, reference.Rule(), l2=9e-3, l1=1e-3)
        np.testing.assert_allclose(model.fit(X, y).coef_, W, atol=1e-5)
        np.testing.assert_allclose(model.decision_function(X), plain @ W.T + b, atol=1e-4)
        model = SoftmaxRegression(C=np.inf, tol=1e-6).fit(X, y)
        slopes = reference.gradient(reference.softmax, plain, Y, model.coef_, model.intercept_, ones)
        assert np.abs(slopes[0]).max() < 3e-4

    # One output, on rows of 0 to 9 entries. Among so many features, later rows' weights are prefetched.
    starts, features = np.cumsum(np.arange(30_002) % 10), 1 << 19
    X = sparse.csr_array((rng.normal(size=starts[-1]), rng.integers(features, size=starts[-1]), starts))
    X.data, X.indices, X.indptr = map(guarded, (X.data, X.indices, X.indptr))
    model = LogisticRegression(learning_rate=1, max_iter=1, tol=None).fit(X, np.arange(30_001) % 2)
    np.testing.assert_allclose(model.decision_function(X), X @ model.coef_[0] + model.intercept_, atol=1e-14)
"""
# LLVM splits vectors that are wider than the CPU's, so the tiles meant for AVX-512 can be tried anywhere.
WIDEST_TILES = """
    from neurons.fastcore.jit import cache
    from neurons.fastcore.kernels import plan
    own = cache.host()
    cache.host = plan.host = lambda: own._replace(vector_bytes=64, registers=32)
"""


def test_no_kernel_reads_past_an_array_on_any_cpu(python, output):
    runs = [python(GUARDED_FITS), python(GUARDED_FITS, NUMBA_CPU_NAME="generic"), python(WIDEST_TILES + GUARDED_FITS)]
    if platform.machine() == "x86_64" and host().vector_bytes == 64:
        runs.append(python(GUARDED_FITS, NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="+avx,+avx2,+fma"))
    assert [output(run) for run in runs] == [""] * len(runs)


FIT = """
    import sys
    import numpy as np
    from neurons.fastcore import Answer, predict
    scores = predict(np.ones((5, 3)), np.full((1, 3), 2.0), np.ones(1), Answer.SCORES, lambda: 1)
    print(scores.sum(), "numba" in sys.modules)
"""


def test_processes_share_an_empty_a_damaged_and_an_unwritable_cache(python, output, tmp_path):
    def answers(folder, count=1):
        return {output(run) for run in [python(FIT, NEURONS_CACHE_DIR=folder) for _ in range(count)]}

    cache = tmp_path / "cache"
    assert {"35.0 True\n"} <= answers(cache, 4) <= {"35.0 True\n", "35.0 False\n"}
    assert answers(cache) == {"35.0 False\n"}  # with no need of Numba
    (file,) = cache.glob("*/*")
    file.chmod(0o444)
    file.parent.chmod(0o555)
    assert answers(cache) == {"35.0 False\n"}  # a read-only cache still serves
    file.parent.chmod(0o755)
    file.chmod(0o644)
    file.write_bytes(file.read_bytes()[:-40] + bytes(40) + b"x")
    assert {"35.0 True\n"} <= answers(cache, 2) <= {"35.0 True\n", "35.0 False\n"}
    assert answers(Path(os.devnull, "cache")) == {"35.0 True\n"}  # even root can't write there


def test_numbas_settings_change_neither_the_code_nor_the_users_own_functions(python, output, tmp_path):
    def code(name, **settings):
        program = (
            FIT
            + """
    import numba
    print(numba.config.OPT == 0, hasattr(numba.njit(lambda: 1), "overloads"))
        """
        )
        printed = output(python(program, NEURONS_CACHE_DIR=tmp_path / name, **settings))
        (file,) = (tmp_path / name).glob("*/*")
        return printed, file.parent.name, file.stat().st_size

    plain = code("plain")
    assert plain[0] == "35.0 True\nFalse True\n"
    assert code("no jit", NUMBA_DISABLE_JIT=1) == ("35.0 True\nFalse False\n", *plain[1:])
    assert code("slow", NUMBA_OPT=0, NUMBA_BOUNDSCHECK=1, NUMBA_DEBUGINFO=1) == ("35.0 True\nTrue True\n", *plain[1:])


def test_another_cpu_or_numba_has_a_cache_of_its_own(python, output, tmp_path):
    upgraded = tmp_path / "upgraded/numba"
    upgraded.mkdir(parents=True)
    (upgraded / "__init__.py").touch()
    (upgraded / "_version.py").write_text("version = '99'")
    settings = [{}, {"NUMBA_CPU_NAME": "generic"}, {"NUMBA_CPU_FEATURES": "+neon"}, {"PYTHONPATH": upgraded.parent}]
    if platform.machine() in ("x86_64", "AMD64"):
        settings.append({"NUMBA_ENABLE_AVX": 0})
    program = "from neurons.fastcore.jit.cache import _cache_folder; print(_cache_folder())"
    assert len({output(python(program, **setting)) for setting in settings}) == len(settings)


def test_the_core_works_when_every_import_is_lazy(python, output):
    program = """
        import importlib, inspect, pkgutil
        from neurons import fastcore
        for module in pkgutil.walk_packages(fastcore.__path__, "neurons.fastcore."):
            importlib.import_module(module.name)
        assert not inspect.ismodule(fastcore.solve) and not inspect.ismodule(fastcore.predict)
    """
    assert output(python(program, PYTHON_LAZY_IMPORTS="all")) == ""
    assert output(python(FIT, PYTHON_LAZY_IMPORTS="all", NEURONS_CACHE_DIR="empty")) == "35.0 True\n"


def test_the_core_refuses_its_bare_name(python):
    process = python("import fastcore", PYTHONPATH=Path(__file__).parents[2])
    assert "neurons.fastcore" in process.communicate()[0]
