"""A folder of patches is a state to reach."""

import json

import pytest

from tests.tools.targets.folder.support import (
    CALC,
    assert_records_are_true,
    snapshot,
    unpack,
    write_patch,
)

STOCK = "".join(f"n{number} = {number}\n" for number in range(20))


def negated(*numbers):
    text = STOCK
    for number in numbers:
        text = text.replace(f" = {number}\n", f" = -{number}\n")
    return text


@pytest.fixture
def site(tmp_path):
    return unpack(tmp_path / "numbers", files={CALC: STOCK})


@pytest.fixture
def put(tmp_path):
    (tmp_path / "mine").mkdir()
    return lambda name, *numbers: write_patch(
        tmp_path / "mine", name, {CALC: STOCK}, {CALC: negated(*numbers)}
    )


@pytest.fixture
def apply(backpatch, site, tmp_path):
    return lambda *flags: backpatch("apply", site, "--patch", tmp_path / "mine", *flags)


def states(result):
    assert result.status == 0, result.err
    results = result.json["folders"][0]["results"]
    return {each["name"].rpartition("/")[2]: each["state"] for each in results}


def test_sync_follows_every_change_to_the_folder(backpatch, site, put, apply):
    stock = snapshot(site)
    files = [put("1.patch", 1), put("2.patch", 3), put("3.patch", 15)]
    assert set(states(apply("--sync", "--json")).values()) == {"applied"}
    assert not apply("--sync", "--json").json["written"]
    files[0].unlink()
    files[1:] += [put("3.patch", 10), put("4.patch", 11)]
    before = snapshot(site)
    assert "would be removed" in apply("--sync", "--dry-run").out
    assert snapshot(site) == before
    assert states(apply("--sync", "--json")) == {
        "1.patch": "removed",
        "2.patch": "already applied",
        "3.patch": "updated",
        "4.patch": "applied",
    }
    assert (site / CALC).read_text() == negated(3, 10, 11)
    assert_records_are_true(site)
    for file in files:
        file.unlink(missing_ok=True)
    assert apply().status == 2
    assert apply("--sync").status == 0
    assert snapshot(site) == stock


@pytest.mark.parametrize("revised", [(15,), (1,), (1, 8, 15)])
@pytest.mark.parametrize("how", ["in place", "renamed", "elsewhere", "by 0.1.0"])
def test_a_revised_patch_never_stacks_on_its_old_self(backpatch, site, put, apply, how, revised):
    old = put("1.patch", 1, 8)
    apply()
    old.unlink()
    folder = put("2.patch" if how == "renamed" else "1.patch", *revised).parent
    if how == "elsewhere":
        folder = folder.rename(folder.with_name("other"))
    if how == "by 0.1.0":
        state = json.loads((site / ".backpatch/state.json").read_text())
        del state["layers"][0]["source"]
        (site / ".backpatch/state.json").write_text(json.dumps(state))
    result = backpatch("apply", site, "--patch", folder)
    assert "--sync" in result.err
    assert (site / CALC).read_text() == negated(1, 8)
    assert backpatch("apply", site, "--patch", folder, "--sync").status == 0
    assert (site / CALC).read_text() == negated(*revised)


def test_a_reworded_patch_is_not_a_revised_one(put, apply):
    file = put("1.patch", 1)
    apply()
    file.write_bytes(file.read_bytes().replace(b"Subject: [PATCH]", b"Subject: [PATCH] Now:"))
    assert states(apply("--json")) == {"1.patch": "already applied"}


def test_a_removed_patch_is_pointed_out(put, apply):
    put("1.patch", 1)
    gone = put("2.patch", 15)
    apply()
    gone.unlink()
    result = apply()
    assert result.status == 0
    assert "2.patch is still applied, and its folder no longer lists it. --sync" in result.err


def test_a_removed_patch_is_pointed_out_after_the_project_has_moved(
    backpatch, site, put, tmp_path, monkeypatch
):
    put("1.patch", 1)
    put("2.patch", 15)
    monkeypatch.chdir(tmp_path)
    backpatch("apply", site, "--patch", "mine")
    (tmp_path / "moved").mkdir()
    ((tmp_path / "mine").rename(tmp_path / "moved/mine") / "2.patch").unlink()
    monkeypatch.chdir(tmp_path / "moved")
    assert "2.patch is still applied" in backpatch("apply", site, "--patch", "mine").err


