"""Column names: making them unique, and finding the one that a user or a model means."""

import re
from collections.abc import Sequence

from .cells import folded, tidy


def positional_names(count: int) -> list[str]:
    return [f"column{position + 1}" for position in range(count)]


def unique_names(cells: Sequence[str]) -> list[str]:
    names: dict[str, None] = {}
    for cell, fallback in zip(cells, positional_names(len(cells)), strict=True):
        name = stem = tidy(cell) or ("unnamed" if not names else fallback)
        repeat = 1
        while name in names:
            repeat += 1
            name = f"{stem}_{repeat}"
        names[name] = None
    return list(names)


def renamed_repeats(cells: Sequence[str]) -> dict[str, str]:
    """The names that `unique_names` makes up for repeats, each with the name that is repeated."""
    return {
        name: stem for name, stem in zip(unique_names(cells), map(tidy, cells), strict=True) if stem not in ("", name)
    }


def loose(name: str) -> str:
    return re.sub(r"[\s_.-]+", "", folded(name))


def match_names(wanted: Sequence[str], present: Sequence[str]) -> dict[str, str]:
    """Finds each wanted name as it is, or else as the only name that differs just in case and spacing."""
    exact = set(wanted) & set(present)
    similar: dict[str, list[str]] = {}
    for name in present:
        if name not in exact:
            similar.setdefault(loose(name), []).append(name)
    found = {name: [name] if name in exact else similar.pop(loose(name), []) for name in wanted}
    return {name: candidates[0] for name, candidates in found.items() if len(candidates) == 1}
