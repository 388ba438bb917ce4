"""Taking commits from a clone: their paths, their history and their conflicts."""

from pathlib import Path

import pytest
from packaging.version import Version

from backpatch.pick.commits import read_commits
from backpatch.pick.history import History
from backpatch.targets.branches.repository import Repository
from backpatch.workspace import load_workspace
from tests.tools.clones import use_awkward_settings
from tests.tools.pick.upstream import FIX, TEST_DOUBLE, TESTS, built_file
from tests.tools.planning.fresh import member
from tests.tools.toy import BUGGY, FIXED

REWRITTEN = BUGGY.replace("    return x + 2", "    total = sum([x, 2])\n    return total")
REWRITTEN_FIXED = REWRITTEN.replace("[x, 2]", "[x, x]")


def fixes():
    return {fix.id: fix for fix in load_workspace(Path()).project("toy").series.fixes}


def test_with_no_test_it_builds_and_names_what_followed(upstream, backpatch):
    commit = upstream.commit("Multiply", {"toy/calc.py": FIXED})
    upstream.commit("Test it", {"tests/test_calc.py": TESTS + TEST_DOUBLE})
    upstream.release("1.1")
    upstream.clone.git("revert", "--no-edit", commit)
    upstream.release("1.2")

    picked = backpatch(*upstream.pick(commit))

    assert picked.status == 0
    assert "multiply: no probe: the commit has no test" in picked.out
    assert "a later commit reverts it" in picked.out
    assert "pick it too" in picked.out
    assert built_file("calc.py") == FIXED
    assert str(fixes()["multiply"].upstream) == ">=1.1,<1.2"
    again = backpatch(*upstream.pick(commit, "--json")).json
    assert (again["changed"], [again["wheel"]]) == ([], list(map(str, Path("dist").iterdir())))


def test_a_merge_commit_is_taken_from_a_url(upstream, backpatch, tmp_path, monkeypatch):
    upstream.clone.commit_on("topic", "First try", {"toy/calc.py": REWRITTEN}, "main")
    upstream.clone.commit_on("topic", "Better", {"toy/calc.py": FIXED})
    upstream.clone.git(
        "merge", "--no-ff", "topic", "-m", "Merge pull request #7 from x\n\nFix double"
    )
    url = upstream.clone.root.as_uri()
    use_awkward_settings(tmp_path / "hooks", monkeypatch)

    assert backpatch("pick", "toy==1.0", "HEAD", "--clone", url).status == 0

    assert built_file("calc.py") == FIXED
    assert fixes()["fix-double"].origins[0].repository == url
    assert backpatch("pick", "toy==1.0", "main", "--clone", url, "--offline").status == 0


def test_a_release_that_has_the_commit_needs_nothing(upstream, backpatch):
    commit = upstream.commit("Fix", FIX)
    upstream.commit("Rewrite", {"toy/calc.py": REWRITTEN_FIXED})
    upstream.release("1.1")

    picked = backpatch(*upstream.pick(commit, pin="toy==1.1"))

    assert (picked.status, list(Path().iterdir())) == (0, [])
    assert "toy 1.1: upstream" in picked.out


def test_the_same_commit_for_another_release_is_the_same_fix(upstream, backpatch):
    upstream.commit("Shift", {"toy/calc.py": f"# Moved.\n{BUGGY}"})
    upstream.release("1.1")
    commit = upstream.commit("Fix", {"toy/calc.py": f"# Moved.\n{FIXED}"})

    for pin in ("toy==1.1", "toy==1.0"):
        assert backpatch(*upstream.pick(commit, pin=pin)).status == 0

    (fix,) = fixes().values()
    assert all(fix.variant(Version(each)) for each in ("1.0", "1.1"))


def test_a_conflict_names_the_commit_it_needs_and_takes_only_that(upstream, backpatch):
    upstream.commit("Round in half", {"toy/calc.py": BUGGY.replace("x / 2", "x // 2")})
    floored = REWRITTEN.replace("x / 2", "x // 2")
    needed = upstream.commit("Use sum", {"toy/calc.py": floored})
    upstream.move_to_src()
    commit = upstream.commit("Fix", {"src/toy/calc.py": floored.replace("[x, 2]", "[x, x]")})

    stuck = backpatch(*upstream.pick(commit, "--json"))
    assert (stuck.status, stuck.json["depends_on"]) == (1, [f"{needed[:8]} Use sum"])
    assert not Path("dist").exists()

    assert backpatch(*upstream.pick(commit, "--prerequisites")).status == 0
    assert built_file("calc.py") == REWRITTEN_FIXED
    assert [(fix.id, fix.needs) for fix in fixes().values()] == [
        ("use-sum", ()),
        ("fix", ("use-sum",)),
    ]
    assert not Path("patches/toy/fix/upstream.patch").exists()


