"""`backpatch apply` with a workspace's series, on each kind of folder."""

import json
import re
import shlex
import shutil

import pytest

from backpatch.targets.folder.session import inspect_folder
from tests.tools.diff.support import write_folder
from tests.tools.targets.folder.support import (
    CALC,
    HALVED,
    assert_records_are_true,
    double_patch,
    snapshot,
    unpack,
    write_patch,
)
from tests.tools.toy import BUGGY, FIXED, SERIES, metadata

pytestmark = pytest.mark.usefixtures("toy")


def states(result):
    assert result.status == 0, result.err
    return {r["name"]: r["state"] for folder in result.json["folders"] for r in folder["results"]}


def test_apply_twice_then_revert(backpatch, site):
    stock = snapshot(site)
    assert states(backpatch("apply", site, "--json", "--dry-run")) == {"double": "applies"}
    assert snapshot(site) == stock
    assert states(backpatch("apply", site, "--json")) == {"double": "applied"}
    assert (site / CALC).read_text() == FIXED
    assert (site / "toy/_backpatch/applied.json").exists()
    assert_records_are_true(site)
    once = snapshot(site)
    assert states(backpatch("apply", site, "--json")) == {"double": "already applied"}
    assert snapshot(site) == once
    assert states(backpatch("revert", site, "--json")) == {"double": "reverted"}
    assert snapshot(site) == stock


def test_two_folders_end_with_the_same_bytes(backpatch, site, tmp_path):
    other = unpack(tmp_path / "elsewhere")
    backpatch("apply", site)
    backpatch("apply", other / "toy")
    assert snapshot(site) == snapshot(other)


@pytest.mark.parametrize(
    "files",
    [
        {"PKG-INFO": metadata("1.0"), "setup.py": ""},
        {"pyproject.toml": '[project]\nname = "toy"\nversion = "1.0"\n'},
        {"setup.py": "", "version.txt": "1.0\n"},
        {"toy/_version.py": "__version__ = version = '1.0'\n"},
        {"toy-1.0.dist-info/INSTALLER": "pip\n"},
        {"toy-1.0-py3.9.egg-info/PKG-INFO": metadata("1.0")},
        {"toy-1.0+cu129.dist-info/METADATA": metadata("1.0+cu129")},
    ],
    ids=lambda files: " ".join(files),
)
def test_the_version_is_found_and_other_files_may_be_missing(backpatch, tmp_path, files):
    folder = write_folder(
        tmp_path / "f", {p: t.encode() for p, t in {**files, CALC: BUGGY}.items()}
    )
    assert backpatch("apply", folder).out.startswith("toy 1.0")
    assert (folder / CALC).read_text() == FIXED


def test_project_gives_the_version_where_nothing_else_does(backpatch, site):
    assert "holds toy 1.0, not 1.1" in backpatch("apply", site, "--project", "toy==1.1").err
    shutil.rmtree(site / "toy-1.0.dist-info")
    assert "--project toy==VERSION" in backpatch("apply", site).err
    assert states(backpatch("apply", site, "--project", "toy==1.0", "--json"))
    assert backpatch("revert", site / "toy").status == 0
    assert (site / CALC).read_text() == BUGGY


def test_folders_that_cannot_be_patched_say_why(backpatch, site, tmp_path):
    assert "has no toy" in backpatch("apply", write_folder(tmp_path / "empty", {})).err
    assert "does not cover 0.9" in backpatch("apply", unpack(tmp_path / "old", "0.9")).err
    assert "does not cover 3.0.dev1" in backpatch("apply", unpack(tmp_path / "n", "3.0.dev1")).err
    assert "There is no fix 'nope'" in backpatch("apply", site, "--fix", "nope").err
    assert "Remove the one left over" in backpatch("apply", unpack(site, "1.1")).err
    editable = unpack(tmp_path / "editable", files={})
    (editable / "toy-1.0.dist-info/direct_url.json").write_text('{"url": "file:///src/toy"}')
    assert "editable install: name /src/toy" in backpatch("apply", editable).err


def test_a_release_with_the_fix_is_left_alone(backpatch, tmp_path):
    site = unpack(tmp_path / "new", "3.0")
    stock = snapshot(site)
    assert states(backpatch("apply", site, "--json")) == {"double": "upstream"}
    assert snapshot(site) == stock


def test_choosing_one_fix_keeps_those_already_there(backpatch, toy, site):
    toy.add_fix("extra", {}, {"toy/extra.py": "1\n"})
    assert states(backpatch("apply", site, "--fix", "extra", "--json")) == {"extra": "applied"}
    assert (site / CALC).read_text() == BUGGY
    result = backpatch("apply", site, "--fix", "double", "--json")
    assert states(result) == {"double": "applied", "extra": "already applied"}


