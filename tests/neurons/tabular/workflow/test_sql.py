"""The exported query, run by the databases themselves."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import neurons
from neurons import Choices, InputError, ReadOptions

pytestmark = pytest.mark.parametrize("dialect", ["sqlite", "duckdb"])
FAILURES = (sqlite3.OperationalError, duckdb.Error)


def run(query, rows, dialect):
    if dialect == "duckdb":
        with duckdb.connect(config={"threads": 1}) as database:
            database.register("data", rows)
            return database.execute(query).df()
    rows = rows.copy()
    for name in rows.select_dtypes("timedelta"):
        rows[name] = rows[name].dt.total_seconds()
    for name in rows.select_dtypes(["datetime", "datetimetz"]):
        rows[name] = rows[name].map(pd.Timestamp.isoformat, na_action="ignore")
    with closing(sqlite3.connect(":memory:")) as database:
        rows.to_sql("data", database, index=False)
        return pd.read_sql(query, database)


def assert_agrees(model, rows, dialect):
    result = run(neurons.to_sql(model, dialect), rows, dialect)
    labels = model.predict(rows)
    assert result.label.fillna("").tolist() == ([*map("|".join, labels)] if model.is_multilabel else labels.tolist())
    if model.has_probabilities:
        assert list(result)[1:] == [f"p_{label}" for label in model.classes]
        assert_allclose(result.iloc[:, 1:], model.predict_proba(rows), atol=1e-9)


def orders(rows=400, seed=0, classes=2):
    random = np.random.default_rng(seed)
    moments = pd.Timestamp("1969-03-01") + pd.to_timedelta(random.integers(0, 700 * 86_400, rows), "s")
    table = pd.DataFrame(
        {
            "price": random.lognormal(3, 1, rows),
            "items": random.integers(-2, 9, rows),
            "town": random.choice(["Oslo", "Lund", "Köln", "NA"], rows),
            "is new": random.random(rows) < 0.3,
            "member": random.choice(["Yes", "No"], rows),
            "zip": random.choice(["007", "012", "100"], rows),
            "discount": [f"{share}%" for share in random.integers(0, 60, rows)],
            "placed": moments,
            "paid": moments[::-1].tz_localize("UTC").tz_convert("Asia/Seoul"),
            "slot": (moments + pd.Timedelta(minutes=7)).time,
            "wait": pd.to_timedelta(random.integers(0, 9000, rows), "s"),
        }
    )
    bend = np.sin(3 * np.log(table.price)) + (table["items"] > 3) * (table.town == "Oslo") * 3
    table["y"] = pd.qcut(bend + random.normal(0, 0.3, rows), classes, labels=False)
    for name in ("price", "town", "placed", "wait", "discount"):
        table[name] = table[name].mask(random.random(rows) < 0.1)
    return table


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("scale", [True, False])
def test_every_kind_of_column(dialect, classes, scale):
    model, later = neurons.train(orders(1500, classes=classes), scale=scale, test_size=0).model, orders(seed=1)
    assert len(model.columns) == 11
    assert not scale or {"Curve", "Pair"} <= {type(part).__name__ for part in model.encoding.parts}
    later.loc[:5, "town"] = ["Paris", " Oslo ", "", None, "?", "Oslo'"]
    later.loc[:1, "price"] = [1e9, -1e9]
    later["items"] = later["items"].mask(later.index % 9 == 0)
    assert_agrees(model, later, dialect)


def test_categories_that_the_database_typed(dialect):
    model, later = neurons.train(orders()).model, orders(seed=1)
    later["zip"], later["member"] = later.zip.astype(float).mask(later.index % 9 == 0), later.member == "Yes"
    later["is new"], later["items"] = later["is new"].astype(str), later["items"].astype(str).replace("3", "")
    assert_agrees(model, later, dialect)


@pytest.mark.parametrize(
    "settings",
    [
        {"cutoff": 0.2},
        {"threshold": 0.8},
        {"estimator": neurons.Perceptron()},
        {"estimator": neurons.SoftmaxRegression()},
        {"summary": True, "choices": Choices(drop=["paid", "slot"])},
        {"options": ReadOptions(missing=["-2", "Lund"])},
    ],
    ids=str,
)
def test_every_kind_of_answer(dialect, settings):
    assert_agrees(neurons.train(orders(), **settings).model, orders(seed=1), dialect)


def test_several_labels_to_a_row(dialect):
    table = orders()
    table["y"] = [["a"] * y + ["b"] * new for y, new in zip(table.y, table["is new"], strict=True)]
    assert_agrees(neurons.train(table).model, orders(seed=1), dialect)


def test_names_and_categories_stay_text(dialect):
    words = ["O'Hara", 'a "b"', "'); SELECT 1; --", "line\nbreak", "/* x", "back\\", "e\x1b[0m", "{0} $1 %s", "a\0b"]
    names = ['a"b', "select", "x1", "it's -- {}", "id", "two\nlines"]
    table = pd.DataFrame({name: np.roll(np.array(words * 4, object), at) for at, name in enumerate(names)})
    table["y"] = ["it's", 'say "--"\nend', "top"] * 12
    model = neurons.train(table, choices=Choices(categorical=names), test_size=0).model
    assert "\x1b" not in neurons.to_sql(model, dialect)
    assert_agrees(model, table, dialect)
    keyed = run(neurons.to_sql(model, dialect, key="Label"), table.assign(Label=range(36)), dialect)
    assert keyed.input_Label.tolist() == list(range(36))


@pytest.mark.parametrize(("columns", "classes"), [(300, 2), (1, 150)])
def test_many_columns_or_classes(dialect, columns, classes):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(450, columns))).add_prefix("c")
    table["y"] = np.arange(450) % classes
    assert_agrees(neurons.train(table, neurons.LogisticRegression(C=1), test_size=0).model, table[:20], dialect)


def test_many_categories(dialect):
    levels = [f"{start}{at}" for start in ("a", "B", "é", "한", "😀", "-") for at in range(50)]
    table = pd.DataFrame({"code": levels * 3 + [None] * 3, "y": np.random.default_rng(0).integers(2, size=903)})
    model = neurons.train(table, neurons.LogisticRegression(C=1), test_size=0).model
    assert_agrees(model, pd.DataFrame({"code": [*levels, None, "new", "!", "😁"]}), dialect)


@pytest.mark.parametrize(("name", "cell"), [("price", "12 kg"), ("price", np.inf), ("discount", 45), ("placed", 17)])
def test_a_cell_that_cannot_be_read_stops_the_query(dialect, name, cell):
    query = neurons.to_sql(neurons.train(orders()).model, dialect)
    for rows in (orders(5).assign(**{name: cell}), orders(5).drop(columns=name)):
        with pytest.raises((*FAILURES, pd.errors.DatabaseError), match=f"{name}|epoch_us"):
            run(query, rows, dialect)


def test_a_text_model_is_refused(dialect):
    reviews = [{"review": "lovely room", "stars": "good"}, {"review": "awful food", "stars": "bad"}]
    with pytest.raises(InputError, match="free text, in 'review'"):
        neurons.to_sql(neurons.train(reviews, choices=Choices(text=["review"]), test_size=0).model, dialect)
