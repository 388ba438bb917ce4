"""A change to requirements reaches the wheel's metadata, or the build says that it cannot."""

import pytest
from packaging.metadata import Metadata

from tests.tools.planning.fresh import MODULE, member, store, unpack
from tests.tools.targets.folder.support import assert_records_are_true
from tests.tools.toy import metadata

OLD, NEW = store(read=(0, "end")), store(read=(1, "end"))
REQUIRES = [
    "Left-Pad>=1",
    "right (<2,>=1)",
    'old; python_version < "3.10"',
    'quick>=1; extra == "fast"',
    'turbo<5; sys_platform == "linux" and extra == "fast"',
]
MAIN = "# Why.\nleft_pad >= 1\nright>=1,<2  # see the notes\nold ; python_version<'3.10'\n"
FAST = "quick>=1\nturbo<5; sys_platform == 'linux'\n"
PYPROJECT = '[project]\ndependencies = [\n    "left-pad>=1",\n    "right>=1,<2",\n]\n'
SETUP = "setup(\n    name='toy',\n    install_requires=['left-pad>=1', 'right>=1,<2'],\n)\n"
CFG = "[options]\ninstall_requires =\n    left-pad>=1\n    right>=1,<2\n"
QUICKER = 'quick>=2; extra == "fast"'
LOOSER = ("<2", "<3", ["right<2,>=1"], ["right<3,>=1"])


def requirements(wheel):
    text = member(wheel, "/METADATA")
    return set(map(str, Metadata.from_email(text, validate=False).requires_dist))


def start(fresh, path, text, old, new, code=True):
    wheel = fresh.publish("1.0", {**OLD, path: text}, requires=REQUIRES)
    fresh.add("pin", {**OLD, path: text}, {**(NEW if code else OLD), path: text.replace(old, new)})
    return wheel


@pytest.mark.parametrize(
    ("path", "text", "old", "new", "gone", "added"),
    [
        ("requirements.txt", MAIN, *LOOSER),
        ("requirements/cuda.txt", MAIN, *LOOSER),
        ("requirements/cpu.txt", MAIN, *LOOSER),
        ("toy/requirements.txt", MAIN, *LOOSER),
        ("install_requires.txt", MAIN, *LOOSER),
        ("requirement.txt", MAIN, *LOOSER),
        ("REQUIREMENTS.pip", MAIN, *LOOSER),
        ("reqs/base.txt", MAIN, *LOOSER),
        ("pyproject.toml", PYPROJECT, *LOOSER),
        ("setup.py", SETUP, *LOOSER),
        ("setup.py", PYPROJECT.replace("[project]\ndependencies", "requires"), *LOOSER),
        ("setup.py", "x = {'fast': ['quick>=1']}\n", "1", "2", REQUIRES[3:4], [QUICKER]),
        ("setup.cfg", CFG, *LOOSER),
        ("pyproject.toml", "[project]\ndependencies = []\n", "[]", '["b"]', [], ["b"]),
        ("requirements/cuda.txt", f"-f /1,<2\n{MAIN}", *LOOSER),
        ("requirements.txt", MAIN, "old ;", "new>=2\nold ;", [], ["new>=2"]),
        ("requirements.txt", MAIN, "left_pad >= 1\n", "", ["Left-Pad>=1"], []),
        ("requirements-fast.txt", FAST, "<5", "<6", REQUIRES[4:], [REQUIRES[4].replace("5", "6")]),
        ("requirements-fast.txt", FAST, "quick", "b\nquick", [], ['b; extra == "fast"']),
    ],
)
def test_the_change_reaches_the_metadata_and_the_audit(fresh, path, text, old, new, gone, added):
    stock = start(fresh, path, text, old, new, code=False)
    wheel = fresh.build("1.0")
    assert sorted(requirements(stock) - requirements(wheel)) == gone
    assert sorted(requirements(wheel) - requirements(stock)) == added
    assert (fresh.audit(stock), fresh.audit(wheel)) == (["missing"], ["patched"])


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("requirements-dev.txt", MAIN),
        ("requirements/funtest.txt", FAST + "other<2\n"),
        ("requirements/rocm.txt", "hip\nright>=1,<2\nroc\n"),
        ("requirements/rocm.txt", MAIN),
        ("requirements-dev.txt", f"{MAIN}-r a<2.txt\n"),
        ("requirements/other.txt", "a\nb<2\n"),
        ("pyproject.toml", PYPROJECT.replace("project", "tool.hatch.envs.test")),
        ("setup.cfg", "[tool:pytest]\n#\n#\n#\nminversion = <2\n"),
    ],
)
def test_a_list_that_the_wheel_was_not_built_from_is_left_out(fresh, path, text):
    stock = start(fresh, path, text, "<2", "<3")
    build = fresh.ok("build", "1.0")
    assert path in build.err
    assert requirements(build.out.strip()) == requirements(stock)


