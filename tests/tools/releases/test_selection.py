import pytest

from backpatch.errors import BackpatchError
from backpatch.releases.selection import parse_specifier


def test_a_project_s_name_may_start_with_a_digit():
    assert parse_specifier("3to2==1.1").name == "3to2"


@pytest.mark.parametrize("text", ["1", "0.28.0", "0.28.x", "1.0rc1"])
def test_a_version_alone_names_no_project(text):
    with pytest.raises(BackpatchError, match="does not name a release"):
        parse_specifier(text)
