"""Runs servers on a build, and keeps their results where the release's other runs find them."""

from __future__ import annotations

import fcntl
import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from . import launcher, rank
from .model import write_model
from .servers import Server


class EngineFailed(AssertionError):
    """The engine would not start, or stopped."""


@dataclass(frozen=True)
class Fleet:
    build: Path
    scratch: Path

    def run(self, servers: Iterable[Server]) -> None:
        """Run those that have not run yet."""
        with _locked(self.scratch / self.build.name):
            jobs = [
                launcher.Job(server, self._model(server.heads), self._folder(server))
                for server in dict.fromkeys(servers)
                if not (self._folder(server) / "ended").exists()
            ]
            for job in jobs:
                job.folder.mkdir(exist_ok=True)
            if jobs:
                subprocess.run(
                    [sys.executable, "-m", launcher.__name__],
                    input=pickle.dumps(jobs),
                    env=rank.environment(self.build),
                    check=True,
                )

    def result(self, server: Server, batch: str) -> dict[str, Any]:
        self.run([server])
        folder = self._folder(server)
        if (folder / f"{batch}.pt").exists():
            result: dict[str, Any] = torch.load(folder / f"{batch}.pt")
            return result
        failures = sorted(folder.glob("*.failure"), key=lambda path: path.stat().st_mtime_ns)
        for log in [failures[0].with_suffix(".log")] if failures else folder.glob("*.log"):
            print(log.read_text(errors="replace")[-4000:])
        raise EngineFailed(f"{server} failed {[*failures, folder / 'ended'][0].read_text()}")

    def _folder(self, server: Server) -> Path:
        return self.scratch / self.build.name / str(server)

    def _model(self, heads: int) -> Path:
        folder = self.scratch / f"model-{heads}"
        with _locked(folder):
            if not (folder / "config.json").exists():
                write_model(folder, heads)
        return folder


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    folder.mkdir(exist_ok=True)
    with (folder / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield
