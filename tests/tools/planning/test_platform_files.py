import pytest

from backpatch.distributions.naming import parse_filename
from tests.tools.planning.fresh import member, unpack
from tests.tools.toy import write_sdist

LINUX, WINDOWS = "manylinux_2_17_x86_64", "win_amd64"
OWN_FILE = {LINUX: "toy/posix.py", WINDOWS: "toy/nt.py"}


def publish(fresh, version, own_files=OWN_FILE, sdist=True):
    if sdist:
        write_sdist(fresh.index, version, both("x = 1\n"))
    return {
        tag: fresh.publish(version, {path: "x = 1\n"}, sdist=False, tag=f"py3-none-{tag}")
        for tag, path in own_files.items()
    }


def both(text):
    return dict.fromkeys(OWN_FILE.values(), text)


@pytest.mark.parametrize("sdist", [True, False])
def test_each_wheel_gets_its_own_files_under_one_version(fresh, tmp_path, sdist):
    stock = publish(fresh, "1.0", sdist=sdist)
    fresh.add("x", both("x = 1\n"), both("x = 2\n"))
    assert fresh.status() == ["applies"]
    wheels = {tag: fresh.build("1.0", "--platform", tag) for tag in OWN_FILE}
    for tag, wheel in wheels.items():
        assert member(wheel, OWN_FILE[tag]) == "x = 2\n"
        assert (fresh.audit(stock[tag]), fresh.audit(wheel)) == (["missing"], ["patched"])
    assert len({parse_filename(wheel.name) for wheel in wheels.values()}) == 1
    site = unpack(stock[LINUX], tmp_path / "site")
    fresh.ok("apply", site)
    assert (site / OWN_FILE[LINUX]).read_text() == "x = 2\n"


def test_a_fix_for_one_platform_leaves_the_other_unaffected(fresh):
    stock = publish(fresh, "1.0")
    fresh.add("nt", {"toy/nt.py": "x = 1\n"}, {"toy/nt.py": "x = 2\n"})
    assert fresh.status() == fresh.status("--platform", WINDOWS) == ["applies"]
    assert fresh.status("--platform", LINUX) == fresh.audit(stock[LINUX]) == ["unaffected"]
    assert not fresh.ok("build", "1.0", "--platform", LINUX).out


def test_a_file_that_no_wheel_has_is_still_a_conflict(fresh):
    publish(fresh, "1.0")
    fresh.add("x", both("x = 1\n"), both("x = 2\n"))
    fresh.cover_every_release()
    stock = publish(fresh, "2.0", {**OWN_FILE, WINDOWS: "toy/moved.py"}, sdist=False)
    fresh.ok("lock", "2.0")
    assert fresh.run("build", "2.0", "--platform", LINUX).status == 1
    assert fresh.audit(stock[LINUX]) == ["conflict"]


def test_another_release_s_patch_downloads_no_other_platform_s_wheel(fresh):
    fresh.publish("1.0", {"toy/old.py": "x = 1\n", "toy/posix.py": "y = 1\n"})
    before = {"toy/old.py": "x = 1\n", "toy/posix.py": "y = 1\n"}
    fresh.add("x", before, {"toy/old.py": "x = 2\n", "toy/posix.py": "y = 2\n"})
    publish(fresh, "2.0", sdist=False)
    fresh.ok("lock", "2.0")
    fresh.ok("cache", "--clear")
    result = fresh.run("build", "2.0", "--platform", LINUX)
    assert "no patch" in result.err
    assert WINDOWS not in result.err
