"""Standard errors, tests and confidence intervals for an unpenalised logistic or softmax model."""

from .summarise import summarise
from .summary import Summary

__all__ = ["Summary", "summarise"]
