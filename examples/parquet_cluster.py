"""Trains on a folder of Parquet files, which the workers read themselves. No row passes through this process.

    python examples/parquet_cluster.py                      # made-up files, two local workers
    python examples/parquet_cluster.py FOLDER --label NAME --scheduler tcp://HOST:8786

Every column but the label must be numeric, and every worker must be able to read FOLDER.
"""

import argparse
import logging
import tempfile
from contextlib import ExitStack
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster

from neurons import LogisticRegression


def write_made_up_files(folder: str, label: str, files: int = 8, rows: int = 25_000) -> None:
    random = np.random.default_rng(0)
    weights, names = random.normal(size=(6, 3)), np.array(["keep", "return", "upgrade"])
    for number in range(files):
        X = random.normal(size=(rows, len(weights)))
        y = names[(X @ weights + random.gumbel(size=(rows, len(names)))).argmax(axis=1)]
        pd.DataFrame(X).add_prefix("x").assign(**{label: y}).to_parquet(Path(folder, f"part-{number}.parquet"))


def train(folder: str, label: str) -> None:
    training, held_out = dd.read_parquet(folder).random_split([0.9, 0.1], random_state=0)
    features = [column for column in training.columns if column != label]

    model = LogisticRegression().fit(training[features], training[label])
    print(f"Converged: {model.converged_}, in {model.n_iter_} iterations")
    print(f"Held-out accuracy: {model.score(held_out[features], held_out[label]):.3f}")

    shares = model.predict_proba(held_out[features]).mean(axis=0)  # lazy until computed
    for name, share in shares.compute().items():
        print(f"Expected share of {name}: {share:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", nargs="?", help="of Parquet files (default: made-up ones)")
    parser.add_argument("--label", default="label", help="the column to predict")
    parser.add_argument("--scheduler", help="a Dask scheduler's address (default: start two local workers)")
    options = parser.parse_args()
    if options.scheduler and not options.folder:
        parser.error("--scheduler needs a folder that its workers can read")

    with ExitStack() as stack:
        if not options.folder:
            options.folder = stack.enter_context(tempfile.TemporaryDirectory())
            write_made_up_files(options.folder, options.label)
        # Local workers are silenced, as they may log a lost heartbeat on closing. A task's error is still raised here.
        cluster = options.scheduler or stack.enter_context(
            LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address=None, silence_logs=logging.CRITICAL)
        )
        stack.enter_context(Client(cluster))
        train(options.folder, options.label)


if __name__ == "__main__":
    main()