def test_sync_writes_nothing_on_a_conflict_or_over_an_edit(site, put, apply):
    put("1.patch", 1)
    apply()
    write_patch(put("1.patch", 2).parent, "2.patch", {CALC: "other\n"}, {CALC: "x\n"})
    before = snapshot(site)
    assert (apply("--sync").status, snapshot(site)) == (1, before)
    (site / CALC).write_text(negated(1) + "mine = 1\n")
    assert "have been edited" in apply("--sync").err
    assert "mine" in (site / CALC).read_text()


def test_patches_on_stock_combine_across_runs(backpatch, site, put):
    backpatch("apply", site, "--patch", put("1.patch", 5))
    assert "combined" in backpatch("apply", site, "--patch", put("2.patch", 6)).out
    assert (site / CALC).read_text() == negated(5, 6)


def test_fuzz_is_only_on_request(site, put, apply):
    put("1.patch", 8)
    (site / CALC).write_text(negated(5))
    assert "--fuzz" in apply().err
    assert "hunk 1 went in at line 9, with fuzz 1" in apply("--fuzz").out
    assert (site / CALC).read_text() == negated(5, 8)
    assert states(apply("--fuzz", "--sync", "--json")) == {"1.patch": "already applied"}


def test_a_patch_may_build_on_one_of_two_that_were_combined(site, put, apply):
    put("1.patch", 5)
    folder = put("2.patch", 7).parent
    write_patch(folder, "3.patch", {CALC: negated(7)}, {CALC: negated(7, 8)})
    assert apply().status == 0
    assert (site / CALC).read_text() == negated(5, 7, 8)


def test_numbers_that_sort_unlike_their_names_are_pointed_out(put, apply):
    put("2-a.patch", 1)
    late = put("10-b.patch", 15)
    assert "10 comes before 2" in apply("--dry-run").err
    late.rename(late.with_name("3-b.patch"))
    assert "warning" not in apply().err


@pytest.mark.parametrize("name", ["2.patch.txt", "2-fix", "more/2.patch"])
def test_a_patch_that_the_folder_passes_over_is_pointed_out(put, apply, name):
    folder = put("1.patch", 1).parent
    (folder / "README.md").write_text("Our patches.\n")
    assert "warning" not in apply().err
    (folder / name).parent.mkdir(exist_ok=True)
    put("2.patch", 15).rename(folder / name)
    assert name in apply("--sync").err


def test_a_patch_that_sync_could_not_take_off_is_pointed_out(site, put, apply):
    put("1.patch", 1)
    put("2.patch", 15)
    (site / CALC).write_text(negated(1))
    for _ in range(2):
        first, second = apply("--sync", "--json").json["folders"][0]["results"]
        assert ("--sync" in first["detail"], second["detail"]) == (True, "")


def test_a_patch_that_is_wholly_excluded_is_skipped_among_others(site, put, apply):
    folder = put("2.patch", 1).parent
    write_patch(folder, "1.patch", {"tests/t.py": "a\n"}, {"tests/t.py": "b\n"})
    assert "skipped" in apply("--exclude", "tests/*").out
    assert (site / CALC).read_text() == negated(1)
    assert "leaves nothing" in apply("--exclude", "*").err


@pytest.mark.parametrize(
    ("old", "new", "revised"),
    [
        ("01-a.patch", "02-a.patch", (15,)),
        ("a.patch", "a-v2.patch", (15,)),
        ("0001-a.patch", "v2-0001-a.patch", (15,)),
        ("a.patch", "b.patch", (1, 15)),
    ],
)
def test_a_renamed_single_patch_never_stacks_on_its_old_self(
    backpatch, site, put, old, new, revised
):
    file = put(old, 1, 8)
    backpatch("apply", site, "--patch", file)
    if "v2" not in new:
        file.unlink()
    assert "--sync" in backpatch("apply", site, "--patch", put(new, *revised)).err
    assert (site / CALC).read_text() == negated(1, 8)


@pytest.mark.parametrize("names", [("1.patch", "2.patch"), ("CVE-1.patch", "CVE-2.patch")])
def test_patches_that_are_deleted_after_use_stack_with_a_warning(backpatch, site, put, names):
    for name, number in zip(names, (1, 15)):
        result = backpatch("apply", site, "--patch", file := put(name, number))
        file.unlink()
    assert f"{names[0]} is still applied" in result.err
    assert (site / CALC).read_text() == negated(1, 15)


def test_a_patch_deep_under_a_quilt_series_never_stacks_on_its_old_self(site, put, apply, tmp_path):
    (tmp_path / "mine/a/b").mkdir(parents=True)
    for name, number in ("a/b/x.patch", 1), ("a/b/y.patch", 15):
        put(name, number)
        (tmp_path / "mine/series").write_text(name)
        result = apply()
    assert (result.status, (site / CALC).read_text()) == (1, negated(1))
