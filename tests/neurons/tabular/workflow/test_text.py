import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import linear_model

import neurons
from neurons.tabular.encoding import tally, text
from neurons.tabular.reading import batch
from neurons.tabular.values.words import to_words

FILLER = ["the", "food", "was", "room", "and", "staff", "very", "quite", "hotel", "our"]
AS_TEXT = neurons.Choices(target="label", text=["review"])


def reviews(deciding=("awful", "lovely"), filler=FILLER, gap=" ", rows=300, noise=0.0):
    random = np.random.default_rng(0)
    y = random.integers(0, len(deciding), rows)
    shown = np.where(random.random(rows) < noise, random.integers(0, len(deciding), rows), y)
    texts = [gap.join([*random.choice(filler, 4), deciding[at], *random.choice(filler, 4)]) for at in shown]
    return pd.DataFrame({"review": texts, "label": [f"c{at}" for at in y]})


@pytest.fixture(scope="module")
def model():
    return neurons.train(reviews(("awful", "lovely", "fine 🙂"), noise=0.2), choices=AS_TEXT).model


@pytest.mark.parametrize(
    ("deciding", "filler", "gap"),
    [
        (["แย่", "อร่อย"], ["ร้าน", "อาหาร", "วันนี้", "มาก", "ครับ"], ""),
        (["不好", "好不"], ["这个", "不是", "好像", "酒店"], ""),
        (["😡", "😍"], FILLER, " "),
        (["dog bites man", "man bites dog"], FILLER, " "),
    ],
)
def test_what_decides_the_label_is_seen(deciding, filler, gap):
    assert neurons.train(reviews(deciding, filler, gap), choices=AS_TEXT).test.accuracy > 0.93


def test_pieces_of_words_carry_over_to_new_words(model):
    assert model.predict_text(["awfully", "unlovely"]).tolist() == ["c0", "c1"]


@pytest.mark.parametrize("has_numbers", [False, True])
def test_the_model_is_the_optimum_of_its_stated_penalty(has_numbers):
    frame = reviews(noise=0.4)
    frame = (
        frame.assign(stars=(frame.label == "c1") + np.random.default_rng(1).normal(size=300)) if has_numbers else frame
    )
    fitted = neurons.train(frame, neurons.LogisticRegression(tol=1e-6), AS_TEXT, test_size=0).model
    estimator, X = fitted.estimator, sparse.vstack(list(fitted.encode(frame))).toarray()
    assert np.ptp(np.log(estimator.penalty_factor)) > 2
    X /= np.sqrt(estimator.penalty_factor)
    peer = linear_model.LogisticRegression(alpha=estimator.alpha, tol=1e-10, max_iter=5000).fit(X, frame.label)
    np.testing.assert_allclose(fitted.predict_proba(frame), peer.predict_proba(X), atol=5e-3)


def test_the_search_is_not_flattered_by_the_labels_that_it_validates_on():
    random = np.random.default_rng(0)
    texts = [" ".join(f"w{word}" for word in random.integers(0, 4000, 12)) for _ in range(1200)]
    training = neurons.train(pd.DataFrame({"review": texts, "label": random.integers(0, 2, 1200)}), choices=AS_TEXT)
    assert min(training.tuning.losses.values()) > 0.67 and training.test.log_loss < 0.71


def test_a_penalty_that_is_given_stands():
    estimator = neurons.train(reviews(), neurons.LogisticRegression(C=3), AS_TEXT).model.estimator
    assert (estimator.C, estimator.alpha, estimator.penalty_factor) == (3, None, None)


@pytest.mark.parametrize(
    "estimator",
    [
        neurons.LinearSVC(),
        neurons.Adaline(),
        neurons.SoftmaxRegression(class_weight={"c0": 3}),
        neurons.LogisticRegression(l1_ratio=1),
        neurons.LogisticRegression(standardize=True),
        neurons.LogisticRegression(solver="adam"),
        neurons.LogisticRegressionCV(),
    ],
    ids=repr,
)
def test_every_estimator_learns_text(estimator):
    assert neurons.train(reviews(), estimator, AS_TEXT, track_test_loss=True).test.accuracy > 0.93


def test_predict_text_is_predict(model):
    texts = [*reviews(rows=200).review, "", " N/A ", "?", "Awful\0", "x" * 50_000]
    expected = model.predict(pd.DataFrame({"review": texts})).tolist()
    assert len(set(expected)) > 1 and model.predict_text(iter(texts)).tolist() == expected
    with ThreadPoolExecutor(3) as pool:
        assert [label for (label,) in pool.map(model.predict_text, texts)] == expected
    assert model.predict_text([None, np.nan, 5]).tolist() == model.predict([{"review": ""}] * 3).tolist()
    assert model.predict_text([]).shape == (0,)
    assert model.with_threshold(0.99).predict_text("the").tolist() == [""]


