import json
import os
import shutil
import sys
from dataclasses import dataclass, replace
from functools import cache

import pytest

from backpatch._util.interpreters import ask_python
from backpatch.cli import main
from backpatch.matrix.probing import Prober
from backpatch.matrix.processes import ForkServers
from tests.tools.toy import Toy

ask_python_once = cache(ask_python)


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
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or each child compiles us anew
    monkeypatch.setenv("BACKPATCH_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


@pytest.fixture(scope="session")
def _session_servers():
    servers = ForkServers()
    with servers.reused():
        yield servers


@pytest.fixture(autouse=True)
def warm_python(_session_servers, monkeypatch):
    """Our own Python is surveyed and started once, not by each command. Each probe still forks.

    The tests of those two steps override this.
    """
    run, search_path = ForkServers.run, os.environ.get("PYTHONPATH")

    def is_ours(python):
        return python == sys.executable and os.environ.get("PYTHONPATH") == search_path

    def run_warm(servers, preload, *arguments):
        is_plain = is_ours(preload.python) and not preload.harness
        return run(_session_servers if is_plain else servers, preload, *arguments)

    def ask_warm(python, script):
        return (ask_python_once if is_ours(python) else ask_python)(python, script)

    monkeypatch.setattr(ForkServers, "run", run_warm)
    monkeypatch.setattr("backpatch.matrix.interpreter.ask_python", ask_warm)


@pytest.fixture
def warm_pytest(monkeypatch, tmp_path_factory):
    """Under our own Python, pytest runs in a fork that has it loaded, as a CPU's probes do."""
    run_job, bytecode = Prober._run_job, tmp_path_factory.getbasetemp() / "bytecode"
    bytecode.mkdir(exist_ok=True)

    def run_warm(prober, job, preload):
        if job.command[:3] == [sys.executable, "-m", "pytest"]:
            job, preload = replace(job, bytecode=bytecode), replace(preload, modules=("pytest",))
        return run_job(prober, job, preload)

    monkeypatch.setattr(Prober, "_run_job", run_warm)


@pytest.fixture(scope="session")
def _toy_to_copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    Toy.create(folder / "workspace", folder / "index")
    return folder


@pytest.fixture
def toy(_toy_to_copy, tmp_path, monkeypatch):
    """The toy workspace, as the current folder, with its releases on the index."""
    shutil.copytree(_toy_to_copy, tmp_path, copy_function=shutil.copyfile, dirs_exist_ok=True)
    toy = Toy(tmp_path / "workspace", tmp_path / "index")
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
