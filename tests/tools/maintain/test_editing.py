import shutil

import pytest

from backpatch.diff import read_patch
from tests.tools.clones import Clone, use_awkward_settings
from tests.tools.maintain.support import (
    CALC,
    DRIFTED,
    FLOORED,
    GREET,
    REWRITTEN,
    fix,
    patched,
    project,
    publish,
    ranges,
    results,
    snapshot,
)
from tests.tools.toy import BUGGY, FIXED, patch_text


@pytest.fixture
def edit(toy, backpatch):
    def open_release(version, status=0):
        run = backpatch("edit", version)
        assert run.status == status, run.err
        return Clone(toy.root / run.out.strip())

    return open_release


def change(checkout, old, new, path=CALC):
    text = (checkout.root / path).read_text()
    assert old in text
    (checkout.root / path).write_text(text.replace(old, new))


def test_saving_with_no_change_changes_no_byte(toy, edit, ok, tmp_path):
    (tmp_path / ".gitconfig").write_text("[core]\nautocrlf = true\n[diff]\nnoprefix = true\n")
    toy.add_fix("floor", {CALC: FIXED}, {CALC: FLOORED})
    stored = toy.root / "patches/toy/floor/1.0.patch"
    stored.write_bytes(b"Prose only.  \n\n" + stored.read_bytes().partition(b"---\n\n")[2])
    before, checkout = snapshot(toy), edit("1.1")
    assert checkout.subjects("stock..") == [
        "Add the files that the fixes bundle",
        "Fix it",
        "floor",
    ]
    assert checkout.git("log", "-1", "--format=%an", "HEAD~") == "A"
    assert checkout.git("status", "--short") == ""
    assert "Nothing changed" in ok("save").err
    checkout.git("rebase", "--force-rebase", "stock")
    ok("save", checkout.root)
    assert snapshot(toy) == before


def test_an_edit_reaches_the_releases_that_share_the_patch(toy, edit, ok, monkeypatch):
    checkout = edit("1.1")
    change(checkout, "x * 2", "2 * x")
    (checkout.root / "scratch.py").touch()
    monkeypatch.chdir(checkout.root / "toy")
    run = ok("save")
    assert "also for 1.0" in run.out
    assert "until you `git add` them: scratch.py" in run.err
    assert ranges("double") == {"double/1.0.patch": ">=1.0,<=1.1"}
    assert patched(toy, "1.0") == BUGGY.replace("x + 2", "2 * x")
    assert (project().series.revision, checkout.git("status", "--short")) == (4, "?? scratch.py")


@pytest.mark.parametrize(("old", "flags"), [("Moved", []), ("x * 2", ["--this-release"])])
def test_an_edit_for_one_release_splits_the_patch(toy, edit, ok, old, flags):
    change(edit("1.1"), old, f"({old})")
    assert "not changed for 1.0" in ok("save", *flags).out
    assert ranges("double") == {"double/1.0.patch": "==1.0", "double/1.1.patch": "==1.1"}
    assert (patched(toy, "1.0"), f"({old})" in patched(toy, "1.1")) == (FIXED, True)


def test_a_patch_that_loses_its_base_is_named_after_its_first_release(toy, edit, ok):
    ok("drop", "double")
    toy.write("d.patch", patch_text({CALC: BUGGY}, {CALC: FIXED}))
    ok("add", "d.patch", "--release", "1.0", "--affects", "<2")
    ok("port")
    first, second = edit("1.0"), edit("1.1")
    change(first, "x * 2", "2 * x")
    first.git("commit", "-a", "--amend", "-m", "Reworded", "-m", "Backpatch-Fix: d")
    ok("save", first.root, "--this-release")

    assert ranges("d") == {"d/1.0.patch": "==1.0", "d/1.1.patch": "==1.1"}
    assert [str(variant.base) for variant in fix("d").variants] == ["1.0", "1.1"]
    assert ("2 * x" in patched(toy, "1.0"), patched(toy, "1.1").count("x * 2")) == (True, 1)
    assert "Nothing changed" in ok("save", second.root).err


