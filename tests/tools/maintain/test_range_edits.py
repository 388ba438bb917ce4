import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.version import Version

from backpatch.maintain import range_edits
from backpatch.workspace import Range

LOCKED = [Version(text) for text in ("1.0", "1.0.post1", "1.1", "1.2", "2.0rc1", "2.0")]


@pytest.mark.parametrize(
    ("old", "new", "taken", "expected"),
    [
        ("==1.1", "1.2", (), ">=1.1,<=1.2"),
        ("==1.0", "1.1", (), "==1.0 or ==1.1"),
        ("==1.1", "1.2", ("==1.1.5",), "==1.1 or ==1.2"),
        ("<1.1", "1.1", (), "<1.1 or ==1.1"),
    ],
)
def test_spans_join_only_across_nothing(old, new, taken, expected):
    joined = range_edits.united(
        Range((old,)), range_edits.pinned(Version(new)), LOCKED, [Range(taken)]
    )
    assert str(joined) == expected


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(
    st.sampled_from(["", ">=1.1", "==1.*", ">=0.5,<=3", "==1.0"]),
    st.lists(st.tuples(st.booleans(), st.sampled_from(LOCKED)), max_size=6),
)
def test_only_the_named_release_comes_or_goes(start, steps):
    releases = Range((start,))
    expected = {version for version in LOCKED if version in releases}
    for adding, version in steps:
        if adding:
            releases = range_edits.united(releases, range_edits.pinned(version), LOCKED)
        else:
            releases = range_edits.without(releases, version, LOCKED)
        expected = expected | {version} if adding else expected - {version}
        assert {version for version in LOCKED if version in releases} == expected


def test_a_run_of_locked_releases_is_named_by_its_ends():
    assert range_edits.in_words([*LOCKED[:3], *LOCKED[4:]], LOCKED) == "1.0 to 1.1, 2.0rc1, 2.0"
