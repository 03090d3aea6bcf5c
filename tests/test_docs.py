"""Runs the code of the manual and of the docstrings, and checks both against the signatures."""

import ast
import doctest
import inspect
import re
import shutil
from pathlib import Path

import pytest

import neurons
from neurons import inference
from neurons.tabular.weights import Weights

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.fixture
def beside_the_data(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data", tmp_path / "data")
    monkeypatch.chdir(tmp_path)


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_the_code_runs(page, beside_the_data, capsys):
    """A page's blocks run in order, in one namespace. A text block straight after one is what it prints."""
    exec(compile("\n".join(blocks(page)), page.name, "exec"), {})
    printed = capsys.readouterr().out
    for shown in re.findall(r"^print\(.*\n```\n\n```text\n((?s:.*?))^```", page.read_text(), re.MULTILINE):
        assert shown in printed


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def public_api():
    """The public classes and functions, and the estimators' and the summaries' own methods."""
    found = {name: getattr(neurons, name) for name in neurons.__all__}
    found |= {name: getattr(inference, name) for name in ("Summary", "Estimates", "ChiSquaredTest")}
    found["Weights"] = Weights
    for kind in [kind for kind in found.values() if inspect.isclass(kind)]:
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            is_ours = method.__module__.startswith("neurons") and not name.startswith(("_", "get_metadata"))
            if is_ours and (">>>" in (method.__doc__ or "") or ".tabular" not in method.__module__):
                found[method.__qualname__] = method
    return found


API = public_api()


def documented(subject):
    """Each parameter's stated default, as text."""
    section = re.search(r"^Parameters\n-+\n(.*?)(?:^\w+\n-+$|\Z)", inspect.getdoc(subject), re.MULTILINE | re.DOTALL)
    entries = re.findall(
        r"^\**(\w+(?:, \w+)*)(?: : .*?(?:default[= ](.+))?)?$", section[1] if section else "", re.MULTILINE
    )
    return {name: default for names, default in entries for name in names.split(", ")}


def defaults(subject):
    return {name: value.default for name, value in inspect.signature(subject).parameters.items() if name != "self"}


@pytest.mark.parametrize("name", API)
def test_each_docstring_has_an_example_that_runs(name, beside_the_data):
    example = doctest.DocTestParser().get_doctest(API[name].__doc__ or "", {}, name, None, None)
    result = doctest.DocTestRunner().run(example)
    assert result.attempted and not result.failed


@pytest.mark.parametrize("name", API)
def test_each_docstring_has_the_signature_s_parameters(name):
    subject = API[name]
    if inspect.isclass(subject) and (issubclass(subject, Exception) or "\nParameters\n" not in inspect.getdoc(subject)):
        assert issubclass(subject, Exception) or "\nAttributes\n" in inspect.getdoc(subject)  # users don't build these
        return
    stated, actual = documented(subject), defaults(subject)
    assert stated.keys() == actual.keys()
    assert {key: ast.literal_eval(text) for key, text in stated.items() if text}.items() <= actual.items()


def section(page, title):
    return (ROOT / "docs" / page).read_text().partition(f"## {title}\n")[2].partition("\n## ")[0]


@pytest.mark.parametrize(
    ("page", "title", "subject", "elsewhere"),
    [
        ("api.md", "Parameters", neurons.LogisticRegression, ()),
        ("guide.md", "Choosing the penalty", neurons.LogisticRegressionCV, defaults(neurons.LogisticRegression)),
        (
            "guide.md",
            "Regularisation paths",
            neurons.logistic_path,
            {*defaults(neurons.LogisticRegression), *defaults(neurons.LogisticRegression.fit)} - {"l1_ratio"},
        ),
        ("guide.md", "Standard errors", neurons.LogisticRegression.summary, ("X", "y")),
    ],
)
def test_the_manual_has_the_signature_s_parameters(page, title, subject, elsewhere):
    rows = re.findall(r"^\| `(\w+)` \| `?([^|`]+)`? \| .+ \|$", section(page, title), re.MULTILINE)
    expected = {name: value for name, value in defaults(subject).items() if name not in elsewhere}
    assert {name: ast.literal_eval(text) for name, text in rows} == expected


def test_the_manual_has_the_methods_and_attributes():
    model = neurons.LogisticRegression().fit([[0], [1]], [0, 1])
    calls = dict(re.findall(r"`(\w+)(\(.*?\))`", section("api.md", "Methods")))
    assert calls.keys() >= {name for name in dir(model) if getattr(type(model), name, None) in API.values()} - {
        "summary"
    }
    for name, text in calls.items():
        parameters = inspect.signature(getattr(model, name)).parameters.values()
        assert text == str(
            inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
        )
    attributes = set(re.findall(r"`(\w+_)`", section("api.md", "Attributes")))
    assert attributes - {"feature_names_in_"} == {name for name in vars(model) if name.endswith("_")}
