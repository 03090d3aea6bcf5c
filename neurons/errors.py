"""The error for a mistake in a user's file or request, and the wording that such errors share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """A file or a request that cannot be used. The message names the cause and the place."""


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