def test_fixups_new_commits_and_new_messages(toy, edit, ok):
    toy.add_fix("floor", {CALC: FIXED}, {CALC: FLOORED})
    checkout = edit("1.0")
    checkout.git("commit", "--amend", "-m", "Round down", "-m", "Backpatch-Fix: floor")
    checkout.commit("Say hello", {"toy/greet.py": "HELLO = 1\n"})
    checkout.commit("fixup! Fix it", {CALC: FLOORED.replace("x * 2", "2 * x")})
    assert list(results(ok("save", "--json")).values()) == ["updated", "updated", "added"]
    assert patched(toy, "1.0", fix_ids=["double"]) == BUGGY.replace("x + 2", "2 * x")
    assert patched(toy, "1.0") == FLOORED.replace("x * 2", "2 * x")
    assert ranges("say-hello") == {"say-hello/1.0.patch": "==1.0"}
    message = read_patch(toy.root / "patches/toy/floor/1.0.patch").commits[0].message
    assert (message.subject, message.body, message.author) == (
        "Round down",
        "",
        "A <a@example.org>",
    )


def test_uncommitted_edits_need_one_plain_owner(toy, edit, ok, refused):
    checkout = edit("1.0")
    (checkout.root / "toy/__init__.py").write_text("A = 1\n")
    assert "not clear which fix" in refused("save")
    assert "work that is not saved" in refused("edit", "1.0")
    ok("save", "--fix", "constant")
    assert patched(toy, "1.0", "toy/__init__.py", ["constant"]) == "A = 1\n"
    assert edit("1.0").subjects("HEAD~..") == ["constant"]


@pytest.mark.parametrize("with_git", [False, True])
def test_a_conflict_is_git_s_kind_and_saving_moves_on(toy, edit, ok, refused, file, with_git):
    ok("add", file("greet.patch", GREET), "-r", "1.1")
    publish(toy, "1.2", REWRITTEN)
    checkout = edit("1.2", status=1)
    assert checkout.git("status", "--short") == f"UU {CALC}"
    stages = [f"{checkout.git('show', f':{number}:{CALC}')}\n" for number in (2, 3)]
    assert stages == [REWRITTEN, f"# Moved down a line.\n{FIXED}"]
    assert "still has a conflict" in refused("save", status=1)
    checkout.git("add", CALC)
    assert "still has a conflict" in refused("save", status=1)
    (checkout.root / CALC).write_text(REWRITTEN.replace("x, 2", "x, x"))
    if with_git:
        checkout.git("commit", "--all", "--no-edit")
    first = ok("save", "--json")
    assert results(first) == {("double", "1.2"): "ported"}
    assert [each["result"] for each in first.json["pending"]] == ["widened"]
    assert b"From: A <a@example.org>" in (toy.root / "patches/toy/double/1.2.patch").read_bytes()
    ok("save")
    assert patched(toy, "1.2") == REWRITTEN.replace("x, 2", "x, x")
    assert ranges("greet") == {"greet/1.1.patch": ">=1.1,<=1.2"}


def test_a_skipped_fix_is_not_recorded(toy, edit, refused):
    publish(toy, "1.2", REWRITTEN)
    edit("1.2", status=1).git("cherry-pick", "--skip")
    assert "`backpatch drop double toy==1.2 --upstream`" in refused("save", status=0)


def test_hunks_for_unpublished_files_survive_a_port_and_an_edit(toy, edit, ok):
    test = "tests/test_calc.py"
    toy.write_patch("double/1.0.patch", {CALC: BUGGY, test: "a\n"}, {CALC: FIXED, test: "b\n"})
    publish(toy, "1.2", DRIFTED)
    checkout = edit("1.2")
    ok("save")
    change(checkout, "x * 2", "2 * x")
    ok("save")
    assert f"b/{test}" in read_patch(toy.root / "patches/toy/double/1.2.patch").paths()


