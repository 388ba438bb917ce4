import pytest
from packaging.version import Version

from tests.tools.maintain.support import CALC, DRIFTED, FLOORED, fix, project, publish, ranges
from tests.tools.toy import FIXED


def test_a_fix_goes_with_its_patches_and_probe(toy, ok):
    ok("drop", "double")
    assert (project().series.fixes, project().series.revision) == ((), 4)
    left = {path.name for path in toy.root.rglob("*")}
    assert not left & {"double", "test_double.py"}
    assert "helpers" in left


def test_a_fix_that_another_needs_stays_until_no_release_uses_it(toy, ok, refused):
    toy.add_fix("floor", {CALC: FIXED}, {CALC: FLOORED}, 'needs = ["double"]')
    assert "floor needs double on 1.0, 1.1" in refused("drop", "double")
    assert "`backpatch drop double` retires it" in ok("drop", "toy<2").err
    ok("drop", "double")
    assert fix("floor").needs == ()


def test_a_release_goes_with_the_patches_that_only_it_used(toy, ok):
    publish(toy, "1.2", DRIFTED)
    ok("port", "1.2", "--no-probes")
    assert "deleted patches/toy/double/1.2.patch" in ok("drop", "1.0", "1.2").out
    assert list(map(str, project().lock)) == ["1.1", "2.0"]
    assert list(ranges("double")) == ["double/1.0.patch"]


@pytest.mark.parametrize(("flags", "standing"), [([], "unaffected"), (["--upstream"], "upstream")])
def test_a_fix_can_be_dropped_from_one_release(toy, ok, flags, standing):
    ok("drop", "double", "1.1", *flags)
    assert fix("double").standing(Version("1.1")).value == standing
    assert ranges("double") == {"double/1.0.patch": "==1.0"}


def test_vague_requests_are_refused(refused):
    assert "Say which releases" in refused("drop", "toy")
    assert "toy==7 is not locked" in refused("drop", "7")
    assert "goes with a fix and a release" in refused("drop", "double", "--upstream")
