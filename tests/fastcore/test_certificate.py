"""`converged_` is a proof, by whichever method, and the gap is never below the true excess."""

import numpy as np
import pytest
from hard_problems import Case, case, fault, solved, true_excess
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from yardstick import optimum

from neurons import reference
from neurons.fastcore import (
    ADALINE,
    LOGISTIC,
    SOFTMAX,
    SQUARED_HINGE,
    Dataset,
    Form,
    LocalSums,
    Path,
    Penalty,
    Problem,
    Solution,
    Stop,
    solve,
    solver_for,
)

pytestmark = pytest.mark.filterwarnings("error")
seeded = settings(derandomize=True, deadline=None, database=None, max_examples=25)
# Any seed will do, but wide problems keep the yardstick busy for seconds.
hard_cases = st.integers(0, 10**6).map(case).filter(lambda case: case.data.X.shape[1] < 100)


@seeded
@given(hard_cases)
def test_hard_problems_are_solved_and_proved(case):
    assert fault(case, solved(case)) is None


@seeded
@given(hard_cases, st.integers(1, 6))
def test_a_fit_that_is_cut_short_gives_a_true_bound(case, iterations):
    case = case._replace(problem=case.problem._replace(max_iterations=iterations))
    solution = solved(case)
    if solution.stop is not Stop.SEPARABLE:
        assert true_excess(case.data, case.problem, solution)[0] <= solution.gap + 1e-8


@settings(seeded, max_examples=5)
@given(st.integers(0, 10**6).map(lambda seed: case(seed, wide=True)).filter(lambda case: case.data.outputs == 1))
def test_wide_sparse_problems_are_solved_and_proved(case):
    assert fault(case, solved(case)) is None


def gaussian(rows, features, seed=0):
    return np.random.default_rng(seed).normal(size=(rows, features))


def counts(rows, features):
    return sparse.csr_array(np.random.default_rng(0).poisson(6 / (4 + np.arange(features)), (rows, features)) * 1.0)


def timestamped():
    X = gaussian(6000, 70)
    X[:, 0] += 1e9
    return sparse.csr_array(X)


RIDGE, LASSO = Penalty(0.0, 1.0), Penalty(2.0, 0.0)
METHODS = {
    "prox_newton": lambda: (gaussian(400, 200) + 2, RIDGE),
    "subsample": lambda: (gaussian(90_000, 14) + 3, RIDGE),
    "sdca": lambda: (counts(420, 900), RIDGE),
    "working_set": lambda: (counts(200, 60), LASSO),
    "row_space": lambda: (gaussian(40, 6) @ gaussian(6, 270, 1) + gaussian(40, 270, 2) + 5, RIDGE),
    "occupied_columns": lambda: (sparse.csr_array(np.kron(gaussian(2100, 130) > 2.4, [0, 0, 1.0])), RIDGE),
    "scaled_columns": lambda: (gaussian(40, 270), Penalty(0.0, 1.0, scale=np.logspace(-1, 1, 270))),
    "centred_columns": lambda: (timestamped(), RIDGE),
}


def labelled(X, outputs):
    X = X.toarray() if sparse.issparse(X) else X
    scores = (X - X.mean(axis=0)) @ gaussian(X.shape[1], max(outputs, 2), 3)
    noise = np.random.default_rng(4).gumbel(size=scores.shape)
    return (2 * scores / scores.std() + noise).argmax(axis=1).astype(np.int32)


