"""The same values get the same answers, to the bit, whatever they come in."""

import datetime
import json
import pickle
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

import neurons
from neurons.tabular.reading import memory

ROWS = 300


def make_frame(classes=2, towns=4, seed=0):
    random = np.random.default_rng(seed)

    def gaps(values):
        return pd.Series(values).mask(random.random(ROWS) < 0.1)

    words = ["good", "bad", "room", "très", "staff", "猫が", "the", "was"]
    frame = pd.DataFrame(
        {
            "size": gaps(random.normal(size=ROWS).round(3)),
            "count": random.poisson(2, ROWS),
            "member": random.random(ROWS) < 0.3,
            "town": gaps(random.choice([f"town{n}" for n in range(towns)], ROWS)),
            "zip": random.choice(["01001", "02139", "10001"], ROWS),
            "when": gaps(pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(6e7, size=ROWS), "s")),
            "wait": pd.to_timedelta(random.integers(2e5, size=ROWS), "s"),
        }
    )
    if towns > 4:
        frame["note"] = [" ".join(random.choice(words, 7)) for _ in range(ROWS)]
    return frame.assign(y=random.choice(list("abcdefg")[:classes], ROWS))


def write_workbook(frame, path):
    frame = frame.assign(wait=frame.wait.astype(str))
    frame.to_excel(path, index=False, startrow=2, engine="xlsxwriter")


def forms(frame, folder):
    table, records = pa.Table.from_pandas(frame), frame.to_dict("records")
    frame.to_csv(folder / "t.csv", index=False)
    frame.to_csv(folder / "t.tsv.bz2", sep="\t", index=False)
    frame.to_parquet(folder / "t.parquet", row_group_size=70)
    frame.to_json(folder / "t.jsonl", orient="records", lines=True, date_format="iso")
    write_workbook(frame, folder / "t.xlsx")
    files = {path.name: path for path in folder.glob("t.*")}
    return files | {
        "arrow": table,
        "chunks": pa.concat_tables([table[:7], table[7:]]),
        "polars": pl.from_pandas(frame).with_columns(pl.col("town").cast(pl.Categorical)),
        "objects": frame.astype(object),
        "nullable": frame.convert_dtypes(),
        "records": records,
        "python": table.to_pylist(),
    }


@pytest.mark.parametrize(("classes", "towns"), [(2, 4), (7, 4), (2, 150), (3, 150)])
def test_every_form_predicts_alike(tmp_path, classes, towns):
    frame = make_frame(classes, towns)
    model = neurons.train(frame).model
    assert model.encoding.is_sparse == (towns > 4)
    expected = model.predict_proba(frame)
    for name, data in forms(frame, tmp_path).items():
        assert_array_equal(model.predict_proba(data), expected, name)
    as_text = pd.read_csv(tmp_path / "t.csv", dtype=str, keep_default_na=False)
    for records in (frame.to_dict("records"), as_text.to_dict("records")):
        assert_array_equal(np.vstack([model.predict_proba(record) for record in records[:40]]), expected[:40])
        assert model._record_encoder.encode(records[:40]) is not None
    for rows in (1, 2, 3, 5, 17):
        for few in (frame[:rows], pl.from_pandas(frame)[:rows], pa.table(frame[:rows])):
            assert_array_equal(model.predict_proba(few), expected[:rows])


def test_every_form_trains_alike(tmp_path):
    frame = make_frame()
    model = neurons.train(frame, test_size=0).model
    roles = ["number", "number", "boolean", "category", "category", "date", "duration"]
    assert [column.role for column in model.encoding.schema] == roles
    expected = model.predict_proba(frame)
    for name, data in forms(frame, tmp_path).items():
        assert_array_equal(neurons.train(data, test_size=0).model.predict_proba(frame), expected, name)
    assert_array_equal(neurons.TableClassifier().fit(frame.drop(columns="y"), frame.y).predict_proba(frame), expected)


def test_where_a_reader_cuts_the_rows_changes_nothing(monkeypatch):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(5000, 40))).assign(y=random.integers(2, size=5000))
    whole = neurons.train(frame).model
    monkeypatch.setattr(memory, "rows_at_once", lambda _: 1234)
    assert_array_equal(neurons.train(frame).model.predict_proba(frame), whole.predict_proba(frame))


@pytest.fixture(scope="module")
def model():
    return neurons.train(make_frame(), options=neurons.ReadOptions(missing=["-999", "?"])).model


