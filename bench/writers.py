"""Writes the seeded files that the races on files read."""

import csv
from pathlib import Path

import numpy as np
from scipy import special


def write_csv(path: Path, columns: dict[str, np.ndarray]) -> None:
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream, lineterminator="\n")
        writer.writerow(columns)
        writer.writerows(zip(*(column.tolist() for column in columns.values()), strict=True))


def mixed_table(rows: int) -> dict[str, np.ndarray]:
    """Eight columns of numbers, one with gaps, four of categories, and a label that depends on them all."""
    rng = np.random.default_rng(0)
    columns, scores = {}, np.zeros(rows)
    for index in range(8):
        values = rng.standard_normal(rows)
        scores += rng.normal(scale=0.5) * values
        scale = 10 ** (index // 2)
        columns[f"number{index}"] = (
            np.round(scale * (values + 3), 3) if index % 2 else (scale * 10 * values).astype(int)
        )
    columns["number1"] = np.where(rng.random(rows) < 0.05, None, columns["number1"].astype(object))
    for levels in (2, 5, 12, 40):
        codes = rng.integers(levels, size=rows)
        scores += rng.normal(scale=0.5, size=levels)[codes]
        columns[f"category{levels}"] = np.array([f"level_{code}" for code in range(levels)], object)[codes]
    return columns | {"label": np.where(rng.random(rows) < special.expit(scores), "yes", "no")}


def write_sparse(path: Path, rows: int, seed: int, vowpal_copy: Path | None = None) -> None:
    """An svmlight file of 30 values a row in about 100,000 columns. Labels follow one model, whatever the seed."""
    fields, levels = 30, 3_333
    truth = np.random.default_rng(0).normal(scale=0.6, size=fields * levels + 1)
    rng = np.random.default_rng([1, seed])
    indices = (levels ** rng.random((rows, fields))).astype(int) + levels * np.arange(fields)
    hundredths = rng.integers(1, 100, size=(rows, fields))
    labels = np.where(rng.random(rows) < special.expit((truth[indices] * hundredths).sum(axis=1) / 100), 1, -1)
    line = "%d" + " %d:0.%02d" * fields + "\n"
    with path.open("w") as stream:
        for label, pairs in zip(labels, np.stack([indices, hundredths], axis=2).reshape(rows, -1), strict=True):
            stream.write(line % (label, *pairs.tolist()))
    if vowpal_copy:
        with path.open() as source, vowpal_copy.open("w") as stream:
            stream.writelines(text.replace(" ", " | ", 1) for text in source)
