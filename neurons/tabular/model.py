"""A model of raw data: an estimator with the encoding and the classes that it was trained with."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..errors import InputError, listed
from ..fastcore import SOFTMAX, Answer, predict
from .cutoff import check_cutoff, read_cutoff
from .encoding import Encoding
from .encoding.novelty import Novelty
from .encoding.parts import Numbers
from .encoding.records import RecordEncoder
from .explanation import Contributions, Explainer, Explanation
from .reading import Batch, Data, Expected, Paths, ReadOptions, Source
from .reading.batch import LABEL
from .reading.cells import MISSING
from .reading.memory import as_records
from .reading.names import positional_names
from .text_labels import Labeller, text_labeller
from .values import Column
from .weights import Weights, named_weights

ABSTAIN = -1
SCORES_AT_ONCE = 1 << 21
_FEW_RECORDS = 64  # up to here, plain Python encodes them sooner than Arrow
_TILE_ROWS = 4  # the kernels add up fewer dense rows than this in another order
_KINDS = {"table": "a table", "array": "a .npy array", "svmlight": "an svmlight file"}


@dataclass(eq=False, repr=False)
class Model:
    """A classifier of raw rows, as `train` makes it and `load` opens it.

    The same values get the same answers, to the bit, whether they come in a file, a frame or a record.

    Attributes
    ----------
    estimator : fitted estimator
        It takes the rows that `encode` gives.
    encoding : Encoding
        Each column's description (`schema`), and the features that it becomes (`parts`).
    classes : list of str
        The labels, as the training data spelt them.
    target : str
        The column that held them.
    threshold : float or None
        The model abstains unless a probability exceeds this.
    cutoff : float or None
        Of two classes, the model answers the second where its probability is at least this, and not the likelier.

    Examples
    --------
    >>> import neurons
    >>> model = neurons.train("data/iris.csv").model
    >>> flower = {"sepal_length": 5.0, "sepal_width": 3.4, "petal_length": 1.5, "petal_width": 0.2}
    >>> model.predict(flower).tolist()
    ['setosa']
    """

    estimator: Any
    encoding: Encoding
    classes: list[str]
    target: str
    file_columns: list[str]  # all columns of the training data, in order
    missing: list[str]  # the words that meant "no value" there
    threshold: float | None = None
    decimal_comma: bool = False  # whether it had one
    file_format: str | None = None
    cutoff: float | None = None
    feature_means: np.ndarray = field(default_factory=lambda: np.zeros(0))  # of `Encoding.column_features` in training

    @classmethod
    def around(cls, estimator: Any) -> Model:
        """For an estimator fitted in Python: it reads its data frame's columns, or else a .npy array, as they are."""
        if estimator.has_offset_:
            raise InputError("This model was fitted with an offset, which only its predictions in Python can take.")
        width = estimator.n_features_in_
        names = [str(name) for name in getattr(estimator, "feature_names_in_", ())]
        estimator = copy.copy(estimator)
        vars(estimator).pop("feature_names_in_", None)  # or it would warn of the arrays that it gets from now on
        numbers = Numbers(
            names or positional_names(width), False, np.full(width, np.nan), np.ones(width), np.zeros(0, int)
        )
        encoding = Encoding("table" if names else "array", [numbers], False, [Column(name, "number") for name in names])
        return cls(
            estimator, encoding, [str(label) for label in estimator.classes_], LABEL, [*names, LABEL], list(MISSING)
        )

    def __repr__(self) -> str:
        return f"<Model of {self.target!r} ({listed(self.classes, 5)}) from {listed(self.columns, 5)}>"

    def __getstate__(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self)}

    @property
    def has_probabilities(self) -> bool:
        return hasattr(self.estimator, "predict_proba")

    @property
    def is_multilabel(self) -> bool:
        """Whether a row may have any number of the labels."""
        return self.estimator.multilabel_

    @property
    def columns(self) -> list[str]:
        """The input columns that the model uses."""
        if self.encoding.kind == "table":
            used = set(self.encoding.columns)
            return [name for name in self.file_columns if name in used]
        return getattr(self.encoding.parts[0], "columns", None) or self.encoding.feature_names()

    @property
    def outputs(self) -> list[str]:
        """The class that each row of weights speaks for."""
        return self.classes[-len(self.estimator.coef_) :]

    def predict(self, data: Data, options: ReadOptions | None = None) -> np.ndarray:
        """Each row's label.

        Parameters
        ----------
        data : file names, data frame, Arrow table, dict, list of dicts or Source
            Columns are matched by name. One dict is one row.
        options : ReadOptions, optional
            How to read it.

        Returns
        -------
        ndarray of shape (rows,)
            Labels as text, with "" where the model abstains. A multilabel model gives a list for each row.

        Examples
        --------
        >>> import neurons
        >>> neurons.train("data/iris.csv").model.predict("data/iris.csv")[[0, -1]].tolist()
        ['setosa', 'virginica']
        """
        choices = [self.decide(X)[0] for X in self.encode(data, options)]
        if self.is_multilabel:
            lists = [self._labels[:-1][row].tolist() for run in choices for row in run]
            return np.fromiter(lists, object, len(lists))
        return self._labels[_joined(choices, np.zeros(0, np.intp))]

    def predict_proba(self, data: Data, options: ReadOptions | None = None) -> np.ndarray:
        """Each row's probability of each class.

        Parameters
        ----------
        data : file names, data frame, Arrow table, dict, list of dicts or Source
            Columns are matched by name. One dict is one row.
        options : ReadOptions, optional
            How to read it.

        Returns
        -------
        ndarray of shape (rows, classes)
            In the order of `classes`.

        Examples
        --------
        >>> import neurons
        >>> neurons.train("data/iris.csv").model.predict_proba("data/iris.csv")[0].round(2).tolist()
        [1.0, 0.0, 0.0]
        """
        answer = self.estimator.predict_proba
        return _joined([rowwise(answer, X) for X in self.encode(data, options)], np.zeros((0, len(self.classes))))

    def predict_top(self, data: Data, count: int, options: ReadOptions | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Each row's likeliest labels, the likeliest first.

        Parameters
        ----------
        data : file names, data frame, Arrow table, dict, list of dicts or Source
            Columns are matched by name. One dict is one row.
        count : int
            How many labels to give; all, if there are fewer.
        options : ReadOptions, optional
            How to read the data.

        Returns
        -------
        labels, probabilities : ndarray of shape (rows, count)
            A model that has no probabilities gives its scores.

        Examples
        --------
        >>> import neurons
        >>> neurons.train("data/iris.csv").model.predict_top("data/iris.csv", 2)[0][0].tolist()
        ['setosa', 'versicolor']
        """
        nothing = np.zeros((0, min(check_count(count), len(self.classes))), np.intp)
        runs = [self.rank(X, count) for X in self.encode(data, options)]
        return self._labels[_joined([run[0] for run in runs], nothing)], _joined([run[1] for run in runs], nothing / 1)

    def explain(self, data: Data, count: int | None = None, options: ReadOptions | None = None) -> list[Explanation]:
        """What each column, pair of columns or word adds to each row's score.

        Parameters
        ----------
        data : file names, data frame, Arrow table, dict, list of dicts or Source
            Columns are matched by name. One dict is one row.
        count : int, optional
            How many of a row's largest contributions to name. By default, all that are not 0.
        options : ReadOptions, optional
            How to read the data.

        Returns
        -------
        list of Explanation
            One for each row, with `score_for`, `score`, `baseline`, `contributions` and `other`.

        Examples
        --------
        >>> import neurons
        >>> rows = [{"plan": "basic", "left": "yes"}, {"plan": "gold", "left": "no"}]
        >>> (why,) = neurons.train(rows, test_size=0).model.explain({"plan": "basic"})
        >>> why.score_for, why.contributions["plan"] > 0
        ('yes', True)
        """
        count = count if count is None else check_count(count)
        runs = (self.contributions(batch, X, count) for batch, X in self.encoded(self.open(data, options)))
        return [explanation for run in runs for explanation in run.explanations(self.outputs)]

    def predict_text(self, texts: str | Iterable[str]) -> np.ndarray:
        """`predict`, for a model whose only input is one column of text.

        Parameters
        ----------
        texts : str or list of str
            One text is one row.

        Returns
        -------
        ndarray of shape (rows,)

        Examples
        --------
        >>> import neurons
        >>> reviews = [{"review": "lovely room", "stars": "good"}, {"review": "awful food", "stars": "bad"}]
        >>> model = neurons.train(reviews, choices=neurons.Choices(text=["review"]), test_size=0).model
        >>> model.predict_text(["Awful!", "a lovely stay"]).tolist()
        ['bad', 'good']
        """
        texts = texts if isinstance(texts, str) else list(texts)
        labeller = self.threshold is None and self.cutoff is None and self._text_labeller
        if labeller and (labels := labeller(texts)) is not None:
            return labels
        if [column.role for column in self.encoding.schema] != ["text"]:
            raise InputError(
                f"predict_text needs a model whose only input is a column of text. This one reads "
                f"{listed(self.columns)}: give predict a dict of them."
            )
        (name,) = self.encoding.columns
        return self.predict([{name: text} for text in ([texts] if isinstance(texts, str) else texts)])

    def encode(self, data: Data, options: ReadOptions | None = None) -> Iterator[Any]:
        """The features that the estimator takes.

        Parameters
        ----------
        data : file names, data frame, Arrow table, dict, list of dicts or Source
            Columns are matched by name. One dict is one row.
        options : ReadOptions, optional
            How to read it.

        Returns
        -------
        iterator of ndarray or CSR array
            X, one run of rows after another. `encoding.feature_names()` names its columns.

        Examples
        --------
        >>> import neurons
        >>> [X.shape for X in neurons.train("data/iris.csv", linear=True).model.encode("data/iris.csv")]
        [(150, 4)]
        """
        records = as_records(data, _FEW_RECORDS) if options is None and self.encoding.kind == "table" else None
        if records and (X := self._record_encoder.encode(records)) is not None:
            return iter([X])
        return (X for _, X in self.encoded(self.open(data, options)))

    def open(self, data: Data, options: ReadOptions | None = None, labels: Paths = ()) -> Source:
        """Opens data whose columns are to be matched to the model's. Its `notes` tell what predicting it met.

        Parameters
        ----------
        data : file names, data frame, Arrow table, dict or list of dicts
            What to read.
        options : ReadOptions, optional
            How to read it.
        labels : file names, optional
            The labels of .npy files.

        Examples
        --------
        >>> import neurons
        >>> model = neurons.train([{"plan": "basic", "left": "yes"}, {"plan": "gold", "left": "no"}], test_size=0).model
        >>> source = model.open({"plan": "GOLD"})
        >>> model.predict(source).tolist(), source.notes
        (['no'], ["In column 'plan', read 'GOLD' as 'gold'."])
        """
        if not isinstance(data, Source):
            options = options or ReadOptions()
            options = replace(options, missing=self.missing) if options.missing is None else options
            expected = Expected(self.file_columns, self.target, self.decimal_comma, self.file_format)
            data = Source(data, options, labels, expected)
        if data.kind != self.encoding.kind:
            raise InputError(f"The model reads {_KINDS[self.encoding.kind]}, but {data.title} is {_KINDS[data.kind]}.")
        return data

    def with_threshold(self, threshold: float | None) -> Model:
        """A copy that abstains unless a probability exceeds `threshold`; the model itself for None."""
        check_threshold(threshold, self.estimator, len(self.classes), self.is_multilabel)
        return self if threshold is None else replace(self, threshold=threshold)

    def with_cutoff(self, cutoff: float | None) -> Model:
        """A copy that answers the second of two classes from this probability on; the model itself for None."""
        check_cutoff(cutoff, self.estimator, len(self.classes), self.is_multilabel)
        if not isinstance(value := read_cutoff(cutoff), float | None):
            raise InputError(f"Only training can choose a cutoff for {cutoff}. Give a probability here.")
        return self if value is None else replace(self, cutoff=value)

    def weights(self, count: int | None = None, *, original_units: bool = True) -> Weights:
        """The weights by name.

        Parameters
        ----------
        count : int, optional
            How many of the strongest to give. By default, all.
        original_units : bool, default True
            A number's weight is for one of its own units. Otherwise it is for the scaled feature.

        Returns
        -------
        Weights
            With `intercept`, `features` and `curves`.

        Examples
        --------
        >>> import neurons
        >>> neurons.train("data/iris.csv").model.weights(2).intercept.shape
        (3,)
        """
        count = count and check_count(count)
        return named_weights(*self._linear_form(), count, original_units)

    def batches(self, source: Source, extra: Sequence[str] = (), *, every_row: bool = True) -> Iterator[Batch]:
        """Batches that are short enough for their scores to fit in memory."""
        step = SCORES_AT_ONCE // len(self.classes)
        for batch in source.batches([*self.encoding.columns, *extra], every_row=every_row):
            for start in range(0, len(batch), step):
                yield batch if len(batch) <= step else batch.take(np.arange(len(batch)) // step == start // step)

    def encoded(self, source: Source, extra: Sequence[str] = ()) -> Iterator[tuple[Batch, Any]]:
        """Each batch as it was read, with its X."""

        def encode(batch: Batch) -> tuple[Batch, Batch, Any]:
            values = self.encoding.canonical(batch)
            return batch, values, self.encoding.transform(values)

        novelty = Novelty(self.encoding, source)
        for batch, values, X in source.map(encode, self.batches(source, extra)):
            novelty.watch(values)
            yield batch, X

    def decide(self, X: Any, scores: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray | None]:
        """Each encoded row's class as a position, or ABSTAIN, and its probabilities if the estimator has any.

        A multilabel model chooses rows × classes of truth values. For two classes, `scores` spare a pass over X.
        """
        if not self.has_probabilities:
            scores = rowwise(self.estimator.decision_function, X) if scores is None else scores
            return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1), None
        if scores is None:
            probabilities = rowwise(self.estimator.predict_proba, X)
        else:
            probabilities = predict(
                scores[:, None], np.ones((1, 1)), np.zeros(1), Answer.PROBABILITIES, lambda: 1, SOFTMAX
            )
        if self.is_multilabel:
            return probabilities > 0.5, probabilities
        if self.cutoff is not None:
            choices = (probabilities[:, 1] >= self.cutoff).astype(np.intp)
        elif len(self.classes) == 2:  # argmax is slow on short rows
            choices = (probabilities[:, 1] > probabilities[:, 0]).astype(np.intp)
        else:
            choices = probabilities.argmax(axis=1)
        if self.threshold is not None:
            choices[probabilities.max(axis=1) <= self.threshold] = ABSTAIN
        return choices, probabilities

    def rank(self, X: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions of each encoded row's likeliest classes, and their probabilities or else scores."""
        scores = rowwise(self.estimator.decision_function, X)  # they still differ where probabilities round to 0
        scores = np.column_stack([-scores, scores]) if scores.ndim == 1 else scores
        positions = np.argsort(-scores, axis=1, kind="stable")[:, :count]
        values = rowwise(self.estimator.predict_proba, X) if self.has_probabilities else scores
        return positions, np.take_along_axis(values, positions, axis=1)

    def contributions(self, batch: Batch, X: Any, count: int | None) -> Contributions:
        """The largest of each row of a batch, which comes with its X."""
        return self._explainer(batch, X, rowwise(self.estimator.decision_function, X), count)

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(*self._linear_form())

    def _linear_form(self) -> tuple[Encoding, np.ndarray, np.ndarray, np.ndarray]:
        """The encoding, the weights, the intercepts, and the row of X that contributions are counted from."""
        origin = np.zeros(self.encoding.width)
        if len(self.feature_means):
            origin[self.encoding.column_features()] = self.feature_means
        return self.encoding, self.estimator.coef_, self.estimator.intercept_, origin

    @cached_property
    def _text_labeller(self) -> Labeller | None:
        return None if self.is_multilabel else text_labeller(self.encoding, self.estimator, self._labels, self.missing)

    @cached_property
    def _labels(self) -> np.ndarray:
        return np.array([*self.classes, ""])

    @cached_property
    def _record_encoder(self) -> RecordEncoder:
        return RecordEncoder(self.encoding, self.missing, self.open)


def rowwise(answer: Callable[[Any], np.ndarray], X: Any) -> np.ndarray:
    """`answer(X)`, in which a row gets the same bits however many rows come with it."""
    if not isinstance(X, np.ndarray) or len(X) >= _TILE_ROWS:
        return answer(X)
    return answer(X.repeat(_TILE_ROWS, axis=0))[::_TILE_ROWS].copy()


def _joined(runs: list[np.ndarray], nothing: np.ndarray) -> np.ndarray:
    return runs[0] if len(runs) == 1 else np.concatenate([nothing, *runs])


def require_model(model: Any) -> None:
    if not isinstance(model, Model):
        inside = next((f"its {name}" for name in ("model", "model_") if hasattr(model, name)), None)
        advice = inside or ("Model.around(estimator)" if hasattr(model, "coef_") else "what load returns")
        raise TypeError(f"A Model is needed, not a {type(model).__name__}. Give {advice}.")


def check_count(count: int) -> int:
    if not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"The number to show must be a whole number of at least 1, not {count!r}.")
    return int(count)


def check_threshold(
    threshold: float | None, estimator: Any, classes: int | None = None, is_multilabel: bool = False
) -> None:
    if threshold is None:
        return
    if not 0 <= threshold < 1:
        raise InputError(f"The threshold must be at least 0 and below 1, not {threshold}.")
    if not hasattr(estimator, "predict_proba"):
        raise InputError(f"A threshold needs probabilities, which {type(estimator).__name__} does not give.")
    if is_multilabel:
        raise InputError("A multilabel model answers each label by itself, so it cannot abstain: give no threshold.")
    if classes and 0 < threshold < 1 / classes:  # 0 is how to turn a model's threshold off
        raise InputError(
            f"A threshold of {threshold:g} can never abstain: the likeliest of {classes:,} classes always has a "
            f"probability of at least {1 / classes:.3g}. Give a higher one, or 0 for none."
        )
