"""`backpatch apply --patch` and `backpatch revert`."""

import gzip
import io
import os
import shutil
import sys

import pytest

from backpatch.tree import File
from tests.tools.diff.support import run, write_folder
from tests.tools.targets.folder.support import (
    CALC,
    assert_records_are_true,
    double_patch,
    half_patch,
    snapshot,
    unpack,
    wide_patch,
    write_patch,
)
from tests.tools.toy import BUGGY, FIXED


def states(result):
    assert result.status == 0, result.err
    return [each["state"] for folder in result.json["folders"] for each in folder["results"]]


def test_apply_then_revert_gives_back_every_byte_and_mode(backpatch, site, tmp_path):
    (site / CALC).chmod(0o640)
    (site / "toy/__init__.py").chmod(0o600)
    stock = snapshot(site)
    result = backpatch("apply", site, "--patch", wide_patch(tmp_path), "--json")
    assert result.json["folders"][0]["files"] == {
        "toy/__init__.py": "deleted",
        "toy/a/b,c.py": "added",
        CALC: "changed",
    }
    assert snapshot(site)[CALC] == (FIXED.encode(), 0o100640)
    assert_records_are_true(site)
    assert states(backpatch("revert", site, "--json")) == ["reverted"]
    assert snapshot(site) == stock
    assert "Nothing to revert" in backpatch("revert", site).out


def test_a_run_bit_goes_on_and_comes_off(backpatch, site, tmp_path):
    stock = snapshot(site)
    patch = write_patch(tmp_path, "x.patch", {CALC: BUGGY}, {CALC: File(BUGGY.encode(), True)})
    backpatch("apply", site, "--patch", patch)
    assert os.access(site / CALC, os.X_OK)
    backpatch("revert", site)
    assert snapshot(site) == stock


def test_a_stack_applied_twice_changes_nothing(backpatch, site, tmp_path):
    command = "apply", site, "--json", "--patch", double_patch(tmp_path)
    command += "--patch", half_patch(tmp_path)
    assert states(backpatch(*command)) == ["applied"] * 2
    once, inode = snapshot(site), (site / CALC).stat().st_ino
    assert states(backpatch(*command)) == ["already applied"] * 2
    assert (snapshot(site), (site / CALC).stat().st_ino) == (once, inode)
    shutil.rmtree(site / ".backpatch")  # as if another tool had applied them
    assert states(backpatch(*command)) == ["already applied"] * 2


def test_a_patch_that_a_later_one_undid_can_go_on_again(backpatch, site, tmp_path):
    do, undo = double_patch(tmp_path), write_patch(tmp_path, "u", {CALC: FIXED}, {CALC: BUGGY})
    for _ in range(2):
        assert backpatch("apply", site, "--patch", do, "--patch", undo).status == 0
        assert (site / CALC).read_text() == BUGGY
    assert states(backpatch("apply", site, "--patch", do, "--json")) == ["applied"]
    assert (site / CALC).read_text() == FIXED


def test_a_conflict_in_a_later_patch_writes_nothing(backpatch, site, tmp_path):
    stock = snapshot(site)
    bad = write_patch(tmp_path, "bad.patch", {CALC: BUGGY + "x\n"}, {CALC: BUGGY + "y\n"})
    result = backpatch("apply", site, "--patch", wide_patch(tmp_path), "--patch", bad)
    assert (result.status, snapshot(site)) == (1, stock)
    assert "bad.patch: toy/calc.py: hunk 1 of 1" in result.err
    assert "applied" not in result.out


def test_a_dry_run_lists_the_files_and_writes_nothing(backpatch, site, tmp_path):
    stock = snapshot(site)
    result = backpatch("apply", site, "--patch", double_patch(tmp_path), "--dry-run")
    assert (result.status, snapshot(site)) == (0, stock)
    assert "changed toy/calc.py" in result.out


def test_a_hard_linked_copy_keeps_its_bytes(backpatch, site, tmp_path):
    os.link(site / CALC, tmp_path / "cached.py")
    backpatch("apply", site, "--patch", double_patch(tmp_path))
    assert ((site / CALC).read_text(), (tmp_path / "cached.py").read_text()) == (FIXED, BUGGY)


