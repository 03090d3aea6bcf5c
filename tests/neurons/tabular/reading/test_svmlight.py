import random

import numpy as np
import pytest
from scipy import sparse

import neurons
from neurons.fastcore import parse_svmlight
from neurons.tabular.reading import svmlight


def read(path, text):
    path.write_bytes(text.encode())
    return list(neurons.Source(path).batches())


def test_comments_qid_and_spacing(tmp_path):
    (batch,) = read(tmp_path / "data", "\ufeff# title\r\n+1 qid:3\t2:.5  0:-1e1 # 9:9\r\n\r\n-1\r2 1:3.")
    assert batch.matrix[:, :3].toarray().tolist() == [[-10, 0, 0.5], [0, 0, 0], [0, 3, 0]]
    assert batch.columns["label"].to_pylist() == [1, -1, 2]


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("run_bytes", [1, 2, 3, 7])
def test_runs_may_end_anywhere(tmp_path, monkeypatch, ending, run_bytes):
    monkeypatch.setattr(svmlight, "BATCH_BYTES", run_bytes)
    text = ending.join(["1 1:1.5 2:-2", "", "0 0:30", "1"])
    rows = sparse.vstack([batch.matrix[:, :3] for batch in read(tmp_path / "data", text)])
    assert rows.toarray().tolist() == [[0, 1.5, -2], [30, 0, 0], [0, 0, 0]]
    with pytest.raises(neurons.InputError, match="line 5: 'x'"):
        read(tmp_path / "data", text + ending + "x")


def test_another_encoding_is_asked_for_and_read(tmp_path):
    (tmp_path / "data.svm").write_text("1 1:2 # é\n", "utf-16")
    with pytest.raises(neurons.InputError, match="--encoding"):
        list(neurons.Source(tmp_path / "data.svm").batches())
    (batch,) = neurons.Source(tmp_path / "data.svm", neurons.ReadOptions(encoding="utf-16")).batches()
    assert batch.matrix[0, 1] == 2


@pytest.mark.parametrize(
    "line",
    ["1 3", "1 4:", "1 4: 5", "1 -1:2", "1 1:nan", "1 1:1e999", "1 1:1e", "1,2 1:1", "1 3000000000:1", "1 2:1 2:1"],
)
def test_faults_get_their_line(tmp_path, monkeypatch, line):
    monkeypatch.setattr(svmlight, "BATCH_BYTES", 8)
    with pytest.raises(neurons.InputError, match="line 6:"):
        read(tmp_path / "data", "1 1:1\n" * 4 + "\n" + line)


def test_numbers_are_rounded_as_python_rounds_them():
    values = np.random.default_rng(0).normal(size=3000) * 10.0 ** np.resize(np.arange(-25, 25), 3000)
    cells = [form % value for value in values for form in ("%.6g", "%.3f", "%.16g", "%.17g", "%.18e", "%.25f")]
    cells += ["9007199254740993", "4503599627370496.5", "18446744073709551616", "0e99999999999"]
    parsed = parse_svmlight("".join(f"1 1:{cell}\n" for cell in cells).encode(), 9).values
    assert parsed.tolist() == list(map(float, cells))


def test_random_text_is_read_or_refused():
    tokens = [b"1", b"9" * 20, b":", b" ", b"\n", b"#", b"q", b"qid:", b"-", b".", b"e", b"\0", b"\xff", b" 1:2"]
    choose = random.Random(0).choices
    for _ in range(5000):
        try:
            _, _, values, indices, indptr, *_ = parse_svmlight(b"".join(choose(tokens, k=6)) + b"\n", 100)
        except ValueError as error:
            assert error.args[1].startswith(("'", '"'))
        else:
            assert np.isfinite(values).all() and (indices <= 100).all() and indptr[-1] == len(values)


def test_files_line_up_and_a_far_index_costs_no_weights(tmp_path):
    (tmp_path / "train").write_text("1 0:1 1:2\n-1 2:2 99999999:1\n" * 5)
    (tmp_path / "test").write_text("2:2 7:5\n1:2\n")
    model = neurons.train(tmp_path / "train").model
    assert model.columns == ["0", "1", "2", "99999999"]
    assert next(model.encode(tmp_path / "test")).tolist() == [[0, 0, 2, 0], [0, 2, 0, 0]]
    assert model.predict(tmp_path / "test").tolist() == ["-1", "1"]