def test_a_conflict_is_resolved_with_edit_and_then_proved(upstream, backpatch):
    upstream.commit("Use sum", {"toy/calc.py": REWRITTEN})
    commit = upstream.commit("Fix", {**FIX, "toy/calc.py": REWRITTEN_FIXED})
    assert "`backpatch edit toy==1.0`" in backpatch(*upstream.pick(commit)).err

    assert backpatch("edit", "toy==1.0").status == 1
    file = Path("edit/toy-1.0/toy/calc.py")
    assert all(text in file.read_text() for text in ("<<<<<<<", "x + 2", "sum([x, x])"))
    file.write_text(FIXED)
    assert backpatch("save").status == 0

    assert "fix: proved" in backpatch(*upstream.pick(commit)).out
    assert built_file("calc.py") == FIXED


def test_prerequisites_also_make_the_tests_pass(upstream, backpatch):
    upstream.commit("Add a constant", {"toy/unrelated.py": "X = 1\n"})
    upstream.commit("Round in half", {"toy/calc.py": BUGGY.replace("x / 2", "x // 2")})
    tests = "from toy.calc import *\n\n\ndef test_both():\n    assert double(half(11)) == 10\n"
    files = {"toy/calc.py": FIXED.replace("x / 2", "x // 2"), "tests/test_both.py": tests}
    commit = upstream.commit("Fix", files)

    picked = backpatch(*upstream.pick(commit, "--prerequisites"))

    assert "fix: proved" in picked.out
    assert list(fixes()) == ["round-in-half", "fix"]


@pytest.mark.parametrize(
    ("earlier", "fixed", "expected"),
    [
        (
            BUGGY.replace("Arithmetic.", "Sums, and more."),
            FIXED.replace("Arithmetic.", "Sums, products, and more."),
            FIXED,
        ),
        (
            BUGGY.replace("double(x)", "double(x: int)"),
            FIXED.replace("double(x)", "twice(number: int)").replace("x * 2", "number * 2"),
            None,
        ),
    ],
)
def test_drift_in_prose_or_annotations_does_not_block(
    upstream, backpatch, earlier, fixed, expected
):
    upstream.commit("Tidy", {"toy/calc.py": earlier})
    assert backpatch(*upstream.pick(upstream.commit("Fix", {"toy/calc.py": fixed}))).status == 0
    assert built_file("calc.py") == (expected or fixed)


