import sys
from dataclasses import replace

import pytest

from backpatch.matrix.probing import Prober
from tests.tools.clones import isolate_git
from tests.tools.pick.upstream import Upstream


@pytest.fixture
def upstream(tmp_path, monkeypatch):
    """toy 1.0, tagged and published, with an empty folder as the current one."""
    isolate_git(monkeypatch, tmp_path)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return Upstream.create(tmp_path)


@pytest.fixture(autouse=True)
def _warm_pytest(monkeypatch, tmp_path_factory):
    """Under our own Python, upstream's tests run in a fork that has pytest loaded, as probes do."""
    run_job, bytecode = Prober._run_job, tmp_path_factory.getbasetemp() / "bytecode"
    bytecode.mkdir(exist_ok=True)

    def run_warm(prober, job, preload):
        if job.command[:3] == [sys.executable, "-m", "pytest"]:
            job, preload = replace(job, bytecode=bytecode), replace(preload, modules=("pytest",))
        return run_job(prober, job, preload)

    monkeypatch.setattr(Prober, "_run_job", run_warm)