@pytest.mark.parametrize("repository", [".", "site"])
def test_files_are_edited_even_in_a_repository(backpatch, site, tmp_path, repository):
    run(tmp_path / repository, "git", "init", "-q")
    backpatch("apply", site, "--patch", double_patch(tmp_path))
    assert (site / CALC).read_text() == FIXED
    assert b".backpatch" not in run(site, "git", "status", "--porcelain", "-uall")


@pytest.mark.parametrize("link", ["toy/a", CALC, ".backpatch"])
def test_no_link_is_followed(backpatch, site, tmp_path, link):
    outside = write_folder(tmp_path / "outside", {"calc.py": BUGGY.encode()})
    (site / link).unlink(missing_ok=True)
    (site / link).symlink_to(outside / "calc.py" if link == CALC else outside)
    before = snapshot(outside), snapshot(site)
    result = backpatch("apply", site, "--patch", wide_patch(tmp_path))
    assert (result.status, snapshot(outside), snapshot(site)) == (2, *before)
    assert "is a symbolic link" in result.err


def test_an_edit_is_never_overwritten(backpatch, site, tmp_path):
    stock, patch = snapshot(site), wide_patch(tmp_path)
    backpatch("apply", site, "--patch", patch)
    (site / CALC).write_text(FIXED + "MINE = 1\n")
    edited = snapshot(site)
    assert backpatch("apply", site, "--patch", patch).status == 0
    result = backpatch("revert", site)
    assert (result.status, snapshot(site)) == (1, edited)
    assert f"{site / CALC}\n" in result.err
    assert backpatch("revert", site, "--force").status == 0
    assert snapshot(site) == stock


def test_an_edit_between_two_patches_is_kept_too(backpatch, site, tmp_path):
    backpatch("apply", site, "--patch", double_patch(tmp_path))
    (site / CALC).write_text("# mine\n" + FIXED)
    assert backpatch("apply", site, "--patch", half_patch(tmp_path)).status == 0
    assert backpatch("revert", site).status == 1
    assert (site / CALC).read_text().startswith("# mine")


def test_a_patch_goes_on_again_after_a_reinstall_that_left_its_new_file(backpatch, site, tmp_path):
    stock, patch = snapshot(site), wide_patch(tmp_path)
    backpatch("apply", site, "--patch", patch)
    patched = snapshot(site)
    unpack(site)
    assert states(backpatch("apply", site, "--patch", patch, "--json")) == ["applied"]
    assert snapshot(site) == patched
    backpatch("revert", site)
    assert snapshot(site) == stock


def test_a_patch_that_lost_a_whole_hunk_is_pointed_out(backpatch, tmp_path):
    text = "".join(f"{n}\n" for n in range(30))
    site = unpack(tmp_path / "long", files={CALC: text})
    patch = write_patch(tmp_path, "p", {CALC: text}, {CALC: f"first\n{text}last\n"})
    patch.write_bytes(patch.read_bytes().rpartition(b"@@ -")[0])
    assert "it is cut short" in backpatch("apply", site, "--patch", patch).out


def test_a_changed_patch_file_says_to_revert_first(backpatch, site, tmp_path):
    backpatch("apply", site, "--patch", double_patch(tmp_path))
    patch = write_patch(tmp_path, "double.patch", {CALC: BUGGY}, {CALC: FIXED.replace("*", "**")})
    assert "An earlier version of this patch" in backpatch("apply", site, "--patch", patch).err


def test_naming_the_package_folder_keeps_the_record_true(backpatch, site, tmp_path):
    stock = snapshot(site)
    assert backpatch("apply", site / "toy", "--patch", wide_patch(tmp_path)).status == 0
    assert_records_are_true(site)
    assert not (site / "toy/.backpatch").exists()
    backpatch("revert", site / "toy")
    assert snapshot(site) == stock