def test_saves_that_would_lose_something_are_refused(toy, edit, ok, refused):
    toy.add_fix("greet", {}, {"toy/greet.py": "HELLO = 1\n"})
    checkout = edit("1.0")
    head = checkout.git("rev-parse", "HEAD")
    change(checkout, "True", "False", "toy/_backpatch/__init__.py")
    assert "belongs to a bundle" in refused("save", "--fix", "double")
    checkout.git("reset", "--hard", f"{head}~")
    assert "`backpatch drop greet toy==1.0`" in refused("save")
    checkout.git("reset", "--hard", f"{head}~2")
    checkout.git("cherry-pick", head, f"{head}~")
    assert "not in the series' order" in refused("save")
    checkout.git("reset", "--hard", head)
    toy.write("patches/toy/greet/1.0.patch", patch_text({}, {"toy/greet.py": "HELLO = 2\n"}))
    assert "greet has changed in the workspace" in refused("save")


def test_a_copied_workspace_saves_into_the_copy(toy, edit, ok, tmp_path, monkeypatch):
    change(edit("1.0"), "x * 2", "2 * x")
    before = snapshot(toy)
    monkeypatch.chdir(shutil.copytree(toy.root, tmp_path / "copy"))
    ok("save")
    assert (snapshot(toy), fix("double").id, project().series.revision) == (before, "double", 4)


def test_other_folders_are_left_alone(toy, refused, file):
    folder = file("notes.txt", "mine").parent
    assert "is not empty" in refused("edit", "1.0", "-o", folder)
    assert "not a checkout" in refused("save", folder)
    assert "several releases" in refused("edit", "toy")
    assert "no checkout here" in refused("save")


@pytest.mark.parametrize("committed", [False, True])
def test_a_new_file_that_gitignore_matches_is_saved(toy, edit, ok, file, committed):
    publish(toy, "1.2", more={".gitignore": "*.json\n"})
    ok("port", "1.2", "--no-probes")
    ok("add", file("greet.patch", GREET), "-r", "1.2")
    checkout = edit("1.2")
    for path in ("toy/table.json", "notes.json", "toy/calc.py.orig"):
        (checkout.root / path).write_text("{}\n")
    change(checkout, "x * 2", "2 * x")
    if committed:
        checkout.commit("fixup! Fix it", {})
    said = ok("save").err
    assert "saved too: toy/table.json\n" in said
    assert "`git add` them: notes.json " in said
    assert patched(toy, "1.2", "toy/table.json", ["double"]) == "{}\n"


def test_a_file_that_only_left_the_index_is_not_new(toy, edit, ok):
    checkout = edit("1.0")
    checkout.git("rm", "--cached", "toy/calc.py")
    assert "New in the package" not in ok("save").err
    checkout.git("rm", "--cached", "toy/calc.py")
    change(checkout, "x * 2", "2 * x")
    assert "New in the package" not in ok("save").err
    assert "2 * x" in patched(toy, "1.0", "toy/calc.py", ["double"])


@pytest.mark.parametrize("git_command", [None, "add", "commit"])
def test_a_clone_inside_the_package_is_refused_by_name(toy, edit, ok, refused, git_command):
    checkout = edit("1.0")
    checkout.git("init", "toy/vendored")
    Clone(checkout.root / "toy/vendored").commit("Start", {"table.py": "ROWS = 1\n"})
    change(checkout, "x * 2", "2 * x")
    if git_command:
        checkout.git("add", "toy/vendored")
    if git_command == "commit":
        checkout.git("commit", "-am", "fixup! Fix it")
    assert "toy/vendored is a git repository of its own" in refused("save")
    shutil.rmtree(checkout.root / "toy/vendored/.git")
    if git_command:
        checkout.git("rm", "-f", "--cached", "toy/vendored")
    if git_command == "commit":
        checkout.git("commit", "--amend", "--no-edit")
    ok("save")
    assert patched(toy, "1.0", "toy/vendored/table.py") == "ROWS = 1\n"


