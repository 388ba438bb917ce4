"""Real FlashAttention 3, in a process of its own, so that a CUDA fault costs only one test.

It is the build's own where that loads with this torch, and otherwise that of the vLLM which is
installed here. Run as a module, this is that process.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from importlib.metadata import distributions
from itertools import zip_longest
from pathlib import Path
from typing import Any

import torch
from packaging.version import Version

_LIBRARY = "vllm/vllm_flash_attn/_vllm_fa3_C.abi3.so"


class NativeFault(Exception):
    """FlashAttention raised an error, or ended its process."""


class FlashAttention3:
    def __init__(self, environment: dict[str, str]) -> None:
        self._environment = environment
        self._process: subprocess.Popen[bytes] | None = None
        self._one_at_a_time = threading.Lock()

    def call(self, operator: str, *args: object) -> Any:
        """The operator's result for these CPU tensors. "version" gives that of its vLLM."""
        with self._one_at_a_time:
            process = self._process or self._start()
            assert process.stdin
            assert process.stdout
            try:
                pickle.dump((operator, args), process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (EOFError, BrokenPipeError):
                process.wait()
                self._errors.seek(0)
                lines = self._errors.read().decode(errors="replace").splitlines()
                self.close()
                raise NativeFault(" ".join(lines[-6:])) from None

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.communicate()
            self._errors.close()
            self._process = None

    def _start(self) -> subprocess.Popen[bytes]:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115
        self._process = subprocess.Popen(
            [sys.executable, "-m", __name__],
            cwd=Path(__file__).parents[2],
            env=self._environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._errors,
        )
        return self._process


def stand_in_note(version: str) -> str | None:
    """What to report, if this vLLM's FlashAttention 3 is not the release's own."""
    if Version(version).public == os.environ["BACKPATCH_RELEASE"]:
        return None
    return (
        "The release's own FlashAttention 3, which does not load with this torch, by that of "
        f"vLLM {Version(version).public}, given the arguments of the release's builder."
    )


def load() -> str | None:
    """The version of the first vLLM on the path whose library loads."""
    for installed in distributions(name="vllm"):
        try:
            torch.ops.load_library(str(installed.locate_file(_LIBRARY)))  # type: ignore[no-untyped-call]
        except OSError:
            continue
        return installed.version
    return None


def native(name: str) -> Callable[..., Any]:
    """The loaded operator, for the callers of any release."""
    operator = getattr(torch.ops._vllm_fa3_C, name).default
    # Later versions append arguments for features that older callers never ask for.
    unset = {"cp_world_size": 1, "cp_rank": 0}

    def run(*args: object) -> Any:
        pairs = zip_longest(operator._schema.arguments, args)
        return operator(*(unset.get(formal.name) if arg is None else arg for formal, arg in pairs))

    return run


def _run(name: str, args: tuple[object, ...]) -> object:
    result = native(name)(*(arg.cuda() if isinstance(arg, torch.Tensor) else arg for arg in args))
    torch.cuda.synchronize()
    return result.cpu() if name == "get_scheduler_metadata" else [r.cpu() for r in result[:2]]


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    version = load()
    while True:
        name, args = pickle.load(sys.stdin.buffer)
        try:
            pickle.dump(version if name == "version" else _run(name, args), replies)
        except RuntimeError as error:
            print(str(error).partition("\n")[0], file=sys.stderr, flush=True)
            os._exit(1)  # the CUDA context may be lost
        replies.flush()


if __name__ == "__main__":
    _serve()
