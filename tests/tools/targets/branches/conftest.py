import shutil

import pytest

from tests.tools.clones import Clone, isolate_git


@pytest.fixture(scope="session")
def _upstream(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        isolate_git(monkeypatch, tmp_path_factory.mktemp("home"))
        return Clone.of_toy(tmp_path_factory.mktemp("git") / "upstream")


@pytest.fixture
def clone(_upstream, toy, tmp_path, monkeypatch):
    isolate_git(monkeypatch, tmp_path)
    return Clone(shutil.copytree(_upstream.root, tmp_path / "clone"))


@pytest.fixture
def apply(backpatch, clone):
    """`backpatch apply` on the clone's v1.0 alone."""
    return lambda *options: backpatch("apply", clone.root, "--release", "1.0", *options)
