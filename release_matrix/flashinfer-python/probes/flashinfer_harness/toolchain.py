"""Compiles a JIT module's sources to PTX, and to a host library that needs no GPU."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from filelock import FileLock

from .unit import NATIVE, write_unit

_STAND_INS = NATIVE / "stand_ins"


class CompileError(Exception):
    """The compiler rejected the sources."""


@dataclass(frozen=True)
class Module:
    """What the release's JIT asks to have built."""

    directory: Path  # where the loader would look for an earlier result
    sources: tuple[Path, ...]
    includes: tuple[Path, ...]
    flags: tuple[str, ...]


@dataclass(frozen=True)
class Compiled:
    library: Path
    ptx: str


def find_nvcc() -> str | None:
    """The machine's compiler, or else NVIDIA's from PyPI."""
    toolkit = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    found = shutil.which("nvcc") or shutil.which("nvcc", path=toolkit / "bin")
    if found:
        return found
    try:
        files = metadata.files("nvidia-cuda-nvcc") or []
    except metadata.PackageNotFoundError:
        return None
    return next((str(file.locate()) for file in files if file.name == "nvcc"), None)


def missing_tools() -> list[str]:
    """What is missing, and how to get it."""
    missing = []
    if find_nvcc() is None:
        missing.append("nvcc (pip install 'backpatch[nvcc]', or put a CUDA toolkit on PATH)")
    if shutil.which("g++") is None:
        missing.append("g++ (for example, apt-get install g++)")
    return missing


def compile_module(module: Module, cache: Path, *, strict: bool = False) -> Compiled:
    """Compile, unless `cache` has a result for the same content, flags and compiler.

    Torch names CUDA's headers as system headers, which hides errors that nvcc places in their
    macros. A strict compile does not. It is tried first, since then one compile serves both.
    """
    try:
        return _compile_once(module, cache, [])
    except CompileError:
        if strict:
            raise
    return _compile_once(module, cache, ["-isystem", _cuda_headers()])


def _compile_once(module: Module, cache: Path, extra_flags: Sequence[str]) -> Compiled:
    folders = [_STAND_INS, *sorted({source.parent for source in module.sources}), *module.includes]
    arch = "compute_90a" if any("compute_90a" in flag for flag in module.flags) else "compute_80"
    # PTX is all that is needed, and -O3 would only slow down the host compiler.
    flags = [flag for flag in module.flags if not flag.startswith(("-gencode", "arch=", "-O"))]
    flags += [f"-gencode=arch={arch},code={arch}", *extra_flags]
    flags.append("-DCUTLASS_ENABLE_DIRECT_CUDA_DRIVER_CALL")  # to the stand-in
    result = cache / _digest([_run([_nvcc(), "--version"]), *flags], folders)
    rejection = result.with_suffix(".errors")
    with FileLock(f"{result}.lock"):
        if rejection.exists():
            raise CompileError(rejection.read_text())
        if not result.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                _, headers = write_unit(module.sources, Path(work))
                flags += [f"-I{folder}" for folder in (headers, *folders)]
                try:
                    _compile(flags, Path(work)).rename(result)
                except CompileError as error:
                    rejection.write_text(str(error))
                    raise
    return Compiled(result / "module.so", (result / "module.ptx").read_text())


def _compile(flags: Sequence[str], work: Path) -> Path:
    _run([_nvcc(), *flags, "-Xcompiler=-fPIC,-fno-gnu-unique", "--keep", "-c", "module.cu"], work)
    result = work / "result"
    result.mkdir()
    (work / "module.ptx").rename(result / "module.ptx")
    # -Bsymbolic: a real CUDA runtime that torch has loaded must not replace the stand-in.
    link = ["g++", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", str(result / "module.so")]
    _run([*link, "module.o", str(_STAND_INS / "cuda_runtime.cpp")], work)
    return result


def _nvcc() -> str:
    return find_nvcc() or "nvcc"


def _cuda_headers() -> str:
    steps = subprocess.run([_nvcc(), "--dryrun", "-E", "any.cu"], capture_output=True, text=True)
    found = re.search(r'INCLUDES="-I([^"]+)"', steps.stderr)
    return found[1] if found else "/usr/include"


def _run(command: list[str], folder: Path | None = None) -> str:
    # NVCC_PREPEND_FLAGS and NVCC_APPEND_FLAGS could hide a diagnostic.
    environment = {k: v for k, v in os.environ.items() if not k.endswith("PEND_FLAGS")}
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        errors = [line for line in done.stderr.splitlines() if "error" in line]
        raise CompileError("\n".join(errors[:10]) or done.stderr)
    return done.stdout


def _digest(words: Sequence[str], folders: Sequence[Path]) -> str:
    digest = hashlib.sha256(repr([*words]).encode())
    for folder in folders:
        digest.update(fingerprint(folder).encode())
    return digest.hexdigest()[:32]


def fingerprint(folder: Path) -> str:
    """A digest of the names and content of a folder's files, wherever that folder is."""
    digest = hashlib.sha256()
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        content = path.read_bytes()
        digest.update(f"{path.relative_to(folder)} {len(content)}\n".encode() + content)
    return digest.hexdigest()
