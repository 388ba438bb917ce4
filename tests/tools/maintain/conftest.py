import pytest

from tests.tools.clones import isolate_git
from tests.tools.maintain.support import snapshot


@pytest.fixture(autouse=True)
def _isolated_git(monkeypatch, tmp_path):
    isolate_git(monkeypatch, tmp_path)


@pytest.fixture
def ok(backpatch, toy):
    """Runs a command that must succeed."""

    def run(*arguments):
        result = backpatch(*arguments)
        assert result.status == 0, result.out + result.err
        return result

    return run


@pytest.fixture
def refused(backpatch, toy):
    """Runs a command that must fail and change nothing. Returns its message."""

    def run(*arguments, status=2):
        before = snapshot(toy)
        result = backpatch(*arguments)
        assert result.status == status, result.out + result.err
        assert snapshot(toy) == before
        return result.err

    return run


@pytest.fixture
def file(tmp_path):
    """Writes a file outside the workspace, and returns its path."""

    def write(name, content):
        path = tmp_path / "incoming" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write
