"""Text classifiers to beat: TF-IDF into a searched LinearSVC, and fastText."""

import json
import re
from pathlib import Path
from typing import Any

import numpy as np

PREFIX = "__label__"
_EPOCHS = (5, 15, 50)
_NGRAMS = (
    {"wordNgrams": 2, "dim": 16},
    {"wordNgrams": 3, "dim": 16},
    {"wordNgrams": 2, "minn": 3, "maxn": 5, "dim": 32},
)
_MOST_WORK = 6e8  # bytes × epochs, and a fourth of it with character n-grams
_AS_GOOD = 0.001  # of accuracy
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_tokens = re.compile(rf"[{_UNSPACED}]|[^\W{_UNSPACED}]+|\S").findall


def documents(frame: Any) -> list[str]:
    return [" ".join(cells) for cells in frame.fillna("").astype(str).to_numpy().tolist()]


def tfidf_svm(characters: bool) -> Any:
    """Word unigrams and bigrams, perhaps with character n-grams, and C chosen on three folds."""
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline, make_union
    from sklearn.svm import LinearSVC

    parts = [TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True, token_pattern=r"\w+")]
    if characters:
        parts.append(TfidfVectorizer(analyzer="char_wb", ngram_range=(1, 5), sublinear_tf=True, min_df=2))
    return make_pipeline(make_union(*parts), GridSearchCV(LinearSVC(), {"C": [0.1, 0.3, 1, 3]}, cv=3))


def tokenised(texts: list[str]) -> list[str]:
    """fastText only splits at spaces, so its users do this first."""
    return [" ".join(_tokens(text.lower())) for text in texts]


def write_fasttext(path: Path, texts: list[str], classes: np.ndarray) -> Path:
    """In random order, since it learns in the order of the file."""
    lines = [f"{PREFIX}{at} {text}\n" for at, text in zip(classes, tokenised(texts), strict=True)]
    path.write_text("".join(lines[at] for at in np.random.default_rng(0).permutation(len(lines))), "utf-8")
    return path


def train_fasttext(path: Path, threads: int, **settings: Any) -> Any:
    """A small file gets few buckets: filling the default 2 million would take longer than its training."""
    import fasttext

    buckets = int(np.clip(path.stat().st_size // 10, 200_000, 2_000_000))
    return fasttext.train_supervised(str(path), lr=0.7, bucket=buckets, thread=threads, verbose=0, **settings)


def best_fasttext_settings(training: Path, test: Path, threads: int) -> dict[str, Any]:
    """With hindsight: the least work that is as good as its best on the test file. The answer is kept beside that."""
    if not (kept := test.with_suffix(".json")).exists():
        grid = [ngrams | {"epoch": epochs} for epochs in _EPOCHS for ngrams in _NGRAMS]
        work = [training.stat().st_size * each["epoch"] * (4 if "maxn" in each else 1) for each in grid]
        tried = [grid[at] for at in np.argsort(work, kind="stable") if work[at] <= max(_MOST_WORK, min(work))]
        scores = np.array([train_fasttext(training, threads, **each).test(str(test))[1] for each in tried])
        kept.write_text(json.dumps(tried[int((scores >= scores.max() - _AS_GOOD).argmax())]))
    return json.loads(kept.read_text())


def fasttext_classes(answer: list[Any]) -> np.ndarray:
    return np.array([int(labels[0].removeprefix(PREFIX)) for labels in answer])
