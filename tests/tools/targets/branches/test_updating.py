import subprocess
import sys

import pytest

from backpatch.targets.branches import updating
from tests.tools.toy import BUGGY, FIXED

BRANCH = "backpatch/v1.0"
BUNDLE = "Bundle the code that the backported fixes call"


def add_second_fix(toy):
    toy.add_fix("half", {"toy/calc.py": FIXED}, {"toy/calc.py": FIXED.replace("x / 2", "x // 2")})


def results(done):
    return {row["branch"]: row["result"] for row in done.json["branches"]}


def test_each_tag_that_needs_a_fix_gets_a_branch(backpatch, clone):
    done = backpatch("apply", clone.root, "--json")
    assert done.status == 0
    assert list(results(done).values()) == ["created", "created", "skipped"]
    assert list(clone.branches()) == [BRANCH, "backpatch/v1.1", "main"]
    assert clone.subjects(f"v1.0..{BRANCH}") == [BUNDLE, "Fix it"]
    assert clone.git("show", "backpatch/v1.1:toy/calc.py").endswith(FIXED.rstrip())
    assert clone.git("show", f"{BRANCH}:toy/_backpatch/__init__.py") == "HELPS = True"
    told = clone.git("log", "-1", "--format=%an <%ae>|%b|%(trailers:key=Link,valueonly)", BRANCH)
    assert told.startswith("A <a@example.org>|Why.\n\nLink: ")
    assert told.endswith("|https://example.org/toy/pull/1")
    assert clone.git("fsck", "--strict") == ""


def test_a_dirty_clone_keeps_its_work_tree_index_and_head(apply, clone):
    (clone.root / "toy/calc.py").write_text("staged")
    clone.git("add", "-A")
    (clone.root / "toy/calc.py").write_text("not staged")
    (clone.root / ".git/index.lock").touch()
    before = clone.snapshot()
    assert apply().status == 0
    after = clone.snapshot()
    assert {path: after[path] for path in before} == before
    added = {path.relative_to(clone.root / ".git").parts[0] for path in after.keys() - before}
    assert added == {"objects", "refs", "logs"}


def test_a_dry_run_and_a_second_run_write_nothing(apply, clone):
    before = clone.snapshot()
    planned = apply("--dry-run")
    assert "would create" in planned.out
    assert clone.snapshot() == before
    apply()
    assert clone.branches()[BRANCH][:12] in planned.out
    before, again = clone.snapshot(), apply()
    assert (again.status, clone.snapshot()) == (0, before)
    assert "unchanged" in again.out


@pytest.mark.parametrize("options", [["--bare"], ["--depth=1", "--branch=v1.0"]])
def test_other_clones_get_the_same_commits(backpatch, apply, clone, tmp_path, monkeypatch, options):
    other = clone.copy(tmp_path / "other", *options)
    apply()
    monkeypatch.setenv("GIT_COMMITTER_NAME", "Another")
    monkeypatch.setenv("GIT_COMMITTER_DATE", "1800000000 -0800")
    done = backpatch("apply", other.root)
    assert done.status == 0
    assert other.branches()[BRANCH] == clone.branches()[BRANCH]
    assert ("git fetch --depth 1 origin --tags" in done.err) == ("--depth=1" in options)


def test_commit_hooks_signing_and_filters_play_no_part(apply, clone, tmp_path):
    expected = apply("--dry-run", "--json").json["branches"][0]["commit"]
    for hook in ("pre-commit", "commit-msg", "prepare-commit-msg"):
        (tmp_path / hook).write_text("#!/bin/sh\nexit 1\n")
        (tmp_path / hook).chmod(0o755)
    (tmp_path / ".gitconfig").write_text(
        f"[core]\nhooksPath = {tmp_path}\nautocrlf = true\n[commit]\ngpgSign = true\n"
        "[gpg]\nprogram = false\n[user]\nuseConfigOnly = true\n[color]\nui = always\n"
    )
    assert apply().status == 0
    assert clone.branches()[BRANCH] == expected


def test_a_hook_that_guards_refs_is_obeyed(apply, clone):
    hook = clone.root / ".git/hooks/reference-transaction"
    hook.parent.mkdir()
    hook.write_text("#!/bin/sh\necho no new branches >&2\nexit 1\n")
    hook.chmod(0o755)
    done = apply()
    assert (done.status, list(clone.branches())) == (2, ["main"])
    assert "no new branches" in done.out


