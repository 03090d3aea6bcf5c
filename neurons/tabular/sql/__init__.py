"""A table model as one SQL query.

dialects.py  how each database spells a literal, and reads a typed cell as its canonical value
terms.py     what each part of an encoding adds to a score
query.py     the nested SELECT
"""

from .dialects import DIALECTS
from .query import to_sql

__all__ = ["DIALECTS", "to_sql"]
