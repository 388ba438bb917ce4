import pytest

from tests.tools.clones import isolate_git
from tests.tools.pick.upstream import Upstream


@pytest.fixture
def upstream(tmp_path, monkeypatch, warm_pytest):
    """toy 1.0, tagged and published, with an empty folder as the current one."""
    isolate_git(monkeypatch, tmp_path)
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return Upstream.create(tmp_path)
