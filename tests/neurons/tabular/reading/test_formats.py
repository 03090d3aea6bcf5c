import bz2
import datetime
import json
import zipfile

import pandas as pd
import pyarrow as pa
import pytest
import xlsxwriter

import neurons
from neurons import InputError, ReadOptions, Source
from neurons.tabular.reading import delimited, jsonl


def rows(data, every_row=False, **options):
    batches = Source(data, ReadOptions(**options)).batches(every_row=every_row)
    return [row for batch in batches for row in pa.table(batch.columns).to_pylist()]


@pytest.fixture
def file(tmp_path):
    def write(content, name="data"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("level", range(1, 10))
def test_bzip2(file, level):
    assert rows(file(bz2.compress(b"x,y\n1,a\n", level))) == [{"x": "1", "y": "a"}]


@pytest.mark.parametrize("at", [0, 3, 700, 2999])
@pytest.mark.parametrize("closing", ["", '27"'])
def test_a_stray_quote_in_a_tsv_is_text(file, monkeypatch, at, closing):
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 4096)
    monkeypatch.setattr(delimited, "BATCH_BYTES", 4096)
    texts = [f"text {n}" for n in range(3010)]
    texts[at], texts[at + 5] = '"cut short', f"screen of {closing}"
    lines = ["text\ty", *(f"{text}\t{n % 2}" for n, text in enumerate(texts))]
    assert [row["text"] for row in rows(file("\n".join(lines)))] == texts


def test_a_quoted_tsv_cell_may_hold_line_breaks_but_not_rows(file):
    sound = 'text\ty\n"two\nlines"\ta\n' + "plain\tb\n" * 20
    assert rows(file(sound))[0] == {"text": "two\nlines", "y": "a"}
    with pytest.raises(InputError, match="line 24: a quotation mark"):
        rows(file(sound + '"cut\ta\nplain\tb\n27"\ta\n'))


def test_a_short_empty_row_is_a_row_only_for_predict(file):
    path = file("x,z,y\n1,2,a\n,\n  \n\n3,4,b\n")
    assert [row["x"] for row in rows(path, every_row=True)] == ["1", "", "3"]
    assert [row["x"] for row in rows(path)] == ["1", "3"]


def test_json_lines_whose_keys_and_types_vary(file, monkeypatch):
    path = file('\ufeff{"a": 1, "b": "x"}\r\n\n{"b": 2, "a": null}\n{"a": 2.5}')
    assert rows(path) == [{"a": 1, "b": "x"}, {"a": None, "b": "2"}, {"a": 2.5, "b": None}]
    monkeypatch.setattr(jsonl, "BATCH_BYTES", 64)
    source = Source(file('{"a": 1}\n' * 20 + '{"late": 1}\n'))
    assert sum(map(len, source.batches())) == 21 and "'late'" in source.notes[0]
    with pytest.raises(InputError, match="line 21 is not one whole JSON object"):
        rows(file('{"a": 1}\n' * 20 + '{"a": \n'))


def test_a_fault_in_json_lines_gets_its_line(file):
    with pytest.raises(InputError, match="line 32: column 'a' holds numbers"):
        neurons.train(file('{"a": 1.5, "y": 0}\n{"a": 2, "y": 1}\n\n' * 10 + '{"a": 3, "y": 1}\n{"a": "x", "y": 1}'))


def test_fasttext(file):
    path = file("__label__a __label__b two, words\n\nlast __label__a\nnone\n")
    expected = [("two, words", ["a", "b"]), ("last", ["a"]), ("none", None)]
    assert [tuple(row.values()) for row in rows(path)] == expected


def test_a_model_of_fasttext_lines_reads_bare_lines(file):
    model = neurons.train(file("__label__up good, fine\n__label__down bad\n" * 5)).model
    assert not model.is_multilabel
    assert model.predict(file("so, so good\n\nbad; 1:2\n", "new.txt"))[[0, 2]].tolist() == ["up", "down"]
    assert model.predict(file("key,text\n1,bad\n", "new.txt")).tolist() == ["down"]
    assert model.predict_text("Good!").tolist() == ["up"]


