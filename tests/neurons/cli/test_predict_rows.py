"""Predictions line up with their input, and come from the columns that were meant."""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest

TRAINING = "x,z,y\n" + "-2,1,no\n-1,2,no\n1,2,yes\n2,1,yes\n3,2,yes\n" * 4


def labels(shell, text, *flags, training=TRAINING):
    Path("train.csv").write_text(training)
    Path("new.csv").write_text(text)
    shell.output("train", "train.csv", "-o", "model", *flags)
    return [line.split(",")[0] for line in shell.output("predict", "model", "new.csv").splitlines()[1:]]


@pytest.mark.parametrize(
    "text", ["x,z\n,\n-3,1\n\n,\n-3,1\n,\n", "x\tz\n\t\n-3\t1\n\t\n-3\t1\n\t\n\n", 'x, "z"\n,\n-3, "1"\n,\n-3, "1"\n,']
)
def test_a_row_of_empty_cells_is_predicted_from_missing_values(shell, text):
    assert labels(shell, text) == ["yes", "no", "yes", "no", "yes"]
    assert "3 rows of empty cells" in shell.run("predict", "model", "new.csv").stderr


def test_a_blank_line_is_a_row_of_one_column(shell):
    assert labels(shell, "x\n\n-3\n\n-3\n", "--drop", "z") == ["yes", "no", "yes", "no"]


def test_a_file_of_empty_rows_alone(shell):
    assert labels(shell, "x,z\n,\n,\n") == ["yes", "yes"]


@pytest.mark.parametrize(("text", "line"), [("x,z\n,\n1,1\n\n,\nabc,1\n", 6), ("x,z\n,\n1,1\nTotal,1\n,\n", 4)])
def test_faults_below_empty_rows_get_their_line(shell, text, line):
    labels(shell, "x,z\n")
    Path("new.csv").write_text(text)
    assert f"line {line}:" in shell.error("predict", "model", "new.csv")


def test_a_repeated_name_is_refused_only_if_it_is_used(shell):
    assert labels(shell, "x,z,note,note\n-3,1,a,b\n") == ["no"]
    assert "more than one column named 'note'" in shell.error("predict", "model", "new.csv", "--id", "note")
    Path("new.csv").write_text("x,z,x,y\n-3,1,3,no\n")
    pyarrow.parquet.write_table(pa.table([[-3], [1], [3], ["no"]], list("xzxy")), "new.parquet")
    for command in ("predict", "evaluate"):
        for file in ("new.csv", "new.parquet"):
            assert "more than one column named 'x'" in shell.error(command, "model", file)


def test_a_name_that_training_repeated_is_matched_by_order(shell):
    assert labels(shell, "x,x\n-3,3\n3,-3\n", training=TRAINING.replace("z", "x")) == ["no", "yes"]