@pytest.mark.parametrize("mark", ["--assume-unchanged", "--skip-worktree"])
def test_an_edit_that_git_is_told_to_overlook_is_saved(toy, edit, ok, mark):
    checkout = edit("1.0")
    checkout.git("update-index", mark, "toy/calc.py")
    change(checkout, "x * 2", "2 * x")
    ok("save")
    assert "2 * x" in patched(toy, "1.0", "toy/calc.py", ["double"])


def test_fix_names_a_new_commit(toy, edit, ok):
    edit("1.0").commit("Say hello to all", {"toy/greet.py": "HELLO = 1\n"})
    assert results(ok("save", "--fix", "greet", "--json")) == {("greet", "1.0"): "added"}


@pytest.mark.parametrize(
    ("code", "warning"), [("Client()", "`Client` is not defined"), ("(x", "it does not parse")]
)
def test_a_mistake_that_an_edit_brings_in_is_pointed_out(edit, ok, code, warning):
    change(edit("1.0"), "x * 2", code)
    assert f"warning: {CALC}:5: {warning}" in ok("save").out


@pytest.mark.parametrize(
    ("name", "place"),
    [
        ("GIT_WORK_TREE", "."),
        ("GIT_INDEX_FILE", ".git/index"),
        ("GIT_OBJECT_DIRECTORY", ".git/objects"),
        ("GIT_COMMON_DIR", ".git"),
    ],
)
def test_git_variables_never_lead_to_another_repository(
    toy, ok, tmp_path, monkeypatch, name, place
):
    mine = Clone.of_toy(tmp_path / "mine")
    before = mine.snapshot()
    monkeypatch.setenv(name, str(mine.root / place))
    change(Clone(toy.root / ok("edit", "1.0").out.strip()), "x * 2", "2 * x")
    ok("save")
    assert (mine.snapshot(), "2 * x" in patched(toy, "1.0")) == (before, True)


@pytest.mark.parametrize(
    ("line", "bundles"),
    [("from toy._backpatch import A", ("helpers",)), ("# as in toy._backpatch", ())],
)
def test_a_new_fix_gets_the_bundle_that_it_imports(edit, ok, line, bundles):
    edit("1.0").commit("Hook", {"toy/hook.py": f"{line}\n"})
    assert "--affects RANGE" in ok("save").err
    assert fix("hook").bundles == bundles


def test_a_new_library_is_pointed_out_and_not_saved(toy, ok):
    (toy.root / ok("edit", "1.0").out.strip() / "toy/fast.so").write_bytes(b"\0")
    saved = ok("save", "--json")
    assert "`git add` them: toy/fast.so" in saved.err
    assert saved.json["changed"] == []


def test_a_failing_global_hook_does_not_stop_edit_or_save(toy, ok, tmp_path, monkeypatch):
    use_awkward_settings(tmp_path / "hooks", monkeypatch)
    calc = toy.root / ok("edit", "1.0").out.strip() / "toy/calc.py"
    calc.write_text(calc.read_text().replace("x * 2", "2 * x"))
    ok("save")
    assert "2 * x" in patched(toy, "1.0")


@pytest.mark.parametrize("command", [["save"], ["edit", "1.0"]])
def test_a_commit_that_head_has_left_behind_is_kept(edit, refused, command):
    checkout = edit("1.0")
    checkout.commit("Mine", {"toy/mine.py": "a = 1\n"})
    checkout.git("checkout", "--quiet", "HEAD~1")
    assert "`git switch fixes`" in refused(*command)
    assert checkout.subjects("HEAD..fixes") == ["Mine"]


@pytest.mark.parametrize("command", [["save"], ["edit", "1.0"]])
def test_a_change_that_is_only_staged_is_kept(edit, refused, command):
    checkout = edit("1.0")
    change(checkout, "x * 2", "2 * x")
    checkout.git("add", "toy/calc.py")
    checkout.git("restore", "--source", "HEAD", "toy/calc.py")
    assert "only in git's index" in refused(*command)
    assert "2 * x" in checkout.git("show", ":toy/calc.py")
