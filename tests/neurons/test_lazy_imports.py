"""python -X lazy_imports=all"""

from pathlib import Path

IRIS = Path(__file__).parents[2] / "data" / "iris.csv"


def test_the_library_and_the_command_line_work(python, output):
    program = f"""
        import sys
        import numpy as np
        import neurons
        from neurons.cli import main

        assert sys.get_lazy_imports() == "all"
        X, y = np.arange(40.0)[:, None], np.arange(40) % 3 == 0
        neurons.save(neurons.LogisticRegression(alpha=0, verbose=1).fit(X, y), "model")
        model = neurons.load("model")
        print(model.summary(X, y, marginal_effects=True), type(model.to_sklearn()))
        neurons.LogisticRegressionCV(alphas=2, scoring="roc_auc").fit(X, y).plot_path()
        neurons.Perceptron(early_stopping=True).fit(X, y).set_params(early_stopping=False).partial_fit(X, y)
        sys.argv[1:] = ["train", {str(IRIS)!r}]
        main()
    """
    text = output(python(program, PYTHON_LAZY_IMPORTS="all"))
    assert "Average marginal effects" in text and "sklearn.linear_model" in text and "held out" in text