ARFF = """% a comment
@RELATION test
@attribute 'the size' integer
@attribute grade {1, 2, 5}
@attribute day date "yyyy-MM-dd"
@attribute y {'a, b', c}
@data
1.5, 2, 2024-01-01, 'a, b'
?, 5, '2024-01-02', c
% sparse
{0 3, 2 2024-01-03}
"""


def test_arff(file):
    expected = [(1.5, "2", "2024-01-01", "a, b"), (None, "5", "2024-01-02", "c"), (3, "1", "2024-01-03", "a, b")]
    assert [tuple(row.values()) for row in rows(file(ARFF))] == expected
    schema = neurons.train(file(ARFF), test_size=0).model.encoding.schema
    assert [(c.name, c.role) for c in schema] == [("the size", "number"), ("grade", "category"), ("day", "date")]
    with pytest.raises(InputError, match="line 12 is not valid ARFF"):
        rows(file(ARFF + "1, 7, 2024-01-01, c\n"))


def test_workbook(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        book.add_worksheet("empty")
        sheet = book.add_worksheet("data")
        sheet.write_row(2, 1, ["x", "day", "y"])
        for row in range(3, 15):
            sheet.write_row(row, 1, [row / 2, None, row % 2 == 0])
            sheet.write(row, 2, datetime.date(2024, 1, row), book.add_format({"num_format": "dd/mm/yy"}))
        sheet.write_formula(14, 1, "=1/0", None, "#DIV/0!")
        book.add_worksheet("more").write_column(0, 0, ["other", 1, 2])
    assert rows(tmp_path / "book.xlsx")[1] == {"x": "2", "day": "2024-01-04", "y": "True"}
    assert rows(tmp_path / "book.xlsx", sheet="more") == [{"other": "1"}, {"other": "2"}]
    with pytest.raises(InputError, match="line 15: column 'x' holds numbers, but '#DIV/0!'"):
        neurons.train(tmp_path / "book.xlsx")
    with pytest.raises(InputError, match="no sheet 'none'"):
        rows(tmp_path / "book.xlsx", sheet="none")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "x,y\n")
    with pytest.raises(InputError, match="unpacking"):
        rows(tmp_path / "a.zip")


def test_hive_partitions(tmp_path):
    folder = tmp_path / "run=7" / "parts"
    frame = pd.DataFrame({"town": ["a/b", "c d", None, "c d"], "x": [1, 2, 3, 4], "y": list("pqpq")})
    for partitions in (["town"], ["y", "town"]):
        frame.to_parquet(folder / partitions[0], partition_cols=partitions)
        (folder / partitions[0] / "_SUCCESS").touch()
        assert Source(folder / partitions[0]).names == ["town", "x", "y"]
        found = sorted(rows(folder / partitions[0]), key=lambda row: row["x"])
        assert found == pa.table(frame).to_pylist()
    model = neurons.train(folder / "town", test_size=0).model
    assert model.predict(folder / "town" / "town=c%20d").tolist() == ["q", "q"]


@pytest.mark.parametrize("odd", [{"b": 1, "y": "no"}, {"a": 1, "b": 1, "y": "no", "remark": "seen"}])
def test_one_odd_record_does_not_move_the_target(tmp_path, odd):
    records = [odd, *[{"a": 1, "b": 2, "y": "yes"}] * 3]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    for data in (records, tmp_path / "a.jsonl"):
        names = neurons.Source(data).names
        assert (names[:2], names[-1]) == (["a", "b"], "y")


def test_json_lines_under_a_comment_are_not_taken_for_csv(tmp_path):
    (tmp_path / "a.jsonl").write_text('// saved today\n{"a": 1, "y": 0}\n{"a": 2, "y": 1}\n')
    with pytest.raises(neurons.InputError, match="line 1 is not one whole JSON object"):
        neurons.train(tmp_path / "a.jsonl")
