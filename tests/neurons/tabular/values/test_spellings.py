"""Booleans, codes, spellings, percentages and new categories."""

import numpy as np
import pandas as pd
import pytest

import neurons

ODD = np.arange(200) % 2
NOISE = np.random.default_rng(0).random(200)


def frame(x, y=ODD):
    return pd.DataFrame({"noise": NOISE, "x": np.resize(x, 200) if isinstance(x, list) else x, "y": y})


def train(x, y=ODD, **choices):
    return neurons.train(frame(x, y), choices=neurons.Choices(**choices), test_size=0)


def levels(training):
    return [name[4:] for name in training.model.encoding.feature_names() if name.startswith("x = ")]


BOOLEANS = [[False, True], ["False", "True"], ["f", "t"], ["0", "1"], [0, 1], [0.0, 1.0], ["FALSE", "t", "0", "True"]]


@pytest.mark.parametrize("trained", BOOLEANS)
def test_booleans_are_one_value_in_a_column_and_in_the_target(trained):
    model = train(trained, np.resize(trained, 200)).model
    expected = train([0, 1]).model.predict_proba(frame([0, 1]))
    for later in BOOLEANS:
        np.testing.assert_array_equal(model.predict_proba(frame(later)), expected)
        assert neurons.evaluate(model, frame(later, np.resize(later, 200))).accuracy == 1


@pytest.mark.parametrize(
    ("x", "role"),
    [
        (["01", "02", "10", "11"], "category"),
        (["3", "5", "8"], "category"),
        (pd.Categorical(ODD * 7 + 3), "category"),
        (pd.Categorical(np.arange(200) * 7 % 150), "number"),
        ((np.arange(200) * 7 % 150).astype(str), "number"),
        (["3.5", "5", "8"], "number"),
        (["0.5", "0", "10"], "number"),
        ([3, 5, 8], "number"),
    ],
)
def test_codes_in_a_typed_source(x, role, tmp_path):
    frame(x).to_parquet(tmp_path / "t")
    for model in (train(x).model, neurons.train(tmp_path / "t").model):
        assert model.encoding.schema[1].role == role


def test_text_is_no_sign_of_codes_where_all_is_text():
    model = neurons.train(frame([3, 5, 8]).astype(str)).model
    assert model.encoding.schema[1].role == "number"


def test_one_padded_number_is_a_slip(tmp_path):
    frame([*map(str, range(3, 60))] * 3 + ["05", *["5"] * 28]).to_csv(tmp_path / "t.csv", index=False)
    assert neurons.train(tmp_path / "t.csv").model.encoding.schema[1].role == "number"


def test_codes_that_lose_their_zeros_in_another_file(tmp_path):
    frame([7, 12]).to_csv(tmp_path / "1.csv", index=False)
    frame(["007", "012"]).to_csv(tmp_path / "2.csv", index=False)
    assert levels(neurons.train(tmp_path / "*.csv", test_size=0)) == ["007", "012"]


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ({"Male": 91, "male": 3, "MALE.": 3, "Ｍａｌｅ": 3, "other": 100}, ["Male", "other"]),
        ({"Male": 90, "male": 10, "other": 100}, ["Male", "male", "other"]),
        ({"AA": 120, "Aa": 70, "aa": 10}, ["AA", "Aa", "aa"]),
    ],
)
def test_rare_spellings_are_slips_and_common_ones_are_meant(counts, expected):
    cells = np.repeat(list(counts), list(counts.values()))
    as_column, as_target = train(cells), train(ODD, cells)
    assert levels(as_column) == as_target.model.classes == expected
    assert len(as_column.notes) == len(as_target.notes) == 1
    assert levels(train(cells, categorical=["x"])) == sorted(counts)
    assert train(ODD, cells, categorical=["y"]).model.classes == sorted(counts)


def test_slips_are_found_among_many_categories():
    towns = [f"Town{n}" for n in range(1200)] * 11 + ["town7", "TOWN8."]
    model = neurons.train(pd.DataFrame({"x": towns, "y": np.arange(len(towns)) % 2}), test_size=0).model
    assert model.encoding.parts[0].spellings == {"town7": "Town7", "TOWN8.": "Town8"}


def test_labels_that_are_codes_stay_apart_later_too():
    codes = np.resize(["250", "250.0"], 200)
    model = train(["a", "b"], codes, categorical=["y"]).model
    assert neurons.evaluate(model, frame(["a", "b"], codes)).confusion[:, :2].tolist() == [[100, 0], [0, 100]]


def test_a_per_cent_sign_never_comes_or_goes_in_silence():
    signed, bare = ["0", "45%", "7.5%", None], [0, 45, 7.5]
    for trained, later in ((signed, bare), (bare, signed)):
        model = train(trained).model
        for data in (frame(later), {"noise": 0, "x": later[1]}):
            with pytest.raises(neurons.InputError, match=r"column 'x'.*100 times"):
                model.predict(data)
    with pytest.raises(neurons.InputError, match=r"row 200: column 'x' holds percentages, but '45'"):
        train(["45%"] * 199 + ["45"])


def test_a_column_of_mostly_new_values_is_refused():
    model, renamed = train(["Monthly", "Yearly"]).model, frame(["M", "Y"])
    for use in (model.predict, lambda *given: neurons.evaluate(model, *given)):
        with pytest.raises(neurons.InputError, match=r"column 'x'.*'M', 'Y'.*'Monthly', 'Yearly'.*--allow-new"):
            use(renamed)
        use(renamed, neurons.ReadOptions(allow_new=True))
        use(renamed[:99])
    notes = neurons.evaluate(model, frame(["Monthly", "Yearly", "Yearly", "Weekly"])).notes
    assert notes == ["In column 'x', ignored 50 new values, such as 'Weekly'."]


def test_new_values_are_expected_where_training_saw_most_once():
    model = train([f"a{n % 170}" for n in range(200)]).model
    assert len(model.predict(frame([f"{'ab'[n % 4 > 0]}{n}" for n in range(200)]))) == 200


@pytest.mark.parametrize(
    ("cells", "role"),
    [
        ([f"the room {n % 40} was very clean and quiet" for n in range(200)], "text"),
        ([f"lost my card {n}" for n in range(200)], "text"),
        ([f"味道稍微咸点整体不错{chr(0x4E00 + n)}" for n in range(200)], "text"),
        ([f"อาหารอร่อยมากบริการดีเยี่ยม{n}" for n in range(200)], "text"),
        (["I neither agree nor disagree with this", "I strongly agree with all of this"], "category"),
        ([f"Braund{n}, Mr. Owen Harris" for n in range(200)], None),
        ([f"https://shop.test/a/b/c/d/e/item-{n}" for n in range(200)], None),
    ],
)
def test_free_text_is_known_by_its_look(cells, role):
    assert {column.name: column.role for column in train(cells).model.encoding.schema}.get("x") == role


def test_a_curly_apostrophe_is_a_straight_one():
    rows = [{"shop": "Macy's", "y": "a"}, {"shop": "Aldi", "y": "b"}] * 5
    model = neurons.train(rows, test_size=0).model
    assert (model.predict_proba({"shop": "Macy’s"}) == model.predict_proba({"shop": "Macy's"})).all()