def test_a_changed_series_rebuilds_the_branch(apply, clone, toy):
    apply()
    first = clone.branches()[BRANCH]
    add_second_fix(toy)
    assert results(apply("--json")) == {BRANCH: "updated"}
    assert clone.subjects(f"v1.0..{BRANCH}") == [BUNDLE, "Fix it", "Fix it"]
    assert clone.git("rev-parse", f"{BRANCH}@{{1}}") == first
    assert "It no longer has half." in apply("--fix", "double").out
    assert clone.branches()[BRANCH] == first


def test_commits_on_top_are_kept(apply, clone, toy):
    apply()
    clone.commit_on(BRANCH, "Our own tweak", {"notes": "ours"})
    before, done = clone.branches(), apply()
    assert done.status == 0
    assert "1 commit by others" in done.out
    add_second_fix(toy)
    done = apply()
    assert (done.status, clone.branches()) == (1, before)
    assert "Our own tweak (Some One)" in done.out
    clone.git("branch", "-m", BRANCH, "mine")  # as the message advises
    assert apply().status == 0


@pytest.mark.parametrize("rewrite", ["amend", "insert", "merge"])
def test_a_rewritten_branch_is_left_alone(apply, clone, toy, rewrite):
    apply()
    ours = clone.branches()[BRANCH]
    clone.git("switch", BRANCH)
    if rewrite == "amend":
        (clone.root / "toy/calc.py").write_text(FIXED + "# amended\n")
        clone.git("commit", "-a", "--amend", "--no-edit")
    else:
        clone.git("reset", "--hard", "HEAD~")
        clone.commit("Theirs", {"notes": "theirs"})
        clone.git("cherry-pick" if rewrite == "insert" else "merge", ours)
    clone.git("switch", "main")
    add_second_fix(toy)
    before = clone.branches()
    assert results(apply("--json")) == {BRANCH: "refused"}
    assert clone.branches() == before


def test_a_branch_that_only_shares_the_name(backpatch, clone):
    clone.commit_on(BRANCH, "Made by hand", {}, start="v1.0")
    clone.git("branch", "backpatch/v1.1", "v1.1")
    done = backpatch("apply", clone.root, "--json")
    assert list(results(done).values()) == ["refused", "updated", "skipped"]


@pytest.mark.parametrize("where", ["here", "linked", "rebasing"])
def test_a_checked_out_branch_is_never_moved(apply, clone, toy, tmp_path, where):
    apply()
    folder = tmp_path / "linked" if where == "linked" else clone.root
    clone.git(*(["worktree", "add", folder] if where == "linked" else ["switch"]), BRANCH)
    if where == "rebasing":
        clone.git("-c", "sequence.editor=echo break >", "rebase", "-i", "v1.0")
    assert apply().status == 0
    add_second_fix(toy)
    before, done = clone.branches(), apply()
    assert (done.status, clone.branches()) == (1, before)
    assert f"{folder} has it checked out" in done.out


@pytest.mark.parametrize("exists", [False, True])
def test_a_branch_that_moves_meanwhile_is_not_overwritten(apply, clone, toy, monkeypatch, exists):
    if exists:
        apply()
        add_second_fix(toy)
    judge = updating._judge

    def judge_then_lose_the_race(*arguments):
        verdict = judge(*arguments)
        clone.git("branch", "-f", BRANCH, "main")
        return verdict

    monkeypatch.setattr(updating, "_judge", judge_then_lose_the_race)
    done = apply()
    assert done.status == 2
    assert "Someone moved" in done.out
    assert clone.branches()[BRANCH] == clone.branches()["main"]


def test_a_conflict_on_one_tag_does_not_stop_the_others(backpatch, clone):
    clone.commit_on("drift", "Drift", {"toy/calc.py": BUGGY.replace("x + 2", "2 + x")}, "v1.0")
    clone.git("tag", "-f", "v1.0", "drift")
    done = backpatch("apply", clone.root)
    assert done.status == 1
    assert "toy/calc.py: hunk 1 of 1" in done.out
    assert list(clone.branches()) == ["backpatch/v1.1", "drift", "main"]


def test_help_does_not_load_gitpython():
    code = "import sys, backpatch.cli as c; c.main(['apply', '-h']); sys.exit('git' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_skip_leaves_a_fix_off_the_branch(apply, toy):
    toy.add_fix("greet", {}, {"toy/greet.py": "1\n"})
    fixes = apply("--skip", "double", "--json").json["branches"][0]["fixes"]
    assert [each["fix"] for each in fixes] == ["greet"]
