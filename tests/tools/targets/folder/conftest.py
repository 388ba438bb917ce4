import pytest

from tests.tools.targets.folder.support import unpack


@pytest.fixture
def site(tmp_path):
    return unpack(tmp_path / "site")
