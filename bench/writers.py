"""Writes the seeded files that the races on files read."""

import csv
from pathlib import Path

import numpy as np
from scipy import special

_BLOCK_ROWS = 10_000


def write_csv(path: Path, columns: dict[str, np.ndarray]) -> None:
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))


def mixed_table(rows: int, seed: int = 0) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """Eight columns of numbers, one with gaps, four of categories, and a label that depends on them all.

    Labels follow one model, whatever the seed. Its log odds come second.
    """
    truth, rng = np.random.default_rng(0), np.random.default_rng([1, seed])
    columns, scores = {}, np.zeros(rows)
    for index in range(8):
        values = rng.standard_normal(rows)
        scores += truth.normal(scale=0.5) * values
        scale = 10 ** (index // 2)
        columns[f"number{index}"] = (
            np.round(scale * (values + 3), 3) if index % 2 else (scale * 10 * values).astype(int)
        )
    columns["number1"] = np.where(rng.random(rows) < 0.05, None, columns["number1"].astype(object))
    for levels in (2, 5, 12, 40):
        codes = rng.integers(levels, size=rows)
        scores += truth.normal(scale=0.5, size=levels)[codes]
        columns[f"category{levels}"] = np.array([f"level_{code}" for code in range(levels)], object)[codes]
    return columns | {"label": np.where(rng.random(rows) < special.expit(scores), "yes", "no")}, scores


def curved_table(rows: int) -> dict[str, np.ndarray]:
    """As `mixed_table`, but the label also follows a bowl, a heavy tail, a spike at zero and an interaction."""
    (columns, scores), rng = mixed_table(rows), np.random.default_rng(2)
    age, income = rng.uniform(18, 80, rows).round(), rng.lognormal(10, 1.5, rows).round()
    debt = (rng.exponential(5_000, rows) * (rng.random(rows) < 0.3)).round()
    scores = scores + 1 - ((age - 45) / 20) ** 2 + np.tanh(np.log1p(income) - 10) + np.where(debt, debt / 1e4 - 1, 0)
    scores += np.where(columns["category2"] == "level_0", 1, -1) * (age - 49) / 30
    labels = np.where(rng.random(rows) < special.expit(scores), "yes", "no")
    return {"age": age, "income": income, "debt": debt} | columns | {"label": labels}


def write_sparse(path: Path, rows: int, seed: int, *, vowpal: bool = False) -> None:
    """An svmlight file of 30 values a row in about 100,000 columns. Labels follow one model, whatever the seed.

    With `vowpal`, the same rows in Vowpal Wabbit's format.
    """
    import pyarrow as pa

    fields, levels = 30, 3_333
    truth = np.random.default_rng(0).normal(scale=0.6, size=fields * levels + 1)
    rng, bar = np.random.default_rng([1, seed]), " |" * vowpal
    # A line is a run of these pieces: a label, each pair's two halves, and a line feed.
    ends = [f"-1{bar}", f"1{bar}", "\n"]
    pieces = pa.array([*(f"0.{n:02}" for n in range(100)), *(f" {n}:" for n in range(len(truth))), *ends])
    with path.open("wb") as stream:
        for start in range(0, rows, _BLOCK_ROWS):
            shape = min(_BLOCK_ROWS, rows - start), fields
            indices = np.exp(np.log(levels) * rng.random(shape)).astype(int) + levels * np.arange(fields)
            hundredths = rng.integers(1, 100, size=shape)
            positive = rng.random(shape[0]) < special.expit((truth[indices] * hundredths).sum(axis=1) / 100)
            lines = np.full((shape[0], 2 * fields + 2), len(pieces) - 1)
            lines[:, 0], lines[:, 1:-1:2], lines[:, 2::2] = len(pieces) - 3 + positive, 100 + indices, hundredths
            text = pieces.take(lines.ravel())
            stream.write(text.buffers()[2])
