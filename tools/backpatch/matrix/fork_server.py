"""Starts probes' processes one after another, and ends whatever each of them leaves behind.

It imports pytest and the modules named on its command line once, and forks each probe from there.
It reads a job a line, and answers with the exit status. When its input ends, so does the job.

It may run under another Python, so it imports nothing of backpatch.
"""

from __future__ import annotations

import atexit
import ctypes
import gc
import hashlib
import importlib
import inspect
import json
import marshal
import os
import runpy
import select
import signal
import sys
import traceback
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from pathlib import Path
from typing import Any, NoReturn

_PR_SET_CHILD_SUBREAPER = 36


def main(harness: str, *modules: str) -> None:
    own_path = [entry for entry in sys.path if entry != os.path.dirname(os.path.realpath(__file__))]
    sys.path[:] = [harness, *own_path]
    answers = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)
    with suppress(AttributeError, OSError):  # Linux hands orphans to us, and not to init
        ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    gc.disable()
    for name in modules:
        with suppress(Exception):  # a probe that needs it will say so
            importlib.import_module(name)
    sys.path[:] = own_path
    with suppress(Exception):  # it only saves time
        _warm_pytest()
    gc.freeze()  # or each collection in a probe would copy these pages
    gc.enable()
    ours = _children()
    while line := sys.stdin.buffer.readline():
        if not (child := os.fork()):
            answers.close()
            _become(json.loads(line))
        status = _wait_for(child)
        _end_descendants(child, spared=ours)
        if status is None:
            break
        print(status, file=answers)


def _warm_pytest() -> None:
    """What every run would load, and the table of modules' real paths that a traceback fills."""
    for name in sys.modules["_pytest.config"].default_plugins:
        importlib.import_module(f"_pytest.{name}")
    importlib.import_module("pdb")
    inspect.getmodule(compile("", "", "exec"))


def _become(job: dict[str, Any]) -> NoReturn:
    status = 1
    try:
        os.setsid()
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        log = os.open(job["log"], os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o666)
        os.dup2(log, 1)
        os.dup2(log, 2)
        os.chdir(job["folder"])
        command, variables = job["command"], job["variables"]
        paths = variables.get("PYTHONPATH", "").split(os.pathsep)
        if not job["bytecode"] or any(map(_holds_an_imported_module, paths[:2])):
            os.execvpe(command[0], command, variables)
        os.environ.update(variables)
        sys.path[:0] = filter(None, paths)
        sys.argv = command[2:]
        _share_bytecode(Path(job["bytecode"]))
        runpy.run_module(sys.argv[0], run_name="__main__", alter_sys=True)
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(bool(stop.code))
    except BaseException:
        traceback.print_exc()
    finally:
        atexit._run_exitfuncs()
        os._exit(status)


def _holds_an_imported_module(folder: str) -> bool:
    """As when the project under test is one of pytest's own dependencies."""
    names = (inspect.getmodulename(name) or name for name in os.listdir(folder))
    return any(name in sys.modules for name in names)


def _share_bytecode(folder: Path) -> None:
    """Compile each source text once, however many builds and releases hold it."""
    compile_source = SourceFileLoader.source_to_code

    def source_to_code(loader: Any, data: bytes, path: str, *args: Any, **options: Any) -> Any:
        kept = folder / hashlib.sha256(data).hexdigest()
        with suppress(FileNotFoundError):
            code = marshal.loads(kept.read_bytes())
            importlib.import_module("_imp")._fix_co_filename(code, str(path))
            return code
        code = compile_source(loader, data, path, *args, **options)
        unfinished = kept.with_suffix(f".{os.urandom(4).hex()}")
        unfinished.write_bytes(marshal.dumps(code))
        unfinished.replace(kept)
        return code

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[assignment,method-assign]


def _wait_for(child: int) -> int | None:
    """Its exit status, or None if our input ended first."""
    while not select.select([sys.stdin], [], [], 0.02)[0]:
        ended, status = os.waitpid(child, os.WNOHANG)
        if ended:
            return os.waitstatus_to_exitcode(status)
    return None


def _end_descendants(child: int, spared: set[int]) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(child, signal.SIGKILL)
    # Those that left its group become our children as their parents die.
    while left := _children() - spared:
        for process in left:
            with suppress(PermissionError):
                os.kill(process, signal.SIGKILL)
            os.waitpid(process, 0)


def _children() -> set[int]:
    found = set()
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError, IndexError):
            if int((path / "stat").read_bytes().rpartition(b")")[2].split()[1]) == os.getpid():
                found.add(int(path.name))
    return found


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # tearing down what was imported can take a second
