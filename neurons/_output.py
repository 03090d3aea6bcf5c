"""Output files that appear whole or not at all, and never in place of an input."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from .errors import InputError

FilePath = str | os.PathLike[str]
_drafts: set[Path] = set()


def check_outputs(outputs: Iterable[FilePath | None], inputs: Iterable[FilePath | None]) -> None:
    """Refuses, before any work is done, an output that can't be written or would replace another of the files."""
    taken = [Path(path) for path in inputs if path is not None]
    for name in (os.fspath(path) for path in outputs if path is not None):
        output, target = Path(name), Path(os.path.realpath(name))
        if output.is_dir() or name.endswith(("/", os.sep)):
            raise InputError(f"{name or output} names a folder. Give a file name.")
        if _is_device(output):
            continue
        if not target.parent.is_dir():
            raise InputError(f"{output} cannot be written: there is no folder {target.parent}.")
        if not os.access(target.parent, os.W_OK) or (target.exists() and not os.access(target, os.W_OK)):
            raise InputError(f"{output} cannot be written: permission denied.")
        for path in taken:
            if target == path.resolve() or (target.exists() and path.exists() and target.samefile(path)):
                raise InputError(
                    f"Writing {output} would overwrite {path}, which this command uses. Choose another name."
                )
        taken.append(output)


@contextmanager
def write_atomically(path: FilePath) -> Iterator[BinaryIO]:
    target = Path(os.path.realpath(path))  # through a link, so that it stays one
    draft = target.with_name(f".neurons-{os.urandom(8).hex()}.tmp")
    _drafts.add(draft)
    try:
        if _is_device(Path(path)):
            with open(path, "wb") as device:
                yield device
            return
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if draft.exists():
            draft.unlink()
        _drafts.remove(draft)


def discard_drafts() -> None:
    """Removes half-written outputs, for a process that is about to end without unwinding."""
    for draft in list(_drafts):
        draft.unlink(missing_ok=True)


def _is_device(path: Path) -> bool:
    return path.is_char_device() or path.is_fifo()
