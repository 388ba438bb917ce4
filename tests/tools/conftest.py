import json
import os
from dataclasses import dataclass

import pytest

from backpatch.cli import main
from tests.tools.toy import Toy


@dataclass(frozen=True)
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _no_real_index_or_cache(tmp_path_factory, monkeypatch):
    for name in os.environ:
        if name.startswith(("PIP_", "UV_")) or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")  # halves each probe's start-up
    monkeypatch.setenv("BACKPATCH_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture
def toy(tmp_path, monkeypatch):
    """The toy workspace, as the current folder, with its releases on the index."""
    toy = Toy.create(tmp_path / "workspace", tmp_path / "index")
    monkeypatch.setenv("PIP_FIND_LINKS", str(toy.index))
    monkeypatch.chdir(toy.root)
    return toy


@pytest.fixture
def backpatch(capsys):
    """Runs the command line in this process."""

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return Result(status, *capsys.readouterr())

    return run
