"""The compiled n-grams, against the same features made from whole strings in plain Python."""

import math
import unicodedata
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from neurons.fastcore import NgramCounter, TextChooser, Texts, Vectoriser, count_by_class, scale_columns
from neurons.fastcore.characters import Kind, fold
from neurons.fastcore.runtime.threadpool import force

WORDS, CHARACTERS = [1, 2, 3], [1, 2, 4]
ALPHABET = "abAB1 \n.!ßéﬁİ\u0323\u0301ก\u0e35\u0e48猫が한😍\u200dकि"


def ngrams(text):
    """Those of tokens, and those of characters."""
    letters = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()).replace("\u200d", "")
    clusters = [" "]
    for letter in letters:
        if unicodedata.category(letter)[0] == "M" and clusters[-1] != " ":
            clusters[-1] = clusters[-1][0] + "".join(sorted(clusters[-1][1:] + letter))
        else:
            clusters.append(" " if letter.isspace() else letter)
    tokens, chunks, joins = [], [[]], False
    for cluster in clusters:
        is_letter = cluster[0].isalnum() and cluster[0] not in "ก猫か"
        if cluster == " ":
            chunks.append([])
        else:
            chunks[-1].append(cluster)
            tokens.append(tokens.pop() + cluster if joins and is_letter else cluster)
        joins = is_letter

    def runs(symbols, orders):
        padded = (" ", *symbols, " ") if symbols else ()
        return [
            padded[at : at + n] for n in orders for at in range(len(padded) - n + 1) if padded[at : at + n] != (" ",)
        ]

    return Counter(runs(tokens, WORDS)), Counter(run for chunk in chunks for run in runs(chunk, CHARACTERS))


def reference(training, texts):
    blocks = []
    for side in (0, 1):
        rows = Counter(ngram for text in training for ngram in ngrams(text)[side])
        kept = {ngram: count for ngram, count in rows.items() if count > 1 or (side, len(ngram)) == (0, 1)}
        block = np.zeros((len(texts), len(kept)))
        for row, text in zip(block, texts, strict=True):
            counts = ngrams(text)[side]
            row[:] = [counts[ngram] and (1 + math.log(counts[ngram])) * (1 + 1 / kept[ngram]) for ngram in kept]
            row /= np.linalg.norm(row) or 1
        blocks.append(block)
    return np.hstack(blocks)


def counted(*batches, bits=22):
    counter = NgramCounter(WORDS, CHARACTERS, bits)
    for batch in batches:
        counter.add(Texts.of_strings(batch), 2)
    return counter.result()


def vectoriser(training):
    keys, rows, *_ = counted(training)
    return Vectoriser(WORDS, CHARACTERS, keys, 1 + 1 / rows)


def encoded(training, texts):
    return vectoriser(training).encode(Texts.of_strings(texts), 2)


def corpus(rows, words=12, seed=0):
    random = np.random.default_rng(seed)
    return [" ".join(f"w{rank}" for rank in random.zipf(1.3, words)) for _ in range(rows)]


@settings(max_examples=120, derandomize=True, deadline=None, database=None)
@given(st.lists(st.text(ALPHABET, max_size=14), min_size=1, max_size=6), st.text(ALPHABET, max_size=30))
def test_features_are_those_of_the_reference(training, new):
    training, texts = training + training[:2], [*training, new]
    X, expected = encoded(training, texts).toarray(), reference(training, texts)
    assert X.shape == expected.shape
    np.testing.assert_allclose(X @ X.T, expected @ expected.T, atol=1e-5)  # whatever the order of the columns
    np.testing.assert_allclose(np.sort(X), np.sort(expected), atol=1e-6)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Straße", "STRASSE"),
        ("ｆｕｌｌ ｗｉｄｔｈ！", "full width!"),
        ("ﾊﾞｶ", "バカ"),
        ("Vie\u0302\u0323t", "Việt"),
        (unicodedata.normalize("NFD", "좋아요"), "좋아요"),
        ("ΟΔΟΣ", "οδος"),
        ("❤\ufe0f it", "❤ it"),
        ("hy\u00adphen", "hyphen"),
        ("don’t", "don't"),
        (" a\u00a0\t\r\nb ", "a b"),
    ],
)
def test_spellings_of_one_text_agree(one, other):
    X = encoded([one, other], [one, other])
    assert X[[0]].nnz > 4 and not (X[[0]] != X[[1]]).nnz


