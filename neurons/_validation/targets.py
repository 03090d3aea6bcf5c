"""From y and the weights, as users give them, to the core's targets."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from ..fastcore import sum_by_class
from .limits import require_within_limits

_TABLE = 1 << 16  # integer labels within this span are looked up rather than sorted
_SAMPLE = 1024


class Targets(NamedTuple):
    classes: np.ndarray
    values: np.ndarray  # an int32 class number for each row, or rows × classes: float64 shares, or uint8 for multilabel
    weights: np.ndarray | None

    @property
    def multilabel(self) -> bool:
        return self.values.dtype == np.uint8


def read_targets(
    y: Any, sample_weight: Any, rows: int, matrix: str | None, classes: np.ndarray | None = None
) -> Targets:
    """`matrix` says what a 2-D y means: "soft", "multilabel", or None for an error. Finds `classes` unless given."""
    if y is None:
        raise ValueError("This classifier requires y to be passed, but the target y is None.")
    y, codes = _factorised(y)
    if y.ndim and (count := y.shape[0] if codes is None else len(codes)) != rows:
        raise ValueError(f"X and y have inconsistent numbers of samples: {rows} and {count}.")
    weights = _read_weights(sample_weight, rows)
    if matrix and y.ndim == 2 and y.shape[1] > 1:
        require_within_limits(1, y.shape[1])  # before a sparse y is made dense
        if classes is not None and len(classes) != y.shape[1]:
            raise ValueError(f"y has {y.shape[1]} columns, but the model has {len(classes)} classes.")
        values, weights = _read_shares(y, weights) if matrix == "soft" else (_read_indicators(y), weights)
        return Targets(np.arange(y.shape[1]) if classes is None else classes, values, weights)
    if y.ndim != 1 or sparse.issparse(y):
        y = column_or_1d(y, warn=True)
    classes, numbers = find_classes(y) if classes is None else (classes, _numbers_among(classes, y))
    return Targets(classes, numbers if codes is None else numbers.take(codes), weights)


def weigh_classes(targets: Targets, class_weight: Any) -> Targets:
    """Folds the class weights into the rows' weights."""
    if class_weight is None:
        return targets
    if targets.multilabel:
        raise ValueError(
            "class_weight does not apply to a multilabel y, whose rows have no one class: use sample_weight."
        )
    factors = class_factors(targets.classes, class_totals(targets), class_weight)
    if targets.values.ndim == 2:
        return Targets(targets.classes, *_read_shares(targets.values * factors, targets.weights))
    weights = factors[targets.values]
    if targets.weights is not None:
        weights *= targets.weights
    return targets._replace(weights=weights)


def class_totals(targets: Targets) -> np.ndarray:
    return sum_by_class(targets.values, targets.weights, len(targets.classes))


def class_factors(classes: np.ndarray, totals: np.ndarray, class_weight: Any) -> np.ndarray:
    if isinstance(class_weight, str):  # "balanced"
        return totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1))
    labels = classes.tolist()
    strangers = [label for label in class_weight if label not in labels]
    if strangers and any(label not in class_weight for label in labels):  # alone, they may be classes that a fold lacks
        raise ValueError(f"class_weight names {strangers}, which are not among the classes {labels}.")
    factors = np.array([class_weight.get(label, 1.0) for label in labels], float)
    if not (np.isfinite(factors) & (factors >= 0)).all():
        raise ValueError(f"class_weight must hold finite numbers of at least 0, got {class_weight}.")
    return factors


def require_two_classes(targets: Targets) -> None:
    if targets.weights is not None and not targets.weights.any():
        raise ValueError("Every row's weight is zero, so there is nothing to fit.")
    if targets.multilabel:
        return
    classes = targets.classes
    if targets.weights is not None or targets.values.ndim == 2:
        classes = classes[class_totals(targets) > 0]
    if len(classes) < 2:
        rows = "y has" if len(classes) == len(targets.classes) else "the rows with any weight have"
        raise ValueError(f"A classifier needs at least 2 classes, but {rows} only one class: {classes.tolist()[0]!r}.")


def _factorised(y: Any) -> tuple[Any, np.ndarray | None]:
    """y as an array or sparse matrix, and None. For a series of text, its distinct values and each row's place there.

    pandas and Polars hash text faster than we can convert it.
    """
    if type(y) is np.ndarray or sparse.issparse(y):
        return y, None
    if hasattr(y, "factorize") and y.ndim == 1 and (not isinstance(y.dtype, np.dtype) or y.dtype == object):
        codes, distinct = y.factorize(use_na_sentinel=False)
        return np.asarray(distinct), codes
    if hasattr(y, "replace_strict") and y.dtype.to_python() is str and len(y) > _SAMPLE:
        distinct = y.unique()
        return np.asarray(distinct), y.cast(str).replace_strict(distinct.cast(str), range(len(distinct))).to_numpy()
    return np.asarray(y), None


