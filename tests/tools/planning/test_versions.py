"""Upstream ranges, local versions and the order of patched wheels."""

import pytest
from packaging.version import Version

from backpatch.distributions.naming import (
    is_patched,
    parse_filename,
    patched_version,
    stock_version,
)
from tests.tools.planning.fresh import MODULE, member, store

BUGGY, FIXED = store(read=(0, "end")), store(read=(1, "end"))
DRIFTED, REWRITTEN = store(read=(0, "done")), {MODULE: "from os import read\n"}


@pytest.fixture
def started(fresh):
    fresh.publish("1.0", BUGGY)
    fresh.add("size", BUGGY, FIXED)
    return fresh


def lock(project, releases):
    for version, files in releases.items():
        project.publish(version, files)
    return project.results("lock", *releases)


@pytest.mark.parametrize(
    ("releases", "states", "upstream"),
    [
        ({"2.0": FIXED, "2.1": REWRITTEN}, "upstream, upstream", ">=2.0"),
        ({"2.0": FIXED, "2.1": BUGGY}, "upstream, no patch", ">=2.0,<2.1"),
        ({"2.0": FIXED, "2.1": DRIFTED}, "upstream, no patch", ">=2.0,<2.1"),
        ({"2.0": FIXED, "2.1": store(read=(1, "done"))}, "upstream, upstream", ">=2.0"),
        ({"2": FIXED, "3": BUGGY, "4": FIXED}, "upstream, no patch, upstream", ">=2,<3 or >=4"),
        ({"1.0.1": FIXED, "1.1": DRIFTED}, "upstream, no patch", ">=1.0.1,<1.1"),
        ({"1.0.1": FIXED, "1.1": FIXED}, "upstream, upstream", ">=1.0.1"),
    ],
)
def test_lock_records_a_range_that_the_files_bear_out(started, releases, states, upstream):
    assert lock(started, releases) == started.status(">1.0") == states.split(", ")
    assert str(started.fix("size").upstream) == upstream


@pytest.mark.parametrize(("old_code", "last_word"), [(BUGGY, "end"), (DRIFTED, "done")])
def test_a_later_release_has_the_fix_unless_the_old_code_is_back(started, old_code, last_word):
    lock(started, {"2.0": FIXED})
    assert started.audit(started.publish("2.1", REWRITTEN)) == ["upstream"]
    audit = started.run("audit", started.publish("2.2", old_code))
    assert (audit.status, "move to" in audit.out) == (1, False)
    assert started.results("port", "2.2") == ["widened" if old_code == BUGGY else "merged"]
    assert member(started.build("2.2"), MODULE) == store(read=(1, last_word))[MODULE]


def test_the_range_stops_at_a_later_release_that_takes_the_patch(started):
    started.publish("3.0", BUGGY)
    started.ok("port", "3.0")
    lock(started, {"2.0": FIXED})
    assert started.status() == ["applies", "upstream", "applies"]


@pytest.mark.parametrize(("flags", "state"), [(["--upstream"], "upstream"), ([], "unaffected")])
def test_a_range_that_a_person_gives_holds_for_later_releases(started, flags, state):
    started.ok("drop", "size", ">=2", *flags)
    assert started.audit(started.publish("2.1", BUGGY)) == [state]
    assert started.status() == ["applies"]


def test_builds_of_one_release_share_a_patch_unless_they_differ(fresh):
    fresh.publish("1.0+cu129", BUGGY, sdist=False)
    fresh.add("size", BUGGY, FIXED, "1.0+cu129")
    assert lock(fresh, {"1.0+cpu": BUGGY}) == ["applies"]
    lock(fresh, {"1.0+rocm": DRIFTED, "1.0": store(read=(0, "over"))})
    fresh.ok("port")
    assert fresh.status() == ["applies"] * 4
    wheel = fresh.build("toy==1.0+rocm")
    assert member(wheel, MODULE) == store(read=(1, "done"))[MODULE]
    assert fresh.audit(wheel) == ["patched"]


def test_a_wheel_with_some_fixes_sorts_below_every_full_one(started):
    older_full = started.build("1.0")
    for name in "ab":
        started.add(name, {}, {f"toy/{name}.py": "x = 1\n"})
    one, two = started.build("1.0", "--fix", "a"), started.build("1.0", "--fix", "a", "--fix", "b")
    wheels = [one, two, older_full, started.build("1.0")]
    versions = [Version("1.0"), *(parse_filename(wheel.name)[1] for wheel in wheels)]
    assert sorted(set(versions)) == versions


@pytest.mark.parametrize("stock", [Version("1.0"), Version("1.0+cu129")])
@pytest.mark.parametrize("subset_size", [None, 2])
def test_the_stock_version_is_read_back(stock, subset_size):
    version = patched_version(stock, 3, "0123456789ab", subset_size)
    assert (is_patched(version), is_patched(stock), stock_version(version)) == (True, False, stock)


def test_a_release_with_an_epoch_is_named_like_any_other(started):
    assert lock(started, {"1!0.1": FIXED}) == started.status("1!0.1") == ["upstream"]


def audit_pin(project, version):
    (project.root / "requirements.txt").write_text(f"toy=={version}\n")
    return project.audit("requirements.txt")


@pytest.mark.parametrize("by_hand", [False, True])
@pytest.mark.parametrize("old", ["0.5", "0.5.1"])
def test_a_release_from_before_the_bug_speaks_only_for_itself(started, old, by_hand):
    lock(started, {old: REWRITTEN if by_hand else FIXED})
    if by_hand:  # recorded as a passing probe is
        started.ok("drop", "size", old, "--upstream")
    assert started.status(old) == ["upstream"]
    assert started.audit(started.publish("0.5.2", BUGGY)) == audit_pin(started, "0.5.2")
    assert audit_pin(started, "0.5.2") == ["no patch"]


@pytest.mark.parametrize(
    ("files", "state"), [(BUGGY, "no patch"), (DRIFTED, "no patch"), (REWRITTEN, "upstream")]
)
def test_the_range_stops_at_old_code_that_was_locked_first(started, files, state):
    lock(started, {"3.0": files})
    lock(started, {"2.0": FIXED})
    assert started.status("3.0") == audit_pin(started, "3.0") == [state]


def test_a_pin_beyond_a_backport_is_not_said_to_have_the_bug(started):
    lock(started, {"1.4.2": FIXED})
    assert audit_pin(started, "1.5") == ["no patch"]
    assert "has the bug" not in started.run("audit", "requirements.txt").out


def test_a_candidate_for_the_first_good_release_may_have_the_bug(started):
    started.ok("drop", "size", ">=2")
    assert lock(started, {"2.0rc1": BUGGY, "2.0": REWRITTEN}) == ["no patch", "unaffected"]
    started.ok("drop", "size", "2.0rc1")
    assert started.status("2.0rc1") == ["unaffected"]


@pytest.mark.parametrize("dropped", ["1.2", "1.2+cpu"])
def test_dropping_one_release_leaves_its_unlocked_neighbours_affected(started, dropped):
    started.ok("add", "--id", "size", "--affects", ">=1.0,<=1.5")
    lock(started, {dropped: REWRITTEN})
    started.ok("drop", "size", dropped)
    assert started.status(dropped) == ["unaffected"]
    assert audit_pin(started, "1.1") == audit_pin(started, "1.4") == ["no patch"]