@pytest.mark.parametrize(("one", "other"), [("ดี", "ดื"), ("कल", "काल"), ("ma", "má"), ("👍", "👎"), ("かき", "がき")])
def test_marks_and_emoji_tell_texts_apart(one, other):
    X = encoded([one, other] * 2, [one, other]).toarray()
    assert X[0] @ X[1] < 0.5 * X[0] @ X[0]


def test_every_character_that_changes_has_room():
    changing = [
        chr(code) for code in range(0x110000) if unicodedata.decomposition(chr(code)) or 0xAC00 <= code < 0xD7A4
    ]
    assert encoded(["a"], ["".join(changing)]).shape == (1, 1)
    assert fold("\ufdfa")[3] == (Kind.SPACE, " ")


def test_bytes_that_are_no_utf8_are_safe():
    random = np.random.default_rng(0)
    data, offsets = random.integers(0, 256, 5000, np.uint8), np.arange(0, 5001, 5, dtype=np.int32)
    texts, counter = Texts.of_buffers(data, offsets, np.arange(-1, 1000)), NgramCounter(WORDS, CHARACTERS, 22)
    counter.add(texts, 2)
    keys, rows, *_ = counter.result()
    X = Vectoriser(WORDS, CHARACTERS, keys, np.ones(len(keys))).encode(texts, 2)
    assert X.indptr[1] == 0 and (np.bincount(X.indices) == rows).all()
    with pytest.raises(IndexError):
        Texts.of_buffers(data[:-1], offsets, np.array([999]))


def test_a_full_table_keeps_the_common_ngrams_wherever_batches_end():
    texts = corpus(3000)
    exact, whole = counted(texts), counted(texts, bits=10)
    force(threads=3, order="shuffled", sharing=100)
    try:
        parts = counted(texts[:7], texts[7:1500], texts[1500:], bits=10)
    finally:
        force()
    assert all(np.array_equal(*pair) for pair in zip(whole, parts, strict=True))
    assert len(set(whole[0])) == len(whole[0]) < 640 * 6 < len(exact[0]) and whole[3].sum() == len(whole[4])
    rows = dict(zip(whole[0], whole[1], strict=True))
    assert all(0.8 * count <= rows[key] <= count for key, count in zip(*exact[:2], strict=True) if count > 300)


@pytest.mark.parametrize("outputs", [1, 3, 20])
def test_the_chooser_takes_the_highest_score(outputs):
    texts = [*corpus(400), "", " ".join(corpus(900, seed=1))]
    encoder = vectoriser(texts)
    X, random = encoder.encode(Texts.of_strings(texts), 2), np.random.default_rng(0)
    coef, intercept = random.normal(size=(outputs, X.shape[1])), random.normal(size=outputs) / 4
    scores, chooser = X @ coef.T + intercept, TextChooser(encoder, coef, intercept)
    expected = scores.argmax(axis=1) if outputs > 1 else scores[:, 0] > 0
    np.testing.assert_array_equal(chooser.choose(Texts.of_strings(texts), 2), expected)
    np.testing.assert_array_equal(list(map(chooser.choose_one, texts)), expected)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_entries_are_counted_by_class_and_rescaled(dtype):
    random = np.random.default_rng(0)
    X = sparse.random_array((50, 9), density=0.4, format="csr", dtype=dtype, rng=random)
    dense, y, weights, counts = X.toarray(), random.integers(0, 3, 50), random.random(50), np.zeros((9, 3), np.float32)
    count_by_class(X, np.arange(50), y, weights, counts)
    np.testing.assert_allclose(counts, (dense != 0).T @ (np.eye(3)[y] * weights[:, None]), rtol=1e-5)
    scale_columns(X, scales := random.random(9, np.float32), 2)
    np.testing.assert_allclose(X.toarray(), dense * scales, rtol=1e-6)