@pytest.mark.parametrize(
    ("name", "usual", "others"),
    [
        ("size", 1500.0, [1500, "1500", " 1,500 ", "$1500", "1.5e3", np.float32(1500), np.int16(1500), Decimal(1500)]),
        ("size", None, [np.nan, pd.NA, "", "?", "-", -999, "-999", -999.0]),
        ("member", True, [1, 1.0, "1", "t", "TRUE", "yes", np.True_]),
        ("town", "town1", [" town1 ", "TOWN1", "town1.", "ｔｏｗｎ１", np.str_("town1")]),
        ("town", None, [np.nan, pd.NA, "", "?"]),
        ("zip", "01001", [1001, 1001.0, "1001", "001001", "1001.0"]),
        ("when", "2024-03-15", [datetime.date(2024, 3, 15), "15/03/2024", np.datetime64("2024-03-15"), 20240315]),
        ("when", None, [pd.NaT, np.nan, "", "NaT"]),
        ("wait", "00:10:00", [datetime.timedelta(minutes=10), pd.Timedelta("10min"), "PT10M"]),
    ],
)
def test_a_record_may_spell_its_cells_in_many_ways(model, name, usual, others):
    record = make_frame().dropna().to_dict("records")[0]
    expected = model.predict_proba(record | {name: usual})
    another = {"member": False, "zip": "10001", "town": "town2"}.get(name, record[name])
    assert (expected != model.predict_proba(record | {name: another})).all()
    for cell in others:
        assert_array_equal(model.predict_proba(record | {name: cell}), expected, repr(cell))
        assert_array_equal(model.predict_proba(record | {name: cell}, neurons.ReadOptions()), expected, repr(cell))
    mixed = [record | {name: cell} for cell in others] * 30
    assert_array_equal(model.predict_proba(mixed), expected.repeat(len(mixed), axis=0))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"size": "big"}, "The record: column 'size' holds numbers, but 'big'"),
        ({"size": np.inf}, "column 'size' holds numbers"),
        ({"size": True}, "column 'size' holds numbers"),
        ({"size": "45%"}, "100 times"),
        ({"size": [1, 2]}, "each cell should be one"),
        ({"town": {"a": 1}}, "each cell should be one"),
        ({"size": datetime.date(2024, 1, 1)}, "holds dates, where numbers"),
        ({"when": "01/02/2024"}, "--date-order"),
        ({"wait": 600}, "holds durations"),
        ({"member": "maybe"}, "true or false"),
    ],
)
def test_a_faulty_record_is_refused(model, change, message):
    with pytest.raises(neurons.InputError, match=message):
        model.predict(make_frame().to_dict("records")[0] | change)


def test_a_records_keys_are_matched_as_columns_are(model):
    record = make_frame().to_dict("records")[0]
    assert_array_equal(model.predict_proba({k.upper(): v for k, v in record.items()}), model.predict_proba(record))
    record["sixe"] = record.pop("size")
    with pytest.raises(neurons.InputError, match=r"no column 'size'\. Did you mean 'sixe'"):
        model.predict(record)


def test_no_rows_get_no_answers(model):
    for nothing in ([], make_frame()[:0], pl.from_pandas(make_frame())[:0]):
        assert model.predict_proba(nothing).shape == (0, 2) and model.predict(nothing).shape == (0,)


def test_a_model_that_has_served_records_pickles(model):
    record = make_frame().to_dict("records")[0]
    expected = model.predict_proba(record)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(record), expected)


def test_keys_are_copied_as_written(model, tmp_path):
    keys = [uuid.UUID(int=n << 90) for n in range(3)]
    table = pa.table(make_frame()[:3]).append_column("u", pa.array([key.bytes for key in keys], pa.uuid()))
    pyarrow.parquet.write_table(table.append_column("f", [[1234567890123456.0, 0.1, None]]), tmp_path / "t")
    lines = [json.dumps(row | {"d": "2024-01-02T03:04:05"}, default=str) for row in table.to_pylist()]
    (tmp_path / "j").write_text("\n".join(lines))
    for file, name, expected in [
        ("t", "u", list(map(str, keys))),
        ("t", "f", ["1234567890123456", "0.1", ""]),
        ("j", "d", ["2024-01-02T03:04:05"] * 3),
    ]:
        with open(tmp_path / "out", "wb") as output:
            neurons.write_predictions(model, model.open(tmp_path / file), output, name)
        assert [line.split(",")[0] for line in (tmp_path / "out").read_text().splitlines()[1:]] == expected
