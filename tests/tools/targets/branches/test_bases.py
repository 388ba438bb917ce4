import pytest

from tests.tools.toy import BUGGY, FIXED, SERIES

BUNDLE = "Bundle the code that the backported fixes call"


@pytest.fixture
def onto(backpatch, clone):
    clone.commit_on("team", "Team's own", {"toy/calc.py": "# Ours.\n\n\n" + BUGGY}, start="v1.1")
    return lambda *options: backpatch("apply", clone.root, "--onto", "team", *options)


@pytest.mark.parametrize("release", ["1.1", "v1.1", "toy==1.1", ">1.0,<2"])
def test_release_narrows_the_tags(backpatch, clone, release):
    done = backpatch("apply", clone.root, "--release", release, "--dry-run", "--json")
    assert [row["branch"] for row in done.json["branches"]] == ["backpatch/v1.1"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--release", "7.0"], "does not cover 7.0"),
        (["--release", "other==1.0"], "is not a release of toy"),
        (["--release", "1.1"], "has no tag v1.1. Get it with `git fetch origin tag v1.1`"),
        (["--release", ""], "--release is empty"),
        (["--project", "toy==7.0"], "does not cover toy==7.0"),
        (["--fix", "triple"], "has no fix 'triple'"),
        (["--onto", "nowhere"], "has no branch 'nowhere'"),
        (["--onto", "main", "--release", "<2"], "descends from v2.0, which --release leaves out"),
    ],
)
def test_bad_input_is_named(backpatch, clone, options, message):
    clone.git("tag", "-d", "v1.1")
    done = backpatch("apply", clone.root, *options)
    assert (done.status, list(clone.branches())) == (2, ["main"])
    assert message in done.err


def test_the_project_is_found_by_its_package_and_not_by_its_tags(backpatch, clone, toy):
    toy.write("patches/other/series.toml", 'format = 1\nproject = "other"\nrevision = 1\n')
    assert backpatch("apply", clone.root, "--dry-run", "--json").json["project"] == "toy"
    toy.write("patches/toy/series.toml", 'package = "elsewhere"\n' + SERIES)
    assert "does not look like a clone of" in backpatch("apply", clone.root).err
    assert backpatch("apply", clone.root, "--project", "toy", "--dry-run").status == 0


def test_git_is_never_sent_to_another_repository(backpatch, clone, tmp_path, monkeypatch):
    (clone.root / "toy/.git").mkdir()
    assert "is not the top of a git clone" in backpatch("apply", clone.root / "toy").err
    monkeypatch.setenv("GIT_DIR", str(tmp_path))
    assert "GIT_DIR" in backpatch("apply", clone.root).err


def test_onto_builds_on_a_teams_branch_and_leaves_it_alone(onto, clone):
    clone.git("switch", "team")
    team, done = clone.branches()["team"], onto("--json")
    assert (done.status, done.json["branches"][0]["release"]) == (0, "1.1")
    assert clone.branches()["team"] == team
    assert clone.subjects("v1.1..backpatch/team") == ["Team's own", BUNDLE, "Fix it"]
    assert clone.git("show", "backpatch/team:toy/calc.py") == "# Ours.\n\n\n" + FIXED.rstrip()


@pytest.mark.parametrize("start", [None, "v1.1"], ids=["advanced", "rewritten"])
def test_onto_follows_a_moved_branch(onto, clone, start):
    onto()
    clone.commit_on("team", "Later", {"notes": "later"}, start)
    assert onto().status == 0
    assert clone.git("rev-parse", "backpatch/team~2") == clone.branches()["team"]


def test_a_moved_branch_does_not_cost_a_commit_on_top(onto, clone):
    onto()
    clone.commit_on("backpatch/team", "On top", {})
    clone.commit_on("team", "Later", {})
    before, done = clone.branches(), onto()
    assert (done.status, clone.branches()) == (1, before)
    assert "On top" in done.out


def test_after_a_merge_only_what_is_new_is_added(onto, clone, toy):
    toy.add_fix("shift", {"toy/calc.py": FIXED}, {"toy/calc.py": FIXED.replace("* 2", "<< 1")})
    onto()
    clone.git("branch", "-f", "team", "backpatch/team")
    done = onto()
    assert done.status == 0
    assert "unchanged" in done.out
    toy.write("patches/toy/helpers/__init__.py", "HELPS = 2\n")
    toy.add_fix("new", {}, {"toy/new.py": "NEW = 1\n"})
    assert onto().status == 0
    assert clone.subjects("team..backpatch/team") == [BUNDLE, "Fix it"]
    manifest = clone.git("show", "backpatch/team:toy/_backpatch/applied.json")
    assert all(fix_id in manifest for fix_id in ("double", "shift", "new"))


def test_a_shallow_branch_needs_its_release_named(backpatch, onto, clone, tmp_path):
    shallow = clone.copy(tmp_path / "shallow", "--depth=1", "--branch=team")
    command = ("apply", shallow.root, "--onto", "origin/team")
    assert "--release VERSION" in backpatch(*command).err
    assert backpatch(*command, "--release", "1.1").status == 0
    assert shallow.subjects("team..backpatch/team") == [BUNDLE, "Fix it"]


def test_a_revised_fix_does_not_stack_on_the_one_that_a_team_merged(onto, clone, toy):
    onto()
    clone.git("switch", "team")
    clone.git("merge", "--ff-only", "backpatch/team")
    (variant,) = toy.root.glob("patches/toy/double/*.patch")
    old, new = {"toy/__init__.py": ""}, {"toy/__init__.py": "SAFE = True\n"}
    toy.write_patch(f"double/{variant.name}", old, new)
    done, merged = onto(), clone.branches()["team"]
    assert (done.status, f"git revert {merged[:12]}" in done.out) == (1, True)
    clone.git("revert", "--no-edit", merged)
    assert onto().status == 0
    assert "x + 2" in clone.git("show", "backpatch/team:toy/calc.py")
