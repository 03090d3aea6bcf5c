"""Gives Numba the signatures and the struct that `signatures.pxd` gives Cython."""

import re
from collections import namedtuple
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numba import types

from ..jit.compiler import c_function

_TABLE = re.sub("#.*", "", Path(__file__).with_suffix(".pxd").read_text("utf-8"))
_ARGUMENTS = dict(re.findall(r"\(\*(\w+)\)\(\s*Outcome\*, Outcome\*,(.*?)\)", _TABLE, re.DOTALL))
_STEP_FIELDS = re.findall(r"\b(?!double\b)\w+", _TABLE.partition("struct Step:")[2].partition("\n\n")[0])

PADDING = int(re.findall(r"PADDING = (\d+)", _TABLE)[0])
STEP = types.NamedUniTuple(types.float64, len(_STEP_FIELDS), namedtuple("Step", _STEP_FIELDS))


def signature(
    name: str, real: str, stored: str = "", index: str = "int64", extra: str = ""
) -> Callable[[Callable[..., None]], Any]:
    """Compiles a function with the table's signature `name`, for these dtypes."""
    dtypes = {"Real": real, "Stored": stored or real, "Index": index, "Extra": extra or real}
    kinds = {c: types.uint16 if dtype == "float16" else getattr(types, dtype) for c, dtype in dtypes.items()}
    kinds |= {"int64_t": types.int64, "double": types.float64, "Step": STEP}
    arguments = re.findall(r"(\w+)(\*?) \w+\s*(?:,|$)", _ARGUMENTS[name])
    return c_function(*(types.CPointer(kinds[c]) if star else kinds[c] for c, star in arguments))
