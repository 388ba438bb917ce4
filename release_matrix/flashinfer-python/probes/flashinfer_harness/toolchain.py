"""Compiles a JIT module's sources to PTX, and to a host library that needs no GPU."""

from __future__ import annotations

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from filelock import FileLock

_STAND_INS = Path(__file__).parent / "native"


class CompileError(Exception):
    """The compiler rejected the sources."""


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


def compile_module(
    sources: Sequence[Path], includes: Sequence[Path], flags: Sequence[str], cache: Path
) -> Compiled:
    """Compile, unless `cache` has a result for the same content, flags and compiler."""
    nvcc = find_nvcc() or "nvcc"
    folders = [_STAND_INS, *sorted({source.parent for source in sources}), *includes]
    result = cache / _digest([_run([nvcc, "--version"], cache), *flags], folders)
    rejection = result.with_suffix(".errors")
    with FileLock(f"{result}.lock"):
        if rejection.exists():
            raise CompileError(rejection.read_text())
        if not result.exists():
            with tempfile.TemporaryDirectory(dir=cache) as work:
                include_flags = [f"-I{folder}" for folder in folders]
                try:
                    _compile([nvcc, *flags, *include_flags], sources, Path(work)).rename(result)
                except CompileError as error:
                    rejection.write_text(str(error))
                    raise
    return Compiled(result / "module.so", (result / "module.ptx").read_text())


def _compile(nvcc: list[str], sources: Sequence[Path], work: Path) -> Path:
    # One unit, because most of a compile goes on the headers that the sources share.
    (work / "module.cu").write_text("".join(f'#include "{source}"\n' for source in sources))
    _run([*nvcc, "-Xcompiler=-fPIC,-fno-gnu-unique", "--keep", "-c", "module.cu"], work)
    result = work / "result"
    result.mkdir()
    (work / "module.ptx").rename(result / "module.ptx")
    # -Bsymbolic: a real CUDA runtime that torch has loaded must not replace the stand-in.
    link = ["g++", "-shared", "-fPIC", "-Wl,-Bsymbolic", "-o", str(result / "module.so")]
    _run([*link, "module.o", str(_STAND_INS / "cuda_runtime.cpp")], work)
    return result


def _run(command: list[str], folder: Path) -> str:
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