@pytest.mark.parametrize(
    ("path", "text", "old", "new"),
    [
        ("requirements.txt", MAIN, "# Why.", "-r more.txt"),
        ("requirements/cuda.txt", MAIN, "# Why.", "-r more.txt"),
        ("requirements/cuda.txt", MAIN, ",<2", ",<3\n--pre"),
        ("requirements/cuda.txt", f"{MAIN}#\n#\n# End\n", "# End", "# End\nnew"),
        ("requirements-fast.txt", f"{FAST}#\n#\n# End\n", "# End", "# End\nnew"),
        ("requirements/cuda.txt", "a\nright>=1,<2\nb\n", "<2", "<3"),
        ("requirements.txt", "a\nright>=1,<2\nb\n", "<2", "<3"),
        ("pyproject.toml", '[build-system]\nrequires = ["right>=1,<2"]\n', "<2", "<3"),
        ("pyproject.toml", '[build-system]\nrequires = [\n#\n#\n#\n"right>=1,<2"]\n', "<2", "<3"),
        ("setup.py", SETUP, "name='toy'", "name='toy', zip_safe=False"),
    ],
)
def test_a_change_of_unclear_effect_is_refused(fresh, path, text, old, new):
    stock = start(fresh, path, text, old, new)
    build = fresh.run("build", stock)
    assert (build.status, path in build.err, "--from-source" in build.err) == (1, True, True)


def test_a_wheel_that_needs_cuda_was_not_built_from_the_list_for_cpus(fresh):
    path = "requirements/cpu.txt"
    stock = fresh.publish("1.0", {**OLD, path: MAIN}, requires=[*REQUIRES, "nvidia-cublas"])
    fresh.add("pin", {**OLD, path: MAIN}, {**NEW, path: MAIN.replace("<2", "<3")})
    assert requirements(fresh.build("1.0")) == requirements(stock)


@pytest.mark.parametrize("folder", ["toy", "toy/templates"])
def test_a_list_inside_the_package_is_patched_as_a_file_too(fresh, folder):
    stock = start(fresh, f"{folder}/requirements.txt", MAIN, "<2", "<3")
    wheel = fresh.build("1.0")
    assert member(wheel, "/requirements.txt") == MAIN.replace("<2", "<3")
    assert (requirements(wheel) == requirements(stock)) == (folder != "toy")


def test_another_pin_in_the_wheel_is_a_conflict(fresh):
    start(fresh, "requirements.txt", MAIN, "<2", "<3")
    fresh.cover_every_release()
    other = [line.replace("<2", "<1.5") for line in REQUIRES]
    assert fresh.status(fresh.publish("1.1", OLD, requires=other)) == ["conflict"]


@pytest.mark.parametrize(
    ("old", "new"),
    [("right (<2,>=1)", "right>=1"), ("Version: 1.0\n", "Version: 1.0\nRequires-Python: >=3\n")],
)
def test_a_patch_of_the_metadata_itself_is_built_ported_and_applied(fresh, tmp_path, old, new):
    path, text = "toy-1.0.dist-info/METADATA", metadata("1.0", REQUIRES)
    stock = fresh.publish("1.0", OLD, requires=REQUIRES)
    fresh.add("pin", {path: text}, {path: text.replace(old, new)})
    assert fresh.status() == ["applies"]
    wheel = fresh.build("1.0")
    assert new.splitlines()[-1] in member(wheel, "/METADATA")
    assert (fresh.audit(stock), fresh.audit(wheel)) == (["missing"], ["patched"])

    site = unpack(stock, tmp_path / "site")
    fresh.ok("apply", site)
    assert (site / path).read_text() == text.replace(old, new)
    assert_records_are_true(site)

    fresh.publish("1.1", OLD, requires=REQUIRES)
    fresh.ok("port", "1.1", "--no-probes")
    assert new.splitlines()[-1] in member(fresh.build("1.1"), "/METADATA")


def test_a_source_build_that_copies_stale_requirements_is_put_right(fresh):
    stale = {"PKG-INFO": metadata("1.0", REQUIRES) + "\nVersion 1.0", "requirements.txt": MAIN}
    fresh.publish("1.0", {**OLD, **stale}, requires=REQUIRES)
    fresh.add("pin", {**OLD, **stale}, {**NEW, "requirements.txt": MAIN.replace("<2", "<3")})
    wheel = fresh.build("1.0", "--from-source")
    assert "right<3,>=1" in requirements(wheel)
    assert member(wheel, MODULE) == NEW[MODULE]


def test_apply_says_that_it_installs_no_requirement(fresh, tmp_path):
    site = unpack(start(fresh, "requirements.txt", MAIN, "<2", "<3"), tmp_path / "site")
    assert "pip check" in fresh.ok("apply", site).out


@pytest.mark.parametrize(("old", "new"), [("right>=0.5", "right>=2"), ("right", "new\nright")])
def test_a_list_that_names_the_wheel_s_requirements_with_other_pins_is_refused(fresh, old, new):
    stock = start(fresh, "requirements.txt", "left-pad>=0.5\nright>=0.5\n", old, new)
    build = fresh.run("build", stock)
    assert (build.status, "not plain" in build.err) == (1, True)


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        ("left-pad==1.5\nright==1.5\n", "right==1.5", "right==1.6"),
        ("left-pad>=0.5\nright>=0.5\na\nb\n", "right>=0.5", "right>=1,<2"),
    ],
)
def test_a_frozen_list_and_a_pin_that_the_wheel_has_are_left_out(fresh, text, old, new):
    stock = start(fresh, "requirements.txt", text, old, new)
    assert requirements(fresh.build("1.0")) == requirements(stock)
