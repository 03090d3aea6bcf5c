import csv
import inspect
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import neurons
from neurons.cli import cli


@pytest.mark.parametrize("model", ["logistic", "softmax", "adaline", "perceptron"])
def test_round_trip(shell, model):
    text = shell.output("train", "iris.csv", "--model", model, "-o", "model")
    assert all(phrase in text for phrase in ("Target: species", "baseline", "Confusion", "Refitted on all 150 rows"))
    predicted = [row["label"] for row in csv.DictReader(shell.output("predict", "model", "iris.csv").splitlines())]
    accuracy = np.mean(pd.read_csv("iris.csv").species == predicted)
    assert shell.json("evaluate", "model", "iris.csv")["accuracy"] == accuracy > 0.7
    assert "petal_length" in shell.output("inspect", "model")


def test_help_has_examples_and_loads_no_scientific_library(shell):
    assert all("Example" in shell.output(name, "--help") for name in cli.commands)
    code = (
        "import sys; from neurons.cli import cli; cli(['-h'], standalone_mode=False); sys.exit('numpy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)


def test_every_setting_that_a_single_fit_can_use_is_a_flag():
    by_feature = {"penalty_factor", "standardize", "lower_bounds", "upper_bounds", "feature_groups"}
    settings = set(inspect.signature(neurons.LogisticRegression).parameters) - {*by_feature, "warm_start"}
    assert settings <= {option.name for option in cli.commands["train"].params}


def test_flags_win_over_the_configuration(shell):
    Path("c.toml").write_text('C = 5\nl1-ratio = 0.5\ndrop = "sepal_width"\nclass_weight = {setosa = 2}\n')
    report = shell.json("train", "iris.csv", "--C", 2, "--config", "c.toml")
    assert [report["settings"][key] for key in ("C", "l1_ratio", "class_weight")] == [2, 0.5, {"setosa": 2}]
    assert report["dropped"] == ["sepal_width"]


@pytest.mark.parametrize(
    ("line", "message"),
    [("max_itr = 3", "Did you mean 'max_iter'"), ("max_iter = 2.5", "bad value for 'max_iter'"), ("C =", "not valid")],
)
def test_bad_configuration(shell, line, message):
    Path("c.toml").write_text(line)
    assert message in shell.error("train", "iris.csv", "--config", "c.toml")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train none.csv", "none.csv: no such file"),
        ("train iris.csv --target specis", "Did you mean 'species'"),
        ("train iris.csv --target petal_length", "--target: 'species'"),
        ("train iris.csv -o ./iris.csv", "would overwrite"),
        ("train iris.csv --config iris.toml -o iris.toml", "would overwrite"),
        ("train iris.csv -o a.png --plot a.png", "would overwrite"),
        ("train iris.csv -o none/model", "no folder"),
        ("train iris.csv -o none/", "names a folder"),
        ("train iris.csv --C 2 --alpha 1", "not both"),
        ("train iris.csv --C auto --test-size 140", "too few rows"),
        ("train iris.csv --class-weight setosa", "yes=5"),
        ("train iris.csv --C -1", "'C'"),
        ("train iris.csv --test-size 149", "up to 147"),
        ("train iris.csv --test iris.csv", "also a training file"),
        ("train iris.csv --model adaline --threshold 0.5", "needs probabilities"),
        ("train iris.csv --threshold 0.3", "can never abstain"),
        ("train iris.csv --C auto --batch-size 8", "--batch-size"),
        ("train iris.csv --class-weight rose=2", "'rose'"),
        ("train iris.csv --summary", "no valid standard errors"),
        ("predict iris.csv iris.csv", "not a neurons model"),
        ("inspect none", "No such file"),
    ],
)
def test_mistakes(shell, words, message):
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in shell.error(*words.split())
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_prediction_matches_columns_by_name(shell):
    shell.output("train", "iris.csv", "-o", "model")
    table = pd.read_csv("iris.csv").iloc[:, 3::-1].rename(columns=str.upper).assign(key=["007", "NA", "a,b"] * 50)
    table.to_csv("new.csv", sep=";", decimal=",", index=False)
    assert shell.output("predict", "model", "new.csv") == shell.output("predict", "model", "iris.csv")
    shell.output("predict", "model", "new.csv", "--id", "key", "-o", "out.csv")
    assert pd.read_csv("out.csv", dtype=str, keep_default_na=False).key.tolist() == table.key.tolist()
    table.drop(columns="PETAL_WIDTH").to_csv("new.csv", index=False)
    assert "no column 'petal_width'" in shell.error("predict", "model", "new.csv", "-o", "out.csv")
    assert len(Path("out.csv").read_text().splitlines()) == 151


def test_without_a_header_the_target_may_be_absent(shell):
    table = pd.read_csv("iris.csv").iloc[:, ::-1]
    table.to_csv("all.csv", header=False, index=False)
    table.iloc[:1, 1:].to_csv("one.csv", header=False, index=False)
    shell.output("train", "all.csv", "--target", "column1", "-o", "model")
    assert shell.output("predict", "model", "one.csv").splitlines()[1].startswith("setosa,")


def test_users_text_stays_text(shell):
    labels = ["=1+1", "@SUM(A1)", "-1", "+", "<=50K", "[/bold]", "$\\x$", "\x1b[31m"]
    rows = [[at + noise / 10, label] for at, label in enumerate(labels) for noise in range(5)]
    pd.DataFrame(rows, columns=['a"; $\\y$ [red]', "y"]).to_csv("it's [1].csv", index=False)
    text = shell.output("train", "it's [1].csv", "--C", 1e4, "-o", "model", "--plot", "sheet.png")
    assert "[/bold]" in text and "[red]" in text and "\\x1b[31m" in text
    written = [row[0] for row in csv.reader(shell.output("predict", "model", "it's [1].csv").split("\n")[3::5])]
    assert written == ["'=1+1", "'@SUM(A1)", *labels[2:]]