@pytest.mark.parametrize(("loss", "outputs"), [(LOGISTIC, 1), (SOFTMAX, 3), (SQUARED_HINGE, 1), (ADALINE, 1)])
@pytest.mark.parametrize("method", METHODS)
def test_every_method_proves_the_optimum_and_resumes_from_it(method, loss, outputs):
    X, penalty = METHODS[method]()
    data, problem = Dataset(X, labelled(X, outputs), outputs), Problem(loss, penalty, True)
    solution = solve(data, problem, 2)
    assert method in solution.methods or (method == "subsample" and loss.quadratic)
    assert fault(Case(data, problem, False, {}), solution) is None
    solution.hint = None
    again = solve(data, problem, 2, solution)
    assert again.converged
    assert len(again.objectives) <= max(len(solution.objectives) // 2, 7)


@pytest.mark.parametrize("l1_ratio", [0, 0.5, 1])
def test_sums_alone_give_the_answer_that_rows_in_memory_do(l1_ratio):
    X = counts(200, 270)
    data, problem = Dataset(X, labelled(X, 1), 1), Problem(LOGISTIC, Penalty(l1_ratio, 1.0 - l1_ratio), True)
    solution = solve(LocalSums(data, 2), problem, 2)
    assert solution.methods == ["prox_newton"]
    assert fault(Case(data, problem, True, {}), solution) is None


def test_a_tall_sparse_table_gets_a_sampled_hessian():
    rng = np.random.default_rng(0)
    levels = (rng.random((40_000, 1)) + 0.1 * rng.normal(size=(40_000, 12))).clip(0, 0.999) * 25  # nearly collinear
    X = sparse.hstack([sparse.eye_array(25, format="csr")[column] for column in levels.astype(int).T], "csr")
    data, problem = Dataset(X, labelled(X, 1), 1), Problem(LOGISTIC, Penalty(0.0, 1e-3), True)
    solution = solve(data, problem, 2)
    assert solution.hint.form is Form.EXACT
    assert fault(Case(data, problem, False, {}), solution) is None


def test_few_weights_are_found_to_a_twentieth_of_their_standard_errors():
    X = np.c_[gaussian(200_000, 3), np.arange(200_000) < 60]
    data, problem = Dataset(X, labelled(X, 1), 1), Problem(LOGISTIC, Penalty(), True)
    share, mean_objective = true_excess(data, problem, solution := solve(data, problem, 2))
    assert share * mean_objective * len(X) <= solution.excess + 1e-7 < 0.00125


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("loss", "outputs"), [(LOGISTIC, 1), (SOFTMAX, 3)])
def test_a_category_with_one_outcome_is_blamed(loss, outputs, layout):
    X = gaussian(20_000, 4)
    y = labelled(X, outputs)
    X[:, 2] = 0
    X[np.flatnonzero(y == 1)[:5], 2] = 1
    solution = solve(Dataset(layout(X), y, outputs), Problem(loss, Penalty(), True), 2)
    assert (solution.stop, solution.separating) == (Stop.SEPARABLE, [2])


@pytest.mark.parametrize("seed", [18, 39, 46, 53, 77, 80, 136, 465, 755, 804, 896, 1367, 1822, 1842])
def test_problems_at_the_edge_of_float64(seed):
    """Timestamps and twins need steps finer than the weights' own rounding, and can hide a separation."""
    hard = case(seed)
    assert fault(hard, solved(hard)) is None


def test_a_direction_that_only_the_proof_sees_is_then_followed():
    """A diagonal Hessian comes to rest far above the optimum, as start and end times differ by little."""
    rng, rows = np.random.default_rng(1), 3000
    hot = sparse.hstack([sparse.eye_array(100, format="csr")[rng.integers(100, size=rows)] for _ in range(6)])
    start, length = 1.7e9 + rng.uniform(0, 3e7, rows).round(), rng.exponential(600, rows).round()
    y = hot @ rng.normal(size=600) * 0.4 + length / 600 - 1 + rng.logistic(size=rows) > 0
    data = Dataset(sparse.csr_array(sparse.hstack([hot, np.c_[start, start + length]])), y.astype(np.int32), 1)
    hard = Case(data, Problem(LOGISTIC, RIDGE, True), False, {})
    assert fault(hard, solved(hard)) is None


def objective(X, y, coef, intercept, l2=0.0, l1=0.0):
    ones = np.ones(len(y))
    return reference.objective(reference.logistic, X, y[:, None], coef, intercept, ones, l2 / len(y), l1 / len(y))


@pytest.mark.parametrize("huge", [1e14, 1e20])
@pytest.mark.parametrize("penalty", [RIDGE, LASSO])
def test_a_fill_value_does_not_round_off_its_column(penalty, huge):
    """The row is classified rightly at no cost, so the optimum is that of the other rows."""
    X = gaussian(5000, 4)
    y = (2 * X[:, 0] + np.random.default_rng(1).logistic(size=5000) > 0).astype(np.int32)
    X[0, 0], y[0] = huge, 1
    solution = solve(LocalSums(Dataset(X, y, 1), 2), Problem(LOGISTIC, penalty, True), 2)
    assert fault(Case(Dataset(X[1:], y[1:], 1), Problem(LOGISTIC, penalty, True), True, {}), solution) is None


