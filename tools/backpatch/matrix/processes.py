"""Running commands through fork servers, which leave no process behind."""

from __future__ import annotations

import json
import os
import select
import subprocess
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from .._util.git_variables import GIT_REDIRECTS
from ..errors import BackpatchError

_WITHHELD = (
    "PIP_",  # these two may hold the index's password
    "UV_",
    "PYTEST_ADDOPTS",  # these two could drop tests or assertions
    "PYTHONOPTIMIZE",
    "PYTHONDONTWRITEBYTECODE",  # a build's second probe starts faster with bytecode
    *GIT_REDIRECTS,  # a test that runs git would change the user's repository
)


def inherited_variables() -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_WITHHELD)}
    # One thread each, as cells already run side by side.
    return {"OMP_NUM_THREADS": "1", **kept, "PYTHONUNBUFFERED": "1"}


@dataclass(frozen=True)
class Preload:
    """What a fork server imports before its first job."""

    python: str
    modules: tuple[str, ...] = ()
    harness: Path | None = None  # also searched for them


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    folder: Path
    variables: dict[str, str]
    log: Path
    # Given a folder in which to share bytecode, `python -m MODULE` runs in the fork itself.
    bytecode: Path | None = None


class ForkServers:
    def __init__(self) -> None:
        self._idle: dict[Preload, list[subprocess.Popen[bytes]]] | None = None
        self._lock = threading.Lock()

    @contextmanager
    def reused(self) -> Iterator[None]:
        """Keep servers for later jobs. Outside this, each job has one of its own."""
        self._idle = {}
        try:
            yield
        finally:
            idle, self._idle = self._idle, None
            for servers in idle.values():
                for server in servers:
                    server.communicate()

    def run(self, preload: Preload, job: Job, should_stop: Callable[[], bool]) -> int | None:
        """The exit status, or None if it had to be stopped."""
        if not hasattr(os, "fork"):
            return _run_without_server(job, should_stop)
        with self._lock:
            idle = self._idle.setdefault(preload, []) if self._idle is not None else None
            server = idle.pop() if idle else _start(preload)
        status = None
        try:
            status = _ask(server, job, should_stop)
        finally:
            if status is None or idle is None:
                server.communicate()  # the end of its input ends the job
            else:
                idle.append(server)
        return status


def _start(preload: Preload) -> subprocess.Popen[bytes]:
    script = Path(__file__).with_name("fork_server.py")
    return subprocess.Popen(
        [preload.python, str(script), str(preload.harness or os.devnull), *preload.modules],
        cwd=os.sep,
        env=inherited_variables(),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # out of Ctrl-C's reach, so that it can clean up
    )


def _ask(server: subprocess.Popen[bytes], job: Job, should_stop: Callable[[], bool]) -> int | None:
    assert server.stdin
    assert server.stdout
    with suppress(BrokenPipeError):
        server.stdin.write(json.dumps(vars(job), default=str).encode() + b"\n")
        server.stdin.flush()
    while not should_stop():
        if select.select([server.stdout], [], [], 0.2)[0]:
            if answer := server.stdout.readline():
                return int(answer)
            raise BackpatchError(
                f"the process that starts probes ended with status {server.wait()}. Check that "
                "the modules in the series' probe-preload can be imported."
            )
    return None


def _run_without_server(job: Job, should_stop: Callable[[], bool]) -> int | None:
    with job.log.open("wb") as log:
        process = subprocess.Popen(
            job.command,
            cwd=job.folder,
            env=job.variables,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=subprocess.STDOUT,
        )
    try:
        while not should_stop():
            with suppress(subprocess.TimeoutExpired):
                return process.wait(0.2)
        return None
    finally:
        process.kill()
        process.wait()
