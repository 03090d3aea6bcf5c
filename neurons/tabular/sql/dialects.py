"""Literals, and the expressions that give a cell's canonical value. A user's text enters a query only through these."""

import re
from collections.abc import Iterable, Mapping, Sequence

from ...errors import InputError, printable, quoted
from ..reading.cells import NO_NUMBER
from ..values import Column, times
from ..values.numbers import ANSWERS, missing_markers

_FEW_ENTRIES = 32
_SPACES = " \t\r\n\u00a0\u3000"


def real(value: float) -> str:
    """With an exponent, or DuckDB would take it for a DECIMAL."""
    digits = repr(float(value))
    digits += "" if "e" in digits else "e0"
    return f"({digits})" if digits.startswith("-") else digits  # so that no minus before it starts a comment


def identifier(name: str) -> str:
    if printable(plain := re.sub(r"\t|\r?\n", "", name)) != plain:
        raise InputError(f"The name {quoted(name)} holds a control character, which SQL has no way to spell out.")
    return '"' + name.replace('"', '""') + '"'


def case(subject: str, branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    whens = " ".join(f"WHEN {condition} THEN {result}" for condition, result in branches)
    return f"CASE {subject}{' ' * bool(subject)}{whens} ELSE {otherwise} END" if whens else otherwise


def nested(template: str, items: Sequence[str], separator: str) -> str:
    """All items joined in `template`, a hundred at a time: databases limit an expression's depth and arguments."""
    if len(items) <= 100:
        return template.format(separator.join(items)) if len(items) > 1 else items[0]
    groups = [nested(template, items[start : start + 100], separator) for start in range(0, len(items), 100)]
    return nested(template, groups, separator)


class Dialect:
    title: str
    types: str  # what the header says of dates, times and durations
    character: str
    greatest: str
    fence = ""  # ends a subquery
    most_categories = 1_000_000

    def __init__(self, missing: Sequence[str]) -> None:
        self._missing = list(missing)

    def text(self, value: str) -> str:
        """Control characters go by their numbers, so that the query is safe to show and to paste."""
        pieces = [""]
        for char in value:
            if printable(char) == char:
                pieces[-1] += char
            else:
                pieces += [str(ord(char)), ""]
        quote = "'{}'".format
        spelt = [f"{self.character}({p})" if at % 2 else quote(p.replace("'", "''")) for at, p in enumerate(pieces)]
        return nested("({})", [piece for piece in spelt if piece != "''"] or ["''"], " || ")

    def word(self, cell: str) -> str:
        """The cell as a CSV file would hold it, with no decimals on a whole number; NULL is empty."""
        return f"coalesce({self._word(cell)}, '')"

    def position(self, word: str, spellings: Mapping[str, int], missing: int) -> str:
        """A category's number: -1 for one that is new."""
        positions = {**spellings, **dict.fromkeys(["", *self._missing], missing)}
        return self._search(word, [(self.text(key), str(positions[key])) for key in sorted(positions)], "-1")

    def looked_up(self, position: str, weights: Iterable[float]) -> str:
        """0 for a position that is NULL or -1."""
        return self._search(position, [(str(at), real(weight)) for at, weight in enumerate(weights)], "0e0")

    def _search(self, key: str, entries: Sequence[tuple[str, str]], otherwise: str) -> str:
        """Among entries in rising order. CASE tries them one by one, so many are halved first."""
        if len(entries) <= _FEW_ENTRIES:
            return case(key, entries, otherwise)
        middle = len(entries) // 2
        low, high = (self._search(key, half, otherwise) for half in (entries[:middle], entries[middle:]))
        return case("", [(f"{key} < {entries[middle][0]}", low)], high)

    def value(self, cell: str, column: Column) -> str:
        """As a float, or NULL if it is missing. A cell that has none stops the query."""
        typed = self._time(cell, column.role) if column.role in times.ROLES else self._number(cell)
        word = self._trimmed(cell)
        branches = [(f"{cell} IS NULL OR lower({word}) IN ({self._no_values(column)})", "NULL")]
        if column.role == "boolean":
            for truth in (0, 1):
                words = ", ".join(self.text(word) for word, value in ANSWERS.items() if value == truth)
                branches.append((f"lower({word}) IN ({words})", real(truth)))
        if column.unit == "%":  # a bare 45 could be 45% or 4,500%
            share = self._number(f"trim(rtrim({word}, '%'))")
            typed = f"CASE WHEN {word} LIKE '%!%' ESCAPE '!' OR {typed} = 0 THEN {share} / 100 END"
        problem = f"{self.text(f'neurons: column {column.name} holds no {column.unit or column.role} in ')} || {word}"
        value = f"coalesce({typed}, {self._failure(problem)})"
        if column.role in ("number", "boolean") and (markers := missing_markers(self._missing)):
            branches.append((f"{typed} IN ({', '.join(map(real, markers))})", "NULL"))
        return self._shortcut(cell, column, case("", branches, value))

    def _no_values(self, column: Column) -> str:
        words = {*NO_NUMBER, *(word.lower() for word in self._missing), *["nat"] * (column.role != "number")}
        return ", ".join(map(self.text, sorted(words)))

    def _trimmed(self, cell: str) -> str:
        return f"trim(CAST({cell} AS VARCHAR), {self.text(_SPACES)})"

    def _shortcut(self, cell: str, column: Column, slow: str) -> str:
        """Spares a plain number the way through text."""
        if column.role != "number" or column.unit == "%" or missing_markers(self._missing):
            return slow
        return case("", [(self._is_plain_number(cell), f"CAST({cell} AS DOUBLE)")], slow)

    def _is_plain_number(self, cell: str) -> str:
        raise NotImplementedError

    def _word(self, cell: str) -> str:
        raise NotImplementedError

    def _number(self, cell: str) -> str:
        """NULL unless it is a finite number."""
        raise NotImplementedError

    def _time(self, cell: str, role: str) -> str:
        """Days since 1970 for a date, else seconds; NULL if it is of another type."""
        raise NotImplementedError

    def _failure(self, message: str) -> str:
        raise NotImplementedError


class SQLite(Dialect):
    title, character, greatest = "SQLite 3.42 or later, with its math functions", "char", "max"
    types = "dates and times as ISO 8601 text, and durations in seconds"
    fence = "\nLIMIT -1 OFFSET 0"  # or it would copy the subquery's expressions into each of their uses
    most_categories = 30_000  # it takes seconds to prepare these, and the time grows as their square

    def _is_plain_number(self, cell: str) -> str:
        return f"typeof({cell}) IN ('integer', 'real') AND abs({cell}) < 9e999"

    def _word(self, cell: str) -> str:
        is_whole = f"typeof({cell}) = 'real' AND {cell} = CAST({cell} AS INTEGER)"
        return self._trimmed(case("", [(is_whole, f"CAST({cell} AS INTEGER)")], cell))

    def _number(self, cell: str) -> str:
        # A cast makes 0 of any text, but the comparison converts only a text that is a number.
        number = f"CAST({cell} AS REAL)"
        return f"CASE WHEN CAST({cell} AS NUMERIC) = {cell} AND abs({number}) < 9e999 THEN {number} END"

    def _time(self, cell: str, role: str) -> str:
        if role == "duration":
            return self._number(cell)
        seconds = f"unixepoch({cell}, 'subsec')"
        if role == "time":
            return f"CASE WHEN {cell} GLOB '[0-2][0-9]:*' THEN {seconds} - unixepoch('00:00') END"
        return f"CASE WHEN {cell} GLOB '[0-9][0-9][0-9][0-9]-*' THEN {seconds} / 86400e0 END"

    def _failure(self, message: str) -> str:
        return f"json_extract('{{}}', {message})"  # outside a trigger, only a bad path raises an error with our words


class DuckDB(Dialect):
    title, character, greatest = "DuckDB", "chr", "greatest"
    types = "and dates, times and durations as DATE or TIMESTAMP, TIME and INTERVAL"

    def looked_up(self, position: str, weights: Iterable[float]) -> str:
        return f"coalesce([{', '.join(map(real, weights))}][{position} + 1], 0e0)"

    def _search(self, key: str, entries: Sequence[tuple[str, str]], otherwise: str) -> str:
        """It plans a list far sooner than as many branches."""
        keys, results = (", ".join(side) for side in zip(*entries, strict=True))
        return f"coalesce([{results}][list_position([{keys}], {key})], {otherwise})"

    def _is_plain_number(self, cell: str) -> str:
        return f"isfinite(TRY_CAST({cell} AS DOUBLE))"

    def _word(self, cell: str) -> str:
        word = self._trimmed(cell)
        is_fractional = f"typeof({cell}) IN ('DOUBLE', 'FLOAT') OR typeof({cell}) LIKE 'DECIMAL%'"
        return case("", [(is_fractional, rf"nullif(regexp_replace({word}, '\.0+$', ''), 'nan')")], word)

    def _number(self, cell: str) -> str:
        return f"CASE WHEN {self._is_plain_number(cell)} THEN TRY_CAST({cell} AS DOUBLE) END"

    def _time(self, cell: str, role: str) -> str:
        return f"epoch_us({cell}) / {real(86_400e6 if role == 'date' else 1e6)}"

    def _failure(self, message: str) -> str:
        return f"error({message})"


DIALECTS: dict[str, type[Dialect]] = {"sqlite": SQLite, "duckdb": DuckDB}
