"""The lines of a printed `Summary`, and of its marginal effects."""

from typing import Any

import numpy as np

_WEIGHTS = {
    None: "Unweighted: each row is one observation",
    "frequency": "Frequency weights: a row counts as that many observations",
    "sampling": "Sampling weights: their scale has no effect",
}
_FORMATS = {"z": ".2f", "odds_ratio": "#.5g"}


def summary_table(summary: Any) -> list[str]:
    errors = "robust (HC0)" if summary.robust else "classical"
    if summary.clusters or summary.survey:
        errors = "cluster-robust" if summary.clusters else "survey (linearised)"
    clusters = f" in {summary.clusters:,} clusters" if summary.clusters else ""
    estimates = "Firth's estimates, " * summary.firth
    lines = [
        f"{summary.observations:,.10g} observations{clusters}, {estimates}{errors} standard errors",
        _WEIGHTS[summary.weights],
    ]
    if not summary.survey:
        lines.append(f"Log likelihood {summary.log_likelihood:,.3f}, AIC {summary.aic:,.2f}, BIC {summary.bic:,.2f}")
    if summary.robust or summary.firth:
        lines.append(f"Wald test against the null model: {_test(summary.wald_test())}")
    else:
        lines.append(f"Likelihood-ratio test against the null model: {_test(summary.likelihood_ratio_test)}")
    reference, *others = summary.classes.tolist()
    lines += _tables(summary, [f"Log odds of {label!r} against {reference!r}" for label in others])
    if tests := summary.joint_tests:
        lines += ["", "Joint Wald tests", *(f"{_safe(name)}: {_test(test)}" for name, test in tests.items())]
    if summary.marginal_effects is not None:
        lines += ["", *effects_table(summary.marginal_effects)]
    return lines


def effects_table(effects: Any) -> list[str]:
    titles = [f"Average marginal effects on the probability of {label!r}" for label in effects.classes.tolist()]
    return _tables(effects, titles)[1:]


def _tables(estimates: Any, titles: list[str]) -> list[str]:
    """One for each class, all with the same widths."""
    figures, tail = estimates._figures(), 50 * (1 - estimates.confidence)
    renamed = {"conf_low": f"[{tail:g}%", "conf_high": f"{100 - tail:g}%]"}
    header = ["term", *(renamed.get(name, name.replace("_", " ")) for name in figures)]
    by_class = np.stack([*figures.values()], axis=-1).reshape(len(estimates.terms), len(titles), -1).swapaxes(0, 1)
    tables = [
        [[_safe(term), *map(_cell, figures, row, strict=True)] for term, row in zip(estimates.terms, rows, strict=True)]
        for rows in by_class
    ]
    widths = np.max([[len(cell) for cell in row] for table in tables for row in (header, *table)], axis=0)
    lines = []
    for title, table in zip(titles, tables, strict=True):
        lines += ["", title]
        for term, *cells in (header, *table):
            lines.append("  ".join([term.ljust(widths[0]), *map(str.rjust, cells, widths[1:], strict=True)]))
    return lines


def _cell(name: str, value: float) -> str:
    if name == "p_value":
        return "<1e-300" if value < 1e-300 else f"{value:.3g}"
    return format(value, _FORMATS.get(name, "#.4g"))


def _test(test: Any) -> str:
    if np.isnan(test.statistic):
        return f"too few clusters for {test.df} df"
    return f"chi-squared {test.statistic:,.2f} on {test.df} df, p value {_cell('p_value', test.p_value)}"


def _safe(name: str) -> str:
    return name if name.isprintable() else repr(name)  # control characters must not reach a terminal