def test_exclude_leaves_out_what_is_not_shipped(backpatch, site, tmp_path):
    before, after = {CALC: BUGGY, "tests/t.py": "a\n"}, {CALC: FIXED, "tests/t.py": "b\n"}
    command = "apply", site, "--patch", write_patch(tmp_path, "pr.patch", before, after)
    assert "--exclude 'tests/t.py'" in backpatch(*command).err
    assert "tests/t.py: left out" in backpatch(*command, "--exclude", "tests/*").out
    assert (site / CALC).read_text() == FIXED


def test_p_settles_two_readings(backpatch, site, tmp_path):
    patch = write_patch(tmp_path, "new.patch", {}, {"src/toy/new.py": "1\n"})
    assert "(-p2)" in backpatch("apply", site, "--patch", patch).err
    assert backpatch("apply", site, "--patch", patch, "-p2").status == 0
    assert (site / "toy/new.py").exists()


def test_patches_from_a_folder_and_from_standard_input(backpatch, site, tmp_path, monkeypatch):
    folder = write_folder(tmp_path / "patches", {"series": b"# order\nz.patch -p1\nhalf.patch\n"})
    double_patch(folder).rename(folder / "z.patch")
    half_patch(folder)
    last = write_patch(tmp_path, "last", {}, {"toy/last.py": "1\n"})
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(last.read_bytes())))
    result = backpatch("apply", site, "--patch", folder, "--patch", "-", "--json")
    assert states(result) == ["applied"] * 3


def test_base_merges_three_ways(backpatch, tmp_path):
    base = write_folder(tmp_path / "base", {CALC: BUGGY.encode()})
    site = unpack(tmp_path / "site", files={CALC: BUGGY.replace("half", "halve")})
    command = "apply", site, "--patch", double_patch(tmp_path)
    assert backpatch(*command).status == 1
    assert "toy/calc.py:5: placed" in backpatch(*command, "--base", base).out
    assert (site / CALC).read_text() == FIXED.replace("half", "halve")
    assert_records_are_true(site)
    assert states(backpatch(*command, "--base", base, "--json")) == ["already applied"]


def test_a_merge_conflict_writes_nothing(backpatch, tmp_path):
    base = write_folder(tmp_path / "base", {CALC: BUGGY.encode()})
    site = unpack(tmp_path / "site", files={CALC: BUGGY.replace("x + 2", "x + 3")})
    stock = snapshot(site)
    result = backpatch("apply", site, "--patch", wide_patch(tmp_path), "--base", base)
    assert (result.status, snapshot(site)) == (2, stock)
    assert "--base must name the files" in result.err
    result = backpatch("apply", site, "--patch", double_patch(tmp_path), "--base", base)
    assert (result.status, snapshot(site)) == (1, stock)
    assert "toy/calc.py:5: conflict" in result.out


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--patch", "absent.patch"], "cannot read the patch absent.patch"),
        (["--patch", "."], "holds no *.patch"),
        (["--base", "."], "go with --patch"),
        (["--patch", "x", "--fix", "y"], "--fix cannot go with it"),
        (["--onto", "main"], "for a series on a git clone"),
        (["--python", "python"], "but not both"),
    ],
)
def test_bad_usage(backpatch, site, monkeypatch, arguments, message):
    monkeypatch.chdir(site)
    result = backpatch("apply", site, *arguments)
    assert result.status == 2
    assert message in result.err


def test_a_folder_is_read_as_add_reads_it(backpatch, site, tmp_path):
    folder = write_folder(tmp_path / "patches", {"0000-cover-letter.patch": b"Subject: Hello\n"})
    double_patch(folder)
    (folder / "half.patch.gz").write_bytes(gzip.compress(half_patch(tmp_path).read_bytes()))
    assert states(backpatch("apply", site, "--patch", folder, "--json")) == ["applied"] * 2


def test_a_quilt_series_gives_the_level(backpatch, site, tmp_path):
    write_patch(tmp_path, "new.patch", {}, {"deep/toy/new.py": "1\n"})
    (tmp_path / "series").write_text("new.patch -p2\n")
    assert backpatch("apply", site, "--patch", tmp_path / "series").status == 0
    assert (site / "toy/new.py").exists()
