import gzip
import lzma

import numpy as np
import pandas as pd
import pytest

from neurons import InputError, ReadOptions, Source
from neurons.tabular.reading import Expected
from neurons.tabular.reading.cells import strings
from neurons.tabular.values import Column, canonical
from neurons.tabular.values.numbers import parse_numbers

SIZES = [1.5, 2.25, np.nan, 1200.5] * 6
TOWNS = ["Zürich", "서울", "Zürich", "Oslo"] * 6
CLEAN = "size,town,kind\n" + "1.5,Zürich,a\n2.25,서울,b\n,Zürich,a\n1200.5,Oslo,b\n" * 6


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(Source(path, ReadOptions(**options)).batches())

    return read


def numbers(batch, name):
    return canonical(batch, Column(name, "number"))


def words(batch, name):
    column = canonical(batch, Column(name, "category"))
    return column.values.take(column.codes).to_pylist()


VARIANTS = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "thousands": CLEAN.replace("1200.5", '"$1,200.50"'),
    "french": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1\u202f200").replace("5;", "5\u00a0€;"),
    "tabs": CLEAN.replace(",", "\t"),
    "byte-order mark": "\ufeff" + CLEAN,
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "decomposed": CLEAN.replace("ü", "u\u0308", 1),
    "spaces": CLEAN.replace(",", " , "),
    "spaces and quotes": CLEAN.replace(",", ", ").replace("Oslo", '"Oslo"'),
    "NA": CLEAN.replace("\n,", "\nNA,", 2).replace("\n,", "\n ?,"),
    "empty rows": CLEAN.replace("b\n", "b\n\n  \n,,\n"),
    "title": "Survey, 2024\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "comma after the header": CLEAN.replace("kind", "kind,"),
    "comma after each row": CLEAN.replace("\n", ",\n"),
    "no header": CLEAN.partition("\n")[2],
    "sep line and no header": "sep=,\n" + CLEAN.partition("\n")[2],
    "gzip": gzip.compress(CLEAN.encode()),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_same_cells_as_the_clean_file(read, name):
    (batch,) = read(VARIANTS[name])
    size, town, _ = batch.columns
    assert size == ("column1" if "no header" in name else "size")
    np.testing.assert_array_equal(numbers(batch, size), SIZES)
    assert words(batch, town) == TOWNS


@pytest.mark.parametrize("encoding", ["utf-16", "gb18030"])
def test_other_encodings(read, encoding):
    with pytest.raises(InputError, match="--encoding"):
        read(CLEAN.encode(encoding))
    assert words(read(CLEAN.encode(encoding), encoding=encoding)[0], "town") == TOWNS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        (CLEAN + "\n1,Oslo\n", "line 27: this row has 2 cells"),
        (CLEAN + '1,Oslo,"a\n2,Oslo,b\n', "line 26: a quotation mark"),
        (CLEAN + CLEAN, "line 26: the header is repeated"),
        (CLEAN + "Total,,a\n", "line 26: the last row is a total"),
        (CLEAN.replace("\n", ",\n").encode() + b"1,Oslo,a,\n" * 600 + b"1,Oslo,a,b\n", "line 626"),
        ('[{"size":1.5,"kind":"a"}]', "JSON in one piece"),
        ("<!DOCTYPE html>\n<html>", "a web page"),
        (lzma.compress(CLEAN.encode()), "an archive"),
        ("2019,2020,kind\n" + "1,5,a\n2,7,b\n" * 20, "--header"),
        (gzip.compress(CLEAN.encode())[:-20], "cannot be read"),
        (CLEAN.encode() * 400 + b"1,\xe9,a\n", "--encoding"),
    ],
    ids=range(12),
)
def test_faults_are_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_quotation_marks_in_tab_separated_text_swallow_no_row(read):
    (batch,) = read('text\tkind\n"Great\ta\nfine\tb\n"so" bad\ta\n')
    assert words(batch, "text") == ['"Great', "fine", '"so" bad']


