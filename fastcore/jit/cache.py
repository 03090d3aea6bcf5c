"""Turns kernels into C function pointers for this CPU, and keeps their machine code between processes.

Numba's own cache goes stale when a callee changes, races between processes, and needs Numba itself, whose start-up
outlasts most fits. So we cache the object code, one file for each specialisation, and import Numba only to compile.
"""

import hashlib
import os
import sys
import tempfile
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ..runtime import register_at_fork
from .host import host

_lock = threading.Lock()
_engines: list[object] = []  # each owns the memory of one loaded kernel

# A child must not inherit a compilation that is half done.
register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@cache
def kernel(name: str, *specialisation: object) -> int:
    """The address of the kernel that the factory `name`, such as "dense.forward", makes from these arguments."""
    with _lock:
        file = _cache_folder() / f"{name}-{_digest(repr(specialisation).encode()).hex()}"
        content = _read(file)
        if content is None:
            content = _compile(name, specialisation)
            _write(file, content)
        return _load(content)


def _digest(content: bytes) -> bytes:
    return hashlib.blake2b(content, digest_size=16).digest()


@cache
def _cache_folder() -> Path:
    """A folder of its own for each version of the kernels, of the compilers and of the CPU."""
    import llvmlite
    import llvmlite.binding as llvm

    core, numba = Path(__file__).parent.parent, find_spec("numba")
    files = [file for part in ("jit/*.py", "kernels/*.py", "kernels/*.pxd") for file in sorted(core.glob(part))]
    if numba and numba.origin:  # its version, without the time that importing it or its metadata takes
        files.append(Path(numba.origin).with_name("_version.py"))
    tools = (host(), llvmlite.__version__, llvm.llvm_version_info, sys.version_info[:2])
    version = _digest(repr(tools).encode() + b"".join(file.read_bytes() for file in files))
    if folder := os.environ.get("NEURONS_CACHE_DIR"):
        return Path(folder, version.hex())
    from platformdirs import user_cache_path

    return user_cache_path("neurons", appauthor=False) / version.hex()


def _read(file: Path) -> bytes | None:
    with suppress(OSError):
        stored = file.read_bytes()
        if stored[:16] == _digest(file.name.encode() + stored[16:]):
            return stored[16:]
    return None


def _write(file: Path, content: bytes) -> None:
    with suppress(OSError):  # with no writable cache, each process compiles for itself
        file.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, "draft")
            draft.write_bytes(_digest(file.name.encode() + content) + content)
            draft.replace(file)


def _compile(name: str, specialisation: tuple[object, ...]) -> bytes:
    """The kernel's symbol, a newline, and its object code."""
    laziness = sys.get_lazy_imports()
    sys.set_lazy_imports("normal")  # Numba registers things as it is imported, and can't see through a lazy global
    try:
        from .compiler import object_code

        module, factory = name.split(".")
        symbol, code = object_code(getattr(import_module(f"..kernels.{module}", __package__), factory), *specialisation)
    finally:
        sys.set_lazy_imports(laziness)
    return symbol.encode() + b"\n" + code


def _load(content: bytes) -> int:
    import llvmlite.binding as llvm

    symbol, code = content.split(b"\n", 1)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(host().triple).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address(symbol.decode())
