"""From what a user names to a list of files: globs, folders of Parquet files, and their Hive partitions."""

import glob
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import unquote

from ...errors import InputError

Paths = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]

STDIN = Path("-")
_PARQUET_SUFFIXES = (".parquet", ".parq", ".pq", "")
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def expand(paths: Paths) -> list[Path]:
    """A name that exists is taken as it is, and any other as a glob. A folder stands for its Parquet files."""
    found: list[Path] = []
    for pattern in map(str, [paths] if isinstance(paths, str | os.PathLike) else paths):
        exists = pattern == "-" or os.path.exists(pattern)
        if not (matches := [pattern] if exists else sorted(glob.glob(pattern, recursive=True))):
            raise InputError(f"{pattern}: no such file.")
        for path in map(Path, matches):
            found += _parquet_files(path) if path.is_dir() else [path]
    seen = set()
    for path in found:
        if path.resolve() in seen:
            raise InputError(f"{path} is given twice.")  # its rows would be both trained on and held out
        seen.add(path.resolve())
    return found


def is_pipe(path: Path) -> bool:
    return path == STDIN or not path.is_file()


def partitions(paths: Sequence[Path], wanted: Sequence[str]) -> list[dict[str, str | None]]:
    """Each file's folders named `column=value`. One that all files share counts only if its column is `wanted`."""
    folders = [Path(os.path.abspath(path)).parent.parts for path in paths]
    shared = len(Path(os.path.commonpath([Path(*parts) for parts in folders])).parts)

    def columns(parts: tuple[str, ...]) -> dict[str, str | None]:
        split = [(at, *part.partition("=")) for at, part in enumerate(parts)]
        pairs = [(at, unquote(name), unquote(value)) for at, name, sign, value in split if name and sign]
        return {
            name: None if value == _HIVE_NULL else value for at, name, value in pairs if at >= shared or name in wanted
        }

    return list(map(columns, folders))


def _parquet_files(folder: Path) -> list[Path]:
    if (folder / "_delta_log").exists():
        raise InputError(f"{folder} is a Delta table, whose files may hold deleted rows. Export it to Parquet.")
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and path.suffix.lower() in _PARQUET_SUFFIXES
        and not any(part[0] in "._" and "=" not in part for part in path.relative_to(folder).parts)
    ]
    if not files:
        raise InputError(f"{folder} is a folder with no Parquet files. Name its files, as in '{folder / '*.csv'}'.")
    return files
