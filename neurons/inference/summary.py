"""Estimates with their covariance, all that follows from them, and their table."""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri


@dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """Effects on the log odds of each class against the first.

    As in statsmodels, figures have an entry for each of the `terms` or, with more than two classes, are terms × the
    classes after the first.
    """

    terms: list[str]  # the intercept first, if there is one
    classes: np.ndarray
    estimate: np.ndarray
    covariance: np.ndarray  # of the estimates, class by class
    log_likelihood: float
    observations: float  # the rows' total weight
    confidence: float
    robust: bool

    @property
    def std_error(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal()).reshape(self.estimate.shape, order="F")

    @property
    def z(self) -> np.ndarray:
        return self.estimate / self.std_error

    @property
    def p_value(self) -> np.ndarray:
        """Two-sided, for the hypothesis that the term has no effect."""
        return 2 * ndtr(-np.abs(self.z))

    @property
    def conf_int(self) -> np.ndarray:
        """The estimates' confidence intervals: a last axis holds the lower and the upper end."""
        margin = -ndtri((1 - self.confidence) / 2) * self.std_error
        return np.stack([self.estimate - margin, self.estimate + margin], axis=-1)

    @property
    def odds_ratio(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.exp(self.estimate)

    def __repr__(self) -> str:
        tail = 50 * (1 - self.confidence)
        header = ["term", "estimate", "std error", "z", "p value", f"[{tail:g}%", f"{100 - tail:g}%]", "odds ratio"]
        figures = [self.estimate, self.std_error, self.z, self.p_value, *np.moveaxis(self.conf_int, -1, 0)]
        by_class = np.stack([*figures, self.odds_ratio], axis=-1).reshape(len(self.terms), -1, 7).swapaxes(0, 1)
        tables = [[header, *map(_cells, self.terms, rows, strict=True)] for rows in by_class]
        widths = np.max([[len(cell) for cell in row] for table in tables for row in table], axis=0)
        lines = [
            f"{self.observations:,.10g} observations, log likelihood {self.log_likelihood:,.3f}, "
            f"{'robust (HC0)' if self.robust else 'classical'} standard errors"
        ]
        reference, *others = self.classes.tolist()
        for label, table in zip(others, tables, strict=True):
            lines += ["", f"Log odds of {label!r} against {reference!r}"]
            lines += [
                "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]) for row in table
            ]
        return "\n".join(lines)


def _cells(term: str, figures: np.ndarray) -> list[str]:
    estimate, error, z, p, low, high, odds = figures.tolist()
    name = term if term.isprintable() else repr(term)  # control characters must not reach a terminal
    p_text = f"{p:.3g}" if p >= 1e-300 else "<1e-300"
    return [
        name,
        f"{estimate:#.4g}",
        f"{error:#.4g}",
        f"{z:.2f}",
        p_text,
        f"{low:#.4g}",
        f"{high:#.4g}",
        f"{odds:#.5g}",
    ]