def test_a_word_for_no_value_is_no_text():
    fitted = neurons.train(reviews(("null", "lovely", "lovely")), choices=AS_TEXT).model
    assert fitted.predict_text("null").tolist() == fitted.predict_text("").tolist() != fitted.predict_text("null a")


def test_batches_and_records_make_no_difference(tmp_path, monkeypatch):
    frame = reviews(noise=0.3).assign(title=reviews(("Bad", "좋아요")).review.mask(np.arange(300) % 7 == 0))
    choices = neurons.Choices(target="label", text=["title", "review"])
    whole = neurons.train(frame, choices=choices).model
    frame.to_parquet(tmp_path / "rows.parquet")
    monkeypatch.setattr(batch, "TEXT_BYTES", 1000)
    assert len(list(neurons.Source(tmp_path / "rows.parquet").batches())) > 8
    expected = neurons.train(tmp_path / "rows.parquet", choices=choices).model.predict_proba(frame)
    for row, record in zip(expected[:20], frame.to_dict("records"), strict=False):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(whole)).predict_proba(record)[0], row)


def test_only_the_commonest_ngrams_are_kept(monkeypatch):
    monkeypatch.setattr(text, "MAX_NGRAMS", 120)
    fitted = neurons.train(reviews(), choices=AS_TEXT).model
    names = fitted.encoding.feature_names()
    assert len(names) == 120 and {"review has food", "review has awful"} <= set(names)


def test_names_show_words_and_their_pieces():
    rows = [{"review": "Not  GOOD!", "label": "a"}, {"review": "not good!", "label": "b"}]
    names = neurons.train(rows, choices=AS_TEXT, test_size=0).model.weights().features
    shown = ["has not good", "starts with not", "ends with good!", "has goo…", "has …good…", "has …od!"]
    assert {f"review {name}" for name in shown} <= set(names)


def test_explanations_give_pieces_to_their_words(model):
    first, second, third = model.explain(
        [{"review": "The (AWFUL) room, awfully so"}, {"review": None}, {"review": "猫"}]
    )
    assert next(iter(first.contributions)) == "review has awful" and first.contributions["review has awfully"] > 0
    assert not any("…" in term for term in first.contributions) and not second.contributions | third.contributions
    assert first.baseline + sum(first.contributions.values()) == pytest.approx(first.score)


def test_several_labels_to_a_row():
    frame = reviews(("awful", "lovely", "lovely but awful", "so so"))
    frame["label"] = [[word for word in ("awful", "lovely") if word in review] for review in frame.review]
    fitted = neurons.train(frame, choices=AS_TEXT).model
    assert fitted.predict_text(frame.review).tolist() == frame.label.tolist()


def test_finding_that_a_column_is_text_keeps_few_of_its_texts(monkeypatch):
    monkeypatch.setattr(tally, "MAX_BYTES", 2000)
    frame, counted = reviews(), tally.Tally()
    counted.add(to_words(pa.array(frame.review, pa.string()), ()))
    assert counted.overflowed and 1000 < counted.result()[0].nbytes < 2500
    assert [column.role for column in neurons.train(frame).model.encoding.schema] == ["text"]


def test_a_saved_model_cuts_and_hashes_as_it_did():
    """The file is never to be written again."""
    saved = neurons.load(Path(__file__).parents[1] / "storage" / "version2_text.model")
    texts = ["Très BON!", "not good", "อาหารอร่อยมาก", "猫が好き 😍", "좋아요", "नहीं अच्छा"]
    expected = [0.9882909, 0.0222249, 0.9822249, 0.8574238, 0.9321616, 0.0313136]
    np.testing.assert_allclose(saved.predict_proba([{"review": text} for text in texts])[:, 1], expected, atol=1e-6)


def test_a_useless_text_does_not_spoil_a_table():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"a": random.normal(size=1500), "b": random.normal(size=1500)})
    frame["label"] = 2 * frame.a - frame.b + random.logistic(size=1500) > 0
    texts = [" ".join(f"w{word}" for word in random.integers(0, 500, 12)) for _ in range(1500)]
    without = neurons.train(frame).test.log_loss
    assert neurons.train(frame.assign(review=texts), choices=AS_TEXT).test.log_loss < 1.02 * without