def find_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and each row's number among them."""
    if y.dtype.kind in "iub" and y.itemsize <= 8:
        low, high = int(y.min()), int(y.max())
        if high - low < _TABLE and high < 1 << 62:
            places = y.astype(np.intp, copy=False) - low if low else y.astype(np.intp, copy=False)
            present = np.bincount(places).nonzero()[0]
            if len(present) <= high - low:
                places = np.searchsorted(present, np.arange(high - low + 1))[places]
            return (present + low).astype(y.dtype), places.astype(np.int32)
    if y.dtype == object:
        return _hash_classes(y)
    if y.dtype.kind not in "iuUS":
        _require_labels(y[:_SAMPLE])
    # Searching among a sample's classes beats sorting y.
    classes = np.unique(y[:: 1 + len(y) // _SAMPLE])
    numbers, missed = _search(classes, y)
    if missed.any():
        classes = np.union1d(classes, y[missed])
        if y.dtype.kind not in "iuUS":
            _require_labels(classes)
        numbers, _ = _search(classes, y)
    return classes, numbers


def _hash_classes(y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    labels = y.tolist()
    distinct = set(labels)
    if not all(isinstance(label, str) for label in distinct):
        odd = next(label for label in labels if not isinstance(label, str))
        raise ValueError(f"Unknown label type: y has dtype object, and holds {odd!r}, which is missing or is not text.")
    numbers = {label: number for number, label in enumerate(sorted(distinct))}
    return np.array(list(numbers), object), np.fromiter(map(numbers.__getitem__, labels), np.int32, len(labels))


def _require_labels(y: np.ndarray) -> None:
    if y.dtype.kind != "f" or not (np.isfinite(y) & (y == np.rint(y))).all():
        check_classification_targets(check_array(y, ensure_2d=False, dtype=None, input_name="y"))


def _search(classes: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    numbers = classes[:-1].searchsorted(y).astype(np.int32)
    return numbers, classes[numbers] != y


def _numbers_among(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    if len(y) > _SAMPLE + len(classes) and y.dtype.kind in "iubO":  # a table or a hash beats a search
        with suppress(ValueError):  # the search names the labels at fault
            own, numbers = find_classes(y)
            if len(own) <= len(classes):
                return numbers if np.array_equal(own, classes) else _numbers_among(classes, own).take(numbers)
    try:
        numbers, missed = _search(classes, y)
    except TypeError:  # labels that can't be compared with the classes
        missed = np.ones(len(y), bool)
    if np.count_nonzero(missed):
        strangers = list(dict.fromkeys(y[missed].tolist()))[:5]
        raise ValueError(f"y holds labels that are not among the model's classes {classes.tolist()}: {strangers}.")
    return numbers


def _read_weights(sample_weight: Any, rows: int) -> np.ndarray | None:
    if sample_weight is None:
        return None
    weights = np.require(sample_weight, np.float64, ("C", "A", "E"))
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {rows} rows.")
    if not (weights.min() >= 0 and weights.sum() < np.inf):
        row = np.argmin(np.isfinite(weights) & (weights >= 0))
        raise ValueError(f"sample_weight must be finite and not negative, but row {row} has {weights[row]}.")
    return weights


def _read_shares(y: Any, weights: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Rows that sum to 1. A row of counts weighs as much as the rows that it stands for."""
    shares = check_array(y.toarray() if sparse.issparse(y) else y, dtype=np.float64, order="C", input_name="y")
    if shares.min() < 0:
        raise ValueError(
            f"A 2-D y holds probabilities or counts, but row {shares.min(axis=1).argmin()} has a negative one."
        )
    totals = shares.sum(axis=1)
    shares = np.divide(
        shares, totals[:, None], out=np.full(shares.shape, 1 / shares.shape[1]), where=totals[:, None] > 0
    )
    return shares, totals if weights is None else totals * weights


def _read_indicators(y: Any) -> np.ndarray:
    if sparse.issparse(y):
        y = y.tocsr(copy=True)
        y.sum_duplicates()
    values = y.data if sparse.issparse(y) else y
    odd = values[(values != 0) & (values != 1)]
    if len(odd):
        raise ValueError(
            f"A 2-D y is multilabel, and may hold only 0 and 1, but it holds {odd.tolist()[0]!r}. "
            "For probabilities or counts of exclusive classes, use SoftmaxRegression."
        )
    return y.astype(np.uint8).toarray(order="C") if sparse.issparse(y) else np.ascontiguousarray(y, np.uint8)