@pytest.mark.parametrize(
    ("pin", "words", "message"),
    [
        ("toy>=1", ["HEAD"], "is not one release"),
        ("toy==1.0", ["abc1234"], "has no commit 'abc1234'"),
        ("toy==1.0", ["HEAD"], "changes no code of toy, only CHANGES.md"),
        ("toy==1.0", ["HEAD", "--advisory", "1234"], "is not an advisory's id"),
        ("toy==9.0", ["HEAD"], "toy==9.0"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(upstream, backpatch, pin, words, message):
    upstream.commit("Note", {"CHANGES.md": "More\n"})
    picked = backpatch(*upstream.pick(*words, pin=pin))
    assert (picked.status, list(Path().iterdir())) == (2, [])
    assert message in picked.err


def test_a_stable_branchs_commit_joins_its_advisorys_fix_and_no_other(upstream, backpatch):
    upstream.clone.commit_on("stable", "Backport", {"toy/calc.py": FIXED}, "v1.0")
    upstream.commit("Use sum", {"toy/calc.py": REWRITTEN})
    upstream.release("2.0")
    upstream.commit("Fix", {"toy/calc.py": REWRITTEN_FIXED})

    for pin, commit in (("toy==2.0", "main"), ("toy==1.0", "stable")):
        assert backpatch(*upstream.pick(commit, "--advisory", "CVE-2024-0001", pin=pin)).status == 0

    assert [len(fix.variants) for fix in fixes().values()] == [2]
    other = upstream.commit("Other", {"toy/other.py": "x = 1\n"})
    refused = backpatch(*upstream.pick(other, "--id", "cve-2024-0001"))
    assert (refused.status, "has a patch for 1.0 already" in refused.err) == (2, True)


def test_a_raised_requirement_reaches_the_wheel(upstream, backpatch):
    settings = '[project]\ndependencies = [\n    "other>=1",\n]\n'
    upstream.commit("Depend", {"pyproject.toml": settings, "requirements-dev.txt": "ruff==1\n"})
    upstream.release("1.1", ["other>=1"])
    raised = {"pyproject.toml": settings.replace(">=1", ">=2"), "requirements-dev.txt": "ruff==2\n"}

    picked = backpatch(*upstream.pick(upstream.commit("Raise", raised), pin="toy==1.1"))

    assert picked.status == 0, picked.err
    assert built_file("METADATA").endswith("\nRequires-Dist: other>=2\n")


def test_a_release_from_before_the_bug_needs_nothing(upstream, backpatch):
    upstream.commit("Break", {"toy/calc.py": BUGGY.replace("x / 2", "x / 3")})
    mended = BUGGY.replace("    return x / 2", "    # Not a third.\n    return x / 2")

    picked = backpatch(*upstream.pick(upstream.commit("Mend", {"toy/calc.py": mended})))

    assert (picked.status, picked.out.splitlines()[-1]) == (0, "toy 1.0: upstream")


def test_a_doubtful_merge_is_kept_only_if_the_tests_prove_it(upstream, backpatch):
    typed = BUGGY.replace("(x)", "(x: int)")
    upstream.commit("Annotate", {"toy/calc.py": typed.replace("x / 2", "x * 0.5")})
    override = "\n\ndef double(x: int):\n    return x * 2\n"
    fixed = typed.replace("x / 2", "x * 0.5") + override
    commit = upstream.commit("Fix", {**FIX, "toy/calc.py": fixed})

    assert "toy 1.0: conflict" in backpatch(*upstream.pick(commit, "--no-probes")).out
    assert "merged only as its tests pass" in backpatch(*upstream.pick(commit)).out
    assert built_file("calc.py") == BUGGY + override


def test_a_bug_that_came_with_a_prerequisite_is_pointed_out(upstream, backpatch):
    upstream.commit("Use sum", {"toy/calc.py": REWRITTEN.replace("x / 2", "sum([x]) / 3")})
    tests = TESTS.replace("(4) == 2", "(6) == 3")
    files = {
        "toy/calc.py": REWRITTEN.replace("x / 2", "sum([x]) * 0.5"),
        "tests/test_calc.py": tests,
    }

    picked = backpatch(*upstream.pick(upstream.commit("Mend", files), "--prerequisites"))

    assert "no probe: its tests pass on stock too" in picked.out
    assert "the bug may have come with the prerequisites" in picked.out


def test_a_line_is_blamed_whatever_git_is_set_to_ignore(upstream, tmp_path, monkeypatch):
    upstream.clone.commit("Rewrite", {"toy/calc.py": REWRITTEN})
    upstream.clone.commit("Fix", {"toy/calc.py": REWRITTEN_FIXED})
    use_awkward_settings(tmp_path / "hooks", monkeypatch)
    with Repository(upstream.clone.root) as repository:
        (fix,) = read_commits(repository, ["HEAD"])
        authors = History(repository, None, [fix]).authors_of_lines(fix, "toy/calc.py", 1)
        assert [each.message.subject for each in authors[:1]] == ["Rewrite"]


def test_a_fix_of_only_tests_does_not_force_a_build_from_source(upstream, backpatch):
    tests = upstream.commit("Test more", {"tests/test_more.py": TESTS})
    commit = upstream.commit("Multiply", {"toy/calc.py": FIXED})
    backpatch("init", "toy==1.0")
    assert backpatch("add", "--clone", upstream.clone.root, tests).status == 0
    assert backpatch(*upstream.pick(commit)).status == 0
    assert '"toy-1.0-py3-none-any.whl"' in member(next(Path("dist").iterdir()), ".cdx.json")
