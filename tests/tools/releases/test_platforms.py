import pytest
from packaging.tags import sys_tags

from backpatch.errors import BackpatchError
from backpatch.releases.platforms import choose_wheel
from backpatch.workspace import LockedFile

S390, RISCV = "cp38-abi3-manylinux_2_28_s390x", "cp38-abi3-manylinux2014_riscv64"


def choose(tags, platform=None):
    wheels = [LockedFile(f"toy-1.0-{tag}.whl", "0" * 64) for tag in tags]
    return choose_wheel(wheels, platform).name[len("toy-1.0-") : -len(".whl")]


def test_this_machines_wheel_with_the_highest_build_tag_wins():
    own = str(next(sys_tags()))
    assert choose([S390, "py3-none-any", own, f"2-{own}", f"1-{own}"]) == f"2-{own}"


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("manylinux_2_28_s390x", S390),
        ("manylinux_2_34_s390x", S390),
        ("linux_riscv64", RISCV),
        (S390, S390),
    ],
)
def test_another_machines_wheel(platform, expected):
    assert choose([S390, RISCV], platform) == expected


@pytest.mark.parametrize("platform", [None, "manylinux2014_s390x", "win_amd64"])
def test_no_fit_lists_what_there_is(platform):
    with pytest.raises(BackpatchError, match=f"--platform: {RISCV}, {S390}"):
        choose([S390, RISCV], platform)