def test_a_changed_series_replaces_the_old_one_beneath_a_later_patch(backpatch, toy, site):
    stock = snapshot(site)
    toy.add_fix("extra", {}, {"toy/extra.py": "1\n"})
    backpatch("apply", site)
    top = write_patch(toy.root, "top.patch", {CALC: FIXED}, {CALC: FIXED + "\nTOP = 1\n"})
    backpatch("apply", site, "--patch", top)
    both = snapshot(site)
    assert backpatch("apply", site).status == 0
    assert snapshot(site) == both

    toy.write("patches/toy/series.toml", SERIES)
    toy.write_patch("double/1.0.patch", {CALC: BUGGY}, {CALC: FIXED.replace("x * 2", "2 * x")})
    assert states(backpatch("apply", site, "--json")) == {"double": "applied", "extra": "removed"}
    assert (site / CALC).read_text() == FIXED.replace("x * 2", "2 * x") + "\nTOP = 1\n"
    assert_records_are_true(site)

    before = snapshot(site)
    toy.write_patch("double/1.0.patch", {CALC: BUGGY}, {CALC: HALVED})
    result = backpatch("apply", site)
    assert (result.status, snapshot(site)) == (1, before)
    assert "top.patch was applied later" in result.err
    backpatch("revert", site)
    assert snapshot(site) == stock


def test_a_patch_that_holds_the_fix_counts_as_the_fix(backpatch, toy, site, tmp_path):
    toy.edit_series('bundles = ["helpers"]\n', "")
    backpatch("apply", site, "--patch", double_patch(tmp_path))
    assert states(backpatch("apply", site, "--json")) == {"double": "upstream"}


def test_an_edit_stops_a_second_run(backpatch, site):
    backpatch("apply", site)
    (site / "toy/_backpatch/__init__.py").write_text("MINE = 1\n")
    edited = snapshot(site)
    assert (backpatch("apply", site).status, snapshot(site)) == (1, edited)
    assert inspect_folder(site).edited == ("toy/_backpatch/__init__.py",)


def test_a_bundle_never_replaces_a_file_that_is_not_ours(backpatch, tmp_path):
    site = unpack(tmp_path / "s", files={CALC: BUGGY, "toy/_backpatch/applied.json": "{}"})
    assert "is in the way" in backpatch("apply", site).err


def test_another_release_is_left_alone_even_if_it_has_our_very_bytes(backpatch, site):
    backpatch("apply", site)
    for folder in ("toy", "toy-1.0.dist-info"):
        shutil.rmtree(site / folder)
    unpack(site, "2.0")
    assert inspect_folder(site).layers == ()
    assert backpatch("revert", site).status == 0
    assert snapshot(site) == snapshot(unpack(site.parent / "fresh", "2.0"))


def test_another_build_of_the_same_release_is_left_alone(backpatch, site):
    backpatch("apply", site)
    unpack(site, files={CALC: "# rebuilt\n" + BUGGY})
    assert backpatch("revert", site).status == 0
    assert (site / CALC).read_text() == "# rebuilt\n" + BUGGY
    assert not (site / "toy/_backpatch").exists()


@pytest.fixture
def two_projects(toy, site):
    toy.write("patches/kit/series.toml", SERIES.replace("toy", "kit").replace("double", "twice"))
    toy.write("patches/kit/helpers/__init__.py", "")
    toy.write("release_matrix/kit/probes/test_twice.py", "")
    (toy.root / "patches/kit/twice").mkdir()
    write_patch(toy.root, "patches/kit/twice/1.0.patch", {"kit/c.py": BUGGY}, {"kit/c.py": FIXED})
    return write_folder(
        site, {"kit/c.py": BUGGY.encode(), "kit-1.0.dist-info/RECORD": b"kit/c.py,,"}
    )


def test_two_projects_go_on_together_and_come_off_alone(backpatch, two_projects):
    site = two_projects
    assert states(backpatch("apply", site, "--json")) == {"twice": "applied", "double": "applied"}
    assert states(backpatch("revert", site, "--project", "kit", "--json")) == {"twice": "reverted"}
    assert ((site / "kit/c.py").read_text(), (site / CALC).read_text()) == (BUGGY, FIXED)
    assert (site / "kit-1.0.dist-info/RECORD").read_text() == "kit/c.py,,"


def test_a_conflict_in_one_project_stops_both(backpatch, two_projects):
    (two_projects / CALC).write_text("other\n")
    before = snapshot(two_projects)
    assert (backpatch("apply", two_projects).status, snapshot(two_projects)) == (1, before)
    assert states(backpatch("apply", two_projects, "--project", "kit", "--json"))


