import json
import os
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from sklearn.base import clone
from sklearn.datasets import load_iris

import neurons
from neurons.tabular import model_file

FIXTURE = Path(__file__).with_name("version1.model")  # never to be written again
TABLE = FIXTURE.with_suffix(".csv")
X, y = load_iris(return_X_y=True)


def test_version_1_still_opens():
    expected = [0.19494809, 0.7121314605, 0.2641637666, 0.8387795761, 0.1784987992, 0.8114783075]
    np.testing.assert_allclose(neurons.load(FIXTURE).predict_proba(TABLE)[:, 1], expected, atol=1e-9)


def test_version_1s_alpha_is_weight_decay_and_its_idle_threshold_passes():
    """Made by release 0.2.0 with alpha=0.05 and threshold=0.3."""
    expected = [0.0932932598, 0.8368410827, 0.1448265402, 0.9275020025, 0.0833247621, 0.9142123527]
    model = neurons.load(FIXTURE.with_name("version1_alpha.model")).with_threshold(None)
    assert (model.estimator.alpha, model.estimator.weight_decay, model.threshold) == (None, 0.05, 0.3)
    np.testing.assert_allclose(model.predict_proba(TABLE)[:, 1], expected, atol=1e-9)
    (features,) = model.encode(TABLE)
    refit = clone(model.estimator).fit(features, list("ababab"))
    np.testing.assert_allclose(refit.predict_proba(features)[:, 1], expected, atol=1e-5)


def test_version_2_still_opens():
    expected = [0.0528428279, 0.9472190644, 0.0699228575, 0.9224285704, 0.0608193393, 0.9467673404]
    model = neurons.load(FIXTURE.with_name("version2.model"))
    np.testing.assert_allclose(model.predict_proba(TABLE.with_name("version2.csv"))[:, 1], expected, atol=1e-9)
    assert (model.estimator.alpha, model.estimator.weight_decay) == (0.5, None)


@pytest.mark.parametrize("name", ["LogisticRegression", "LogisticRegressionCV"])
def test_every_fitted_figure_survives(tmp_path, name):
    saved = getattr(neurons, name)().fit(X, y)
    neurons.save(saved, tmp_path / "model")
    loaded = neurons.load(tmp_path / "model")
    figures = {key: value for key, value in vars(saved).items() if key.endswith("_") and np.isscalar(value)}
    assert len(figures) > 3 and {key: getattr(loaded, key) for key in figures} == figures


@pytest.mark.parametrize("name", model_file._ESTIMATORS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_estimators_predict_bit_for_bit(tmp_path, name, dtype):
    features = X.astype(dtype)
    saved = getattr(neurons, name)(class_weight={0: 2.0}).fit(features, y)
    neurons.save(saved, tmp_path / "model")
    loaded = neurons.load(tmp_path / "model")
    assert type(loaded) is type(saved) and loaded.class_weight == {0: 2.0}
    np.testing.assert_array_equal(loaded.decision_function(features), saved.decision_function(features), strict=True)
    np.testing.assert_array_equal(loaded.predict(features), saved.predict(features), strict=True)


def test_a_model_predicts_bit_for_bit(tmp_path):
    model = neurons.train(TABLE, choices=neurons.Choices(text=["note"])).model
    neurons.save(model, tmp_path / "model")
    np.testing.assert_array_equal(neurons.load(tmp_path / "model").predict_proba(TABLE), model.predict_proba(TABLE))


def test_a_failed_write_leaves_the_earlier_file(tmp_path, monkeypatch):
    def fail(_):
        raise OSError(28, "No space left on device")

    (tmp_path / "model").write_text("earlier")
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(OSError, match="model"):
        neurons.save(neurons.load(FIXTURE), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda data: data[:-1], "damaged or cut off"),
        (lambda data: data[:200], "damaged or cut off"),
        (lambda data: data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        (lambda data: data.replace(b"blue", b"glue"), "damaged"),
        (lambda data: data.replace(b'version\\": 1', b'version\\": 3'), "newer"),
        (lambda _: safetensors.numpy.save({"weights": X}), "not a neurons model"),
        (lambda _: b"", "not a neurons model"),
    ],
)
def test_spoilt_files(tmp_path, spoil, message):
    (tmp_path / "model").write_bytes(spoil(FIXTURE.read_bytes()))
    with pytest.raises(neurons.InputError, match=message):
        neurons.load(tmp_path / "model")


@pytest.mark.parametrize("change", [lambda a: np.append(a, a), lambda a: a[None], lambda a: a.astype(bool)])
def test_tensors_that_contradict_the_rest_are_refused_despite_a_right_checksum(tmp_path, change):
    with safetensors.safe_open(FIXTURE, "numpy") as file:
        document = json.loads(file.metadata()["neurons"])
    for name, tensor in safetensors.numpy.load_file(FIXTURE).items():
        if tensor.size:
            tensors = safetensors.numpy.load_file(FIXTURE) | {name: change(tensor)}
            document["checksum"] = model_file._checksum(document["content"], tensors)
            safetensors.numpy.save_file(tensors, tmp_path / "model", {"neurons": json.dumps(document)})
            with pytest.raises(neurons.InputError):
                neurons.load(tmp_path / "model")


@pytest.mark.parametrize("dtype", [">i4", ">f8", ">U3"])
def test_big_endian_labels(tmp_path, dtype):
    saved = neurons.LogisticRegression().fit(X, (y + 1).astype(dtype))
    neurons.save(saved, tmp_path / "model")
    np.testing.assert_array_equal(neurons.load(tmp_path / "model").predict(X), saved.predict(X))


def test_names_too_long_for_the_format_leave_the_earlier_file(tmp_path):
    (tmp_path / "model").write_text("earlier")
    estimator = neurons.LogisticRegression().fit(X, y)
    estimator.classes_ = np.array([letter * 5_000_000 for letter in "äöü"], object)
    with pytest.raises(neurons.InputError, match="was not written"):
        neurons.save(estimator, tmp_path / "model")
    assert (tmp_path / "model").read_text() == "earlier"
