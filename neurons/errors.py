"""The error for a mistake in a user's file or request, and the wording that such errors share."""

from collections.abc import Iterable
from difflib import get_close_matches
from unicodedata import category

_REORDERING = frozenset("\u202a\u202b\u202c\u202d\u202e\u2066\u2067\u2068\u2069")


class InputError(ValueError):
    """A file or a request that cannot be used. The message names the cause and the place.

    Examples
    --------
    >>> import neurons
    >>> try:
    ...     neurons.train("data/iris.csv", choices=neurons.Choices(target="specis"))
    ... except neurons.InputError as error:
    ...     print("Did you mean 'species'?" in str(error))
    True
    """


def quoted(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:57] + "...")


def listed(texts: Iterable[str], limit: int = 8) -> str:
    texts = list(texts)
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(map(quoted, texts[:limit])) + rest


def suggestion(wrong: str, choices: Iterable[str]) -> str:
    return "".join(f" Did you mean {quoted(match)}?" for match in get_close_matches(wrong, list(choices), n=1))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def printable(text: str) -> str:
    """Spells out control characters, which a terminal would obey."""
    return "".join(repr(char)[1:-1] if category(char) in ("Cc", "Cs") or char in _REORDERING else char for char in text)