def test_an_installed_patched_wheel_has_its_fixes_already(backpatch, toy, tmp_path):
    toy.add_fix("tighter", {CALC: FIXED}, {CALC: FIXED.replace("x * 2", "x*2")})
    site = tmp_path / "installed"
    shutil.unpack_archive(backpatch("build", "toy==1.0").out.strip(), site, "zip")
    installed = snapshot(site)
    found = states(backpatch("apply", site, "--json"))
    assert found == {"double": "already applied", "tighter": "already applied"}
    assert "came as a patched wheel" in backpatch("revert", site).err
    assert snapshot(site) == installed

    toy.write_patch("tighter/1.0.patch", {CALC: FIXED}, {CALC: FIXED.replace("x * 2", "2*x")})
    assert "Build and install a new one" in backpatch("apply", site).err


def test_patches_that_hide_each_other_are_seen_to_be_there(backpatch, toy, tmp_path):
    tight = FIXED.replace("x * 2", "x*2")
    toy.add_fix("tighter", {CALC: FIXED}, {CALC: tight})
    site = unpack(tmp_path / "by-hand", files={CALC: tight})
    assert "which comes with it, is missing" in backpatch("apply", site).err
    toy.edit_series('bundles = ["helpers"]\n', "")
    assert set(states(backpatch("apply", site, "--json")).values()) == {"upstream"}


def test_other_distributions_stray_files_are_not_taken_for_the_projects(backpatch, toy, site):
    before = {CALC: BUGGY, "README.md": "Toy\n"}
    after = {CALC: FIXED, "README.md": "Toy, mended\n", "scripts/check.py": "1\n"}
    toy.write_patch("double/1.0.patch", before, after)
    write_folder(site, {"README.md": b"Another\n", "scripts/theirs.py": b""})
    assert states(backpatch("apply", site, "--json")) == {"double": "applied"}
    assert not (site / "scripts/check.py").exists()
    assert backpatch("audit", site).status == 0


def test_revert_takes_the_project_as_apply_does_and_says_what_stays(backpatch, site):
    stock = snapshot(site)
    backpatch("apply", site, "--project", "toy==1.0")
    assert "Still applied" in backpatch("revert", site, "--project", "tyo").err
    backpatch("revert", site, "--project", "toy==1.0")
    assert snapshot(site) == stock


def test_revert_finds_the_state_from_any_depth(backpatch, tmp_path):
    tree = write_folder(tmp_path / "tree", {f"src/{CALC}": BUGGY.encode()})
    backpatch("apply", tree, "--patch", double_patch(tmp_path))
    assert (tree / "src" / CALC).read_text() == FIXED
    backpatch("revert", tree / "src/toy")
    assert (tree / "src" / CALC).read_text() == BUGGY


def test_skip_leaves_out_a_fix_and_those_that_need_it(backpatch, toy, site):
    toy.add_fix("halve", {CALC: FIXED}, {CALC: HALVED}, 'needs = ["double"]')
    toy.add_fix("greet", {}, {"toy/greet.py": "1\n"})
    skipping = "apply", site, "--json", "--skip", "double"
    assert states(backpatch(*skipping)) == {
        "greet": "applied",
        "double": "skipped",
        "halve": "skipped",
    }
    backpatch("apply", site)
    assert states(backpatch(*skipping))["double"] == "removed"
    assert (site / CALC).read_text() == BUGGY
    assert "no fix 'nope'" in backpatch("apply", site, "--skip", "nope").err


@pytest.mark.parametrize("is_clone", [False, True])
@pytest.mark.parametrize("with_patch", [False, True])
def test_the_advice_for_an_editable_install_patches_it(backpatch, tmp_path, is_clone, with_patch):
    files = {CALC: BUGGY.encode(), "toy/__init__.py": b"", "setup.py": b""}
    source = write_folder(tmp_path / "my toy", files | ({".git/HEAD": b""} if is_clone else {}))
    site = unpack(tmp_path / "editable", files={})
    origin = {"url": source.as_uri(), "dir_info": {"editable": True}}
    (site / "toy-1.0.dist-info/direct_url.json").write_text(json.dumps(origin))
    flags = ["--patch", double_patch(tmp_path)] if with_patch else []
    command = re.search("`backpatch (.*?)`", backpatch("apply", site, *flags).err)[1]
    assert backpatch(*shlex.split(command)).status == 0
    assert (source / CALC).read_text() == FIXED
    command = re.search("`backpatch (.*?)`", backpatch("revert", site).err)[1]
    assert backpatch(*shlex.split(command)).status == 0
    assert (source / CALC).read_text() == BUGGY
    assert "is patched" not in backpatch("revert", site).err