def test_a_fault_far_down_gets_its_line(read):
    (batch,) = read('x,y\n1,"two\nlines"\n\n' + "2,b\n" * 40_000 + "oops,a\n")
    with pytest.raises(InputError, match="line 40005: column 'x' holds numbers, but 'oops'"):
        numbers(batch, "x")


@pytest.mark.parametrize(
    ("decimal", "expected"),
    [(".", [1500, np.inf, 1.5, -2, 0.45]), (",", [1.5, 1.5, 1500, -2, 0.45]), (None, [np.inf, 1.5, 1.5, -2, 0.45])],
)
def test_decimal_marks(decimal, expected):
    assert parse_numbers(strings(["1,500", "1,5", "1.500", "−2", "45%"]), decimal).tolist() == expected


def test_parquet_and_globs(tmp_path):
    table = pd.DataFrame({"size": SIZES, "town": pd.Categorical(TOWNS)}, index=np.arange(24) ** 2)
    table[:10].to_parquet(tmp_path / "1.part")
    table[10:].iloc[:, ::-1].to_csv(tmp_path / "2.part", index=False)
    source = Source(tmp_path / "*.part")
    assert source.names == ["size", "town"]
    np.testing.assert_array_equal(np.concatenate([numbers(batch, "size") for batch in source.batches()]), SIZES)
    assert [town for batch in source.batches() for town in words(batch, "town")] == TOWNS


def test_one_expected_column_keeps_its_commas_and_its_missing_cells(tmp_path):
    (tmp_path / "one.csv").write_text('x\n1,5\n""\n2,5\n')
    (batch,) = Source(tmp_path / "one.csv", expected=Expected(["x", "y"])).batches()
    np.testing.assert_array_equal(numbers(batch, "x"), [1.5, np.nan, 2.5])


def test_rows_of_empty_cells_are_counted(read):
    (batch,) = read(CLEAN + ",,\n" * 2)
    assert len(batch) == 24 and "2 rows of empty cells" in batch.reader.notes["blanks"]


@pytest.mark.parametrize(
    "content",
    ["x;y\n1.500;a\n950;b\n", "x;y\n" + "950;b\n" * 600 + "1.500;a\n", "x\tv\tw\n" + "1.500\t1.2\t2,5\n" * 3],
    ids=["on top", "far down", "both marks"],
)
def test_a_point_that_may_set_off_thousands_is_not_guessed(read, content):
    with pytest.raises(InputError, match=r"line \d+.*'1.500'.*--decimal"):
        numbers(read(content)[0], "x")
    assert numbers(read(content, decimal=",")[0], "x").max() == 1500


def test_prices_prove_a_header(read):
    (batch,) = read('price,kind\n"-₹1,20,000",a\n₹950,b\n')
    assert numbers(batch, "price").tolist() == [-120_000, 950]


def test_a_named_parquet_index_is_not_the_last_column(tmp_path):
    pd.DataFrame({"x": [1, 2], "y": ["a", "b"], "key": ["k", "l"]}).set_index("key").to_parquet(tmp_path / "t")
    assert Source(tmp_path / "t").names == ["key", "x", "y"]


def test_quoted_words_within_a_cell_leave_the_quick_reader_in_use(read):
    (batch,) = read("text,kind\n" + '"He said ""no"", ""never""",a\n' * 3)
    assert not batch.reader.layout.dialect["skipinitialspace"]
    assert words(batch, "text") == ['He said "no", "never"'] * 3


def test_the_slow_reader_bounds_a_batch_by_its_bytes(read, monkeypatch):
    monkeypatch.setattr("neurons.tabular.reading.delimited.BATCH_BYTES", 4000)
    batches = read("kind, text\n" + f'a, "{"word, " * 200}"\n' * 20, header=True)
    assert [len(batch) for batch in batches] == [4] * 5