def test_unknown_labels_are_named(shell):
    shell.output("train", "iris.csv", "-o", "model")
    text = Path("iris.csv").read_text()
    Path("stops.csv").write_text(text.replace("setosa", "setosa."))
    assert "read 'setosa.' as 'setosa'" in shell.output("evaluate", "model", "stops.csv")
    Path("rose.csv").write_text(text.replace("setosa", "rose", 2))
    report = shell.json("evaluate", "model", "rose.csv")
    assert (report["rows"], report["unknown_labels"]) == (150, {"rose": 2})


def test_embeddings(shell):
    table = pd.read_csv("iris.csv")
    np.save("x.npy", table.iloc[:, :4].to_numpy())
    np.save("y.npy", table.species.to_numpy(str))
    table.species.to_csv("y.txt", index=False)
    expected = shell.json("train", "iris.csv", "--linear", "--C", 1)["test"]["log_loss"]
    for labels in ("y.npy", "y.txt"):
        assert shell.json("train", "x.npy", "--labels", labels, "-o", "m")["test"]["log_loss"] == pytest.approx(
            expected
        )
    assert len(shell.output("predict", "m", "x.npy").splitlines()) == 151
    assert "--labels" in shell.error("train", "x.npy")
    Path("y.txt").write_text("a\nb\n" * 75 + "a\n")
    assert "151 labels" in shell.error("train", "x.npy", "--labels", "y.txt")


def test_choosing_the_penalty(shell):
    report = shell.json("train", "iris.csv", "--C", "auto", "-o", "model", "--plot", "sheet.svg")
    assert report["settings"]["C"] == neurons.load("model").estimator.C_ > 1


def test_alpha_is_the_inverse_of_c_and_weight_decay_is_per_row(shell):
    def weights(*flags):
        return list(shell.json("train", "iris.csv", "--test-size", 0, *flags)["weights"].values())

    for flags in (["--alpha", 0.25], ["--weight-decay", 0.25 / 150]):
        np.testing.assert_allclose(weights(*flags), weights("--C", 4), rtol=1e-6)
    assert weights("--alpha", "auto") == weights("--C", "auto")
    assert "weight_decay" in shell.error("train", "iris.csv", "--alpha", 1, "--solver", "sgd")


def test_summary_is_in_original_units_with_a_reference_level(shell):
    formula = pytest.importorskip("statsmodels.formula.api")
    random = np.random.default_rng(0)
    table = pd.DataFrame({"age": random.normal(40, 9, 200), "town": ["a", "b", "b", "c"] * 50})
    table["y"] = (table.age + random.normal(0, 15, 200) > 40).astype(int)
    table.to_csv("people.csv", index=False)
    summary = shell.json("train", "people.csv", "--summary")["summary"]
    theirs = formula.logit("y ~ age + C(town, Treatment('b'))", table).fit(disp=0)
    assert summary["references"] == {"town": "b"}
    np.testing.assert_allclose(summary["std_error"], theirs.bse.iloc[[0, 3, 1, 2]], rtol=1e-6)


def test_an_estimator_saved_from_python_predicts(shell):
    table = pd.read_csv("iris.csv")
    estimator = neurons.LogisticRegression().fit(table.iloc[:, :4], table.species)
    neurons.save(estimator, "model")
    shell.output("predict", "model", "iris.csv", "-o", "out.csv")
    assert pd.read_csv("out.csv").label.tolist() == estimator.predict(table.iloc[:, :4]).tolist()


def test_a_flag_wins_over_its_rival_in_the_configuration(shell):
    Path("c.toml").write_text('alpha = 10\ntest = "iris.toml"\n')
    flags = ("train", "iris.csv", "--C", 2, "--test-size", 30)
    assert shell.json(*flags, "--config", "c.toml") == shell.json(*flags)


def test_a_copied_column_keeps_the_header_unique(shell):
    shell.output("train", "iris.csv", "-o", "model")
    Path("new.csv").write_text(Path("iris.csv").read_text().replace("species", "label"))
    assert shell.output("predict", "model", "new.csv", "--id", "label").startswith("input_label,label,")


def test_a_model_remembers_a_decimal_comma(shell):
    Path("all.tsv").write_text("x\ty\n" + "1.500\ta\n2,5\tb\n" * 5)
    Path("one.tsv").write_text("x\ty\n1.500\t\n")
    shell.output("train", "all.tsv", "-o", "model")
    assert "--decimal" in shell.error("predict", "model", "one.tsv")
    assert "\na," in shell.output("predict", "model", "one.tsv", "--decimal", ",")


def test_na_can_be_a_label(shell):
    Path("na.csv").write_text(Path("iris.csv").read_text().replace("setosa", "NA"))
    assert "Left out 50 rows with no label" in shell.output("train", "na.csv")
    assert shell.json("train", "na.csv", "--missing", "")["classes"][0] == "NA"


def test_evaluate_reports_skipped_rows(shell):
    shell.output("train", "iris.csv", "-o", "model")
    Path("gaps.csv").write_text(Path("iris.csv").read_text() + ",,,,\n")
    assert "Skipped 1 row of empty cells" in shell.output("evaluate", "model", "gaps.csv")
