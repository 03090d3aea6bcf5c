"""Choosing a table's model within its training rows: the penalty, each number's curve, and the pairs that interact.

sample        the rows to look at, and their folds
copies        which of them only repeat another
path          the penalty's strength, by validation
quick         fits that need no proof
pilot         quick logistic fits to the sample, whose residuals tell what else it needs
smoothing     a curve's penalties
interactions  the pairs
text          the penalties of a text's n-grams
tuning        which of these a model gets
"""

from .tuning import Tuning, search

__all__ = ["Tuning", "search"]
