"""Turns kernels into C function pointers for this CPU, and keeps their machine code between processes.

Numba's own cache goes stale when a callee changes, races between processes, and needs Numba itself, whose start-up
outlasts most fits. So we cache the object code, one file for each specialisation, and import Numba only to compile.
"""

import hashlib
import os
import re
import tempfile
import threading
from contextlib import suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

_lock = threading.Lock()
_engines: list[object] = []  # each owns the memory of one loaded kernel

# A child must not inherit a compilation that is half done.
os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


class Host(NamedTuple):
    """The CPU that we compile for."""

    name: str
    features: str
    vector_bytes: int
    registers: int


@cache
def host() -> Host:
    """This CPU, or the one named by Numba's `NUMBA_CPU_NAME` and `NUMBA_CPU_FEATURES`."""
    import llvmlite.binding as llvm

    name = os.environ.get("NUMBA_CPU_NAME") or llvm.get_host_cpu_name()
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = ""
        if name != "generic":
            with suppress(RuntimeError):  # LLVM can't list every platform's features
                features = llvm.get_host_cpu_features().flatten()
    enabled = features.split(",")
    if "+avx512f" in enabled:
        return Host(name, features, 64, 32)
    if "+avx" in enabled or "+avx2" in enabled:
        return Host(name, features, 32, 16)
    return Host(name, features, 16, 16 if llvm.get_process_triple().startswith("x86") else 32)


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
    """A folder of its own for each version of the kernels, of LLVM and of the CPU."""
    import llvmlite.binding as llvm

    here = Path(__file__)
    sources = [path.read_bytes() for path in (here, *sorted(here.with_name("kernels").glob("*.py")))]
    version = _digest(repr((host(), llvm.get_process_triple(), llvm.llvm_version_info)).encode() + b"".join(sources))
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return Path(os.environ.get("NEURONS_CACHE_DIR") or Path(user_cache, "neurons"), version.hex())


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
    module, factory = name.split(".")
    (compiled,) = getattr(import_module(f".kernels.{module}", __package__), factory)(*specialisation).overloads.values()
    if re.search(r"^declare [^@]*@(?!llvm\.|mem)", compiled.library.get_llvm_str(), re.MULTILINE):
        raise RuntimeError(f"The kernel {name} calls into Numba's runtime, which a later process will not have.")
    _, _, (code, _) = compiled.library.serialize_using_object_code()  # what Numba's own cache stores
    return compiled.fndesc.mangled_name.encode() + b"\n" + code


def _load(content: bytes) -> int:
    import llvmlite.binding as llvm

    symbol, code = content.split(b"\n", 1)
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    _engines.append(engine)
    return engine.get_function_address(symbol.decode())
