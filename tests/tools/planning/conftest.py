import pytest

from tests.tools.planning.fresh import FreshProject


@pytest.fixture
def fresh(tmp_path, monkeypatch, backpatch):
    """An empty index, and an empty current folder."""
    for name in ("index", "workspace"):
        (tmp_path / name).mkdir()
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))
    monkeypatch.chdir(tmp_path / "workspace")
    return FreshProject(tmp_path / "workspace", tmp_path / "index", backpatch)