@pytest.mark.parametrize("penalty", [Penalty(), RIDGE, LASSO])
@pytest.mark.parametrize("duration", [1, 10, 1000])
def test_times_that_differ_in_their_last_digits_get_the_optimum_or_no_claim(duration, penalty):
    rng = np.random.default_rng(0)
    start, length = (1.7e12 + 3e10 * rng.random(2000)).round(), rng.exponential(duration, 2000).round()
    y = (2 * length / duration - 2 + rng.logistic(size=2000) > 0).astype(np.int32)
    solution = solve(
        Dataset(np.c_[start, start + length], y, 1), Problem(LOGISTIC, penalty, True, max_iterations=200), 2
    )
    truth = np.array([[-2.0, 2]]) / duration, np.array([-2.0])
    reachable = objective(np.c_[0 * length, length], y, *truth, penalty.l2, penalty.l1)
    assert solution.stop is not Stop.SEPARABLE
    assert solution.lower_bound <= reachable * len(y)
    assert solution.converged or duration < 1000


def test_a_polynomial_in_calendar_years_is_solved_with_no_penalty():
    rng = np.random.default_rng(0)
    years = rng.integers(1990, 2025, 2000).astype(float)
    scaled = ((years - 2007) / 17)[:, None] ** np.arange(1, 5)
    y = (8 * scaled[:, 3] - 8 * scaled[:, 1] + 1 + rng.logistic(size=2000) > 0).astype(np.int32)
    X = years[:, None] ** np.arange(1, 5)
    solution = solve(Dataset(X, y, 1), Problem(LOGISTIC, Penalty(), True), 2)
    coef, intercept, centre = optimum("logistic", scaled, y[:, None], np.ones(2000), 0.0, 0.0, True)
    assert solution.converged and "orthogonal_columns" in solution.methods
    best = objective(scaled - centre, y, coef, intercept)
    assert objective(X, y, solution.coef, solution.intercept) == pytest.approx(best, rel=1e-6)


@pytest.mark.parametrize("l1_ratio", [1, 0.5])
@pytest.mark.parametrize(("layout", "loss", "outputs"), [(np.asarray, LOGISTIC, 1), (sparse.csr_array, SOFTMAX, 3)])
def test_interpolated_values_of_a_path_are_proved_and_have_the_right_zeros(layout, loss, outputs, l1_ratio):
    X = counts(300, 12).toarray()
    data, unit = Dataset(layout(X), labelled(X, outputs), outputs), Penalty(l1_ratio, 1.0 - l1_ratio)
    strengths, wrong_zeros = np.geomspace(60, 6, 40), []
    (stretch,) = Path(data, 2, tighten=False).follow(Problem(loss, unit, True), strengths)
    between = [at for at, solution in enumerate(stretch.solutions) if solution.methods == ["interpolation"]]
    assert len(between) > 10
    for at in between[::3]:
        penalty, (coef, intercept) = unit.at(strengths[at] * unit.l1, strengths[at] * unit.l2), stretch.model(at)
        excess = true_excess(data, Problem(loss, penalty, True), Solution(coef, intercept))[0]
        assert excess - 1e-9 <= stretch.solutions[at].gap <= 1e-4
        Y = np.eye(max(outputs, 2))[data.targets][:, -outputs:]
        best = optimum(loss.name, X, Y, np.ones(300), penalty.l2 / 300, penalty.l1 / 300, True)[0]
        wrong_zeros.append(np.count_nonzero((np.abs(best) > 1e-6) != (coef != 0)))
    assert np.mean(wrong_zeros) < 0.3


def test_too_many_unpenalised_weights_stop_on_an_estimate_and_claim_no_gap(monkeypatch):
    monkeypatch.setattr("neurons.fastcore.exact.policy.LARGEST_SIDE", 8)
    X = gaussian(3000, 20) @ gaussian(20, 20, 1)
    data, problem = Dataset(X, labelled(X, 1), 1), Problem(LOGISTIC, Penalty(), True)
    solution = solve(data, problem, 2)
    assert solution.stop is Stop.ESTIMATED and np.isnan(solution.gap)
    assert true_excess(data, problem, solution)[0] < 1e-4


@pytest.mark.parametrize("shape", [(200, 10), (40, 100)], ids=["working set", "scaled columns"])
def test_a_solver_keeps_nothing_that_a_penalty_of_another_shape_outdates(shape):
    X, factor = gaussian(*shape), np.ones(shape[1])
    data, solution = Dataset(X, labelled(X, 1), 1), None
    solver = solver_for(data, 2)
    for l1 in (0.0, 0.0, 0.5):
        factor[::2] *= 30
        problem = Problem(LOGISTIC, Penalty(l1, 1.0, factor), True)
        solution = solver.solve(problem, solution)
        assert fault(Case(data, problem, False, {}), solution) is None
