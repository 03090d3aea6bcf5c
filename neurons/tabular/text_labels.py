"""From strings straight to labels. It is a shortcut, which gives what `Model.predict` would or else nothing."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._validation import thread_count
from ..fastcore import TextChooser, Texts
from .encoding import Encoding
from .encoding.text import Ngrams

type Labeller = Callable[[str | list[str]], np.ndarray | None]


def text_labeller(encoding: Encoding, estimator: Any, labels: np.ndarray, missing: Sequence[str]) -> Labeller | None:
    """For a model of one text column. Words for "no value" must be ASCII, as others have several normal forms."""
    part, *others = encoding.parts
    if others or not isinstance(part, Ngrams) or len(part.columns) > 1 or not all(map(str.isascii, missing)):
        return None
    chooser, markers = TextChooser(part.vectoriser, estimator.coef_, estimator.intercept_), frozenset(missing)
    choose_one, alone = chooser.choose_one, list(labels[:, None])

    def label(texts: str | list[str]) -> np.ndarray | None:
        try:
            if isinstance(texts, str):
                return alone[choose_one("" if texts.strip() in markers else texts)].copy()
            rows = Texts.of_strings(["" if text.strip() in markers else text for text in texts])
        except AttributeError, TypeError, UnicodeError:  # not plain strings
            return None
        return labels[chooser.choose(rows, thread_count(estimator.n_jobs))]

    return label
