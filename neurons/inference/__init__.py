"""Standard errors, tests and confidence intervals for an unpenalised logistic or softmax model.

likelihood.py    the log likelihood of some rows, its derivatives, and the call to the solver
conditioning.py  refuses collinear columns, and replaces nearly collinear ones
maximum.py       the maximum-likelihood estimate, or Firth's
separation.py    says why there is no finite estimate
sandwich.py      robust, survey and cluster-robust covariances
margins.py       average marginal effects
analysis.py      `summarise`, which joins these
summary.py       its result; table.py prints that
"""

from .analysis import Fit, Request, summarise
from .summary import ChiSquaredTest, Estimates, Summary

__all__ = ["ChiSquaredTest", "Estimates", "Fit", "Request", "Summary", "summarise"]
