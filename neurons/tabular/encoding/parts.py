"""The parts of an encoding. Each learns from canonical values (`learn`, then `finish`), and makes features of them.

A part's fields are all that it learnt, and all that the model file stores of it.
"""

from .categories import Categories
from .curves import Curve
from .cycles import Cycles
from .indexed import Indexed, Text
from .numbers import Numbers
from .pairs import Pair
from .text import Ngrams

__all__ = ["Categories", "Curve", "Cycles", "Indexed", "LinearPart", "Ngrams", "Numbers", "Pair", "Part", "Text"]

LinearPart = Numbers | Categories | Cycles | Indexed | Ngrams
Part = LinearPart | Curve | Pair  # these two come from a search, which looks at the labels
