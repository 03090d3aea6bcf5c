import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from neurons import Choices, InputError, ReadOptions, Source
from neurons.tabular.encoding import learn_encoding, read_training_set, tally

ROWS = 60
SHUFFLED = np.random.default_rng(0).permutation(ROWS)


@pytest.fixture
def look(tmp_path):
    def look(columns, missing=None, **choices):
        table = pd.DataFrame(columns)
        table = table if "y" in table else table.assign(y=np.resize(["a", "b"], len(table)))
        table.to_csv(tmp_path / "table.csv", index=False)
        return read_training_set(Source(tmp_path / "table.csv", ReadOptions(missing=missing)), Choices(**choices))

    return look


def test_identifiers_go_and_distinct_measurements_stay(look):
    columns = {
        "n": range(ROWS),
        "customerId": SHUFFLED * 7,
        "name": [f"person {n}" for n in SHUFFLED],
        "blank": None,
        "paid": SHUFFLED * 7,
        "rank": SHUFFLED,
        "shop_id": SHUFFLED % 3,
    }
    assert list(look(columns).roles.dropped) == ["n", "customerId", "name", "blank"]
    assert look(columns, keep=["n"], drop=["paid"]).roles.having("number") == ["n", "rank", "shop_id"]


@pytest.mark.parametrize(
    "cells",
    [
        [*SHUFFLED[1:], "4O"],
        [*SHUFFLED[:30], *["unknown"] * 30],
        [f"{n} kg" for n in SHUFFLED],
        ["1,500", "2,500"] * 30,
        *([form.format(n // 2) for n in SHUFFLED] for form in ("CHF {}", "R$ {}", "'{}'", '="{}"', "({})", "{}.5-")),
    ],
)
def test_numbers_never_silently_become_categories(look, cells):
    with pytest.raises(InputError, match=r"line \d+: column 'x' holds numbers"):
        look({"x": cells})
    assert look({"x": cells}, categorical=["x"]).roles.having("category") == ["x"]


def test_a_word_can_be_declared_missing(look):
    data = look({"x": [*SHUFFLED[2:], "unknown", -999], "y": ["NA", "EU"] * 30}, missing=["unknown", "-999"])
    assert np.isnan(next(iter(data.batches)).columns["x"]).sum() == 2
    assert data.classes.labels == ["EU", "NA"]


def test_kinds_that_show_only_in_a_later_file(tmp_path):
    (tmp_path / "1.csv").write_text("code,x,y\n" + "007,,a\n" * 20)
    (tmp_path / "2.csv").write_text("code,x,y\n" + "A,1.5,b\nB,2,b\nC,2,\n" * 20)
    data = read_training_set(Source(tmp_path / "*.csv"), Choices())
    names = learn_encoding(data, data.batches, None).feature_names()
    assert names == ["x", "x is missing", "code = 007", "code = A", "code = B"]
    assert (len(data.y), data.unlabelled) == (60, 20)


def test_labels(look):
    assert look({"x": SHUFFLED, "y": ["10", "2", "2.0", "2", "-1", "02"] * 10}).classes.labels == [
        "-1",
        "02",
        "2",
        "10",
    ]
    for labels, message in [
        (["a"] * ROWS, "two classes"),
        (SHUFFLED / 7, "continuous"),
        (["(units)", *SHUFFLED[1:] % 2], "one row has"),
    ]:
        with pytest.raises(InputError, match=message):
            look({"x": SHUFFLED, "y": labels})


def test_features_are_learnt_from_the_given_rows_alone(look):
    data = look(
        {
            "x": [1e9 + 1, 1e9 + 3, None, 1e9 + 10],
            "c": ["red", "blue", "red", "RED"],
        }
    )
    (batch,) = data.batches
    encoding = learn_encoding(data, [batch.take(np.arange(4) < 3)], None)
    expected = {
        "x": [-1, 1, 0, 8],
        "x is missing": [0, 0, 1, 0],
        "c = blue": [0, 1, 0, 0],
        "c = red": [1, 0, 1, 1],
    }
    dense = encoding.transform(batch)
    assert dict(zip(encoding.feature_names(), dense.T.tolist(), strict=True)) == expected
    encoding.is_sparse = True
    np.testing.assert_array_equal(encoding.transform(batch).toarray(), dense)


def test_many_categories_are_sparse_and_capped(look, monkeypatch):
    monkeypatch.setattr(tally, "MAX_DISTINCT", 50)
    data = look({"c": [f"town {n}" for n in SHUFFLED] * 3})
    encoding = learn_encoding(data, data.batches, None)
    X = encoding.transform(next(iter(data.batches)))
    assert sparse.issparse(X) and X.shape == (180, 50) and "commonest" in encoding.parts[0].notes[0]


def test_row_numbers_with_gaps_go_but_sorted_measurements_stay(look):
    rising = np.cumsum(SHUFFLED % 4 + 1)
    counters = dict.fromkeys(["Sample", "obs", "BIRDID", "TreeNo"], rising) | {"studentid": SHUFFLED * 3}
    measurements = {"income": rising, "paid": rising, "lipid": SHUFFLED * 3, "key_count": SHUFFLED * 3}
    assert list(look(counters | measurements).roles.dropped) == list(counters)
