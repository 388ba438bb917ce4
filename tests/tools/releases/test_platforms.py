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


OFFERED = [
    "cp38-abi3-manylinux_2_17_s390x",
    "cp38-abi3-manylinux_2_28_s390x",
    "cp38-abi3-macosx_10_9_universal2",
    "cp38-abi3-macosx_11_0_arm64",
    "cp38-abi3-macosx_15_0_arm64",
    "cp38-abi3-musllinux_1_1_s390x",
    "cp38-abi3-win_amd64",
    "cp313-cp313-win_amd64",
]


@pytest.mark.parametrize(
    ("platform", "expected"),
    [
        ("macosx_14_0_arm64", "cp38-abi3-macosx_11_0_arm64"),
        ("macosx_15_0_arm64", "cp38-abi3-macosx_15_0_arm64"),
        ("macosx_13_0_x86_64", "cp38-abi3-macosx_10_9_universal2"),
        ("musllinux_1_2_s390x", "cp38-abi3-musllinux_1_1_s390x"),
        ("cp312-cp312-manylinux_2_20_s390x", "cp38-abi3-manylinux_2_17_s390x"),
        ("cp38-abi3-manylinux_2_28_s390x", "cp38-abi3-manylinux_2_28_s390x"),
        ("cp312-cp312-win_amd64", "cp38-abi3-win_amd64"),
        ("cp313-cp313-win_amd64", "cp313-cp313-win_amd64"),
    ],
)
def test_a_machine_takes_the_best_wheel_that_it_can_run(platform, expected):
    assert choose(OFFERED, platform) == expected


@pytest.mark.parametrize(
    "platform",
    ["macosx_10_8_x86_64", "musllinux_1_0_s390x", "cp37-cp37m-win_amd64", "cp313-cp313t-win_amd64"],
)
def test_a_machine_takes_no_wheel_that_it_cannot_run(platform):
    with pytest.raises(BackpatchError, match="No one wheel"):
        choose(OFFERED, platform)
