import pytest

from backpatch.merge import merge
from tests.tools.merge.examples import merge_files, merge_one, merged, reason, tree

GAP = "".join(f"keep{i} = {i}\n" for i in range(7))
ADJACENT = ("b = {1}\na = {0}\n" + GAP).format


def added(count):
    return "".join(f"new{i} = {i}\n" for i in range(count))


# Each case is the base, the patched base and the release. GAP and more added lines follow them.
SAFE = {
    "the line above is edited": ("a = 1\nb = 2\n", "a = 1\nb = 9\n", "a = 1, 8\nb = 2\n"),
    "the next line is missing": ("b = 2\nrepr(max)\n", "b = 9\nrepr(max)\n", "b = 2\n"),
    "the next line is new": ("b = 2\n", "b = 9\n", "b = 2\nrepr(max)\n"),
    "an addition lacks a neighbour": ("a = 1\nid(id)\n", "a = 1\nb = 9\nid(id)\n", "a = 1\n"),
}
DOUBTFUL = {
    "edited the line that follows": ("b = 2\na = 1\n", "b = 9\na = 1\n", "b = 2\na = 1, 8\n"),
    "edited the same lines": ("max(1, id, 2)\n", "max(9, id, 2)\n", "max(1, id, 8, 7)\n"),
    "other imports": ("from m import b\n", "from m import b, c9\n", "from m import b, a\n"),
    "changed this string": ('"""\nOne\ntwo\n"""\n', '"""\nOne\n9\n"""\n', '"""\ntwo\n"""\n'),
    "lines of its own": ("a = 1\nid(id)\n", "a = 1\nb = 9\nid(id)\n", "a = 1\nrepr(max)\n"),
}
SLIGHTLY_DOUBTFUL = {
    "edited the same lines": ("max(1, id, 2)\n", "max(9, id, 2)\n", "max(1, id, -8)\n"),
    "other imports": ("from m import a\n", "from m import a, c9\n", "from m import a, b\n"),
    "another depth": ("b = 2\na = 1\n", "b = 9\na = 1\n", "if id:\n    b = 2\n    a = 1\n"),
}


def with_more(sides, count):
    base, patched, release = (side + GAP for side in sides)
    return base, patched + added(count), release


@pytest.mark.parametrize("case", SAFE)
def test_a_safe_guess_is_made_in_a_patch_of_any_size(case):
    base, patched, release = with_more(SAFE[case], 100)
    out = merged(base, patched, release)
    assert "b = 9\n" in out
    assert out.replace("b = 9\n", "") == release.replace("b = 2\n", "") + added(100)


@pytest.mark.parametrize("words", DOUBTFUL)
def test_a_doubtful_guess_is_made_only_in_a_patch_of_two_lines(words):
    assert "9" in merged(*with_more(DOUBTFUL[words], 0))
    result, out = merge_one(*with_more(DOUBTFUL[words], 2))
    (conflict,) = result.conflicts
    assert words in conflict.detail
    assert out.endswith(added(2))


@pytest.mark.parametrize("words", SLIGHTLY_DOUBTFUL)
def test_a_slightly_doubtful_guess_is_made_in_a_patch_of_32_lines(words):
    assert "9" in merged(*with_more(SLIGHTLY_DOUBTFUL[words], 30)).removesuffix(added(30))
    assert words in reason(*with_more(SLIGHTLY_DOUBTFUL[words], 31))


def test_importing_from_another_module_is_more_than_a_slight_doubt():
    base, release = "from a import x\n", "from a import x, y\n"
    assert merged(*with_more((base, base + "from a import z\n", release), 9))
    assert "other imports" in reason(*with_more((base, base + "from b import z\n", release), 9))


def test_a_long_hunk_is_no_safe_guess():
    base, release = "a = 1\nid(id)\n", "a = 1\n"
    assert merged(base, f"a = 1\n{added(8)}id(id)\n", release) == release + added(8)
    assert "long hunk" in reason(base, f"a = 1\n{added(9)}id(id)\n", release)


def test_a_new_function_may_be_long():
    function = "def new():\n" + "".join(f"    print({i})\n" for i in range(9))
    assert merged("a = 1\nid(id)\n", f"a = 1\n{function}id(id)\n", "a = 1\n").endswith(function)


def test_three_lines_are_too_many():
    assert "follows" in reason(*with_more(DOUBTFUL["edited the line that follows"], 1))


def test_dropping_an_import_is_safe():
    sides = "import abc\nimport os\nimport re\n", "import abc\nimport re\n", "import os\n"
    assert merged(*with_more(sides, 9)) == GAP + added(9)


def test_adding_a_function_beside_the_releases_is_safe():
    ours, theirs = (f"def {name}():\n    return {name}\n\n\n" for name in ("ours", "theirs"))
    out = merged(*with_more(("", ours, theirs), 9))
    assert out == theirs + ours + GAP + added(9)


def test_a_comment_is_no_guess():
    sides = "# old\na = 1\n", "# new\na = 1\n", "# old\na = 1, 8\n"
    assert merged(*with_more(sides, 9)).startswith("# new\na = 1, 8\n")


def two_files(other):
    return [dict.fromkeys(["m.py", other], ADJACENT(*each)) for each in [(1, 1), (2, 1), (1, 3)]]


@pytest.mark.parametrize(
    ("other", "conflicts"), [("n.py", 2), ("tests/n.py", 0), ("test_n.py", 0), ("NEWS.rst", 0)]
)
def test_two_guesses_conflict_but_tests_and_documents_count_apart(other, conflicts):
    assert len(merge_files(*two_files(other)).conflicts) == conflicts


def test_a_caller_that_tests_the_result_gets_every_guess():
    base, patched, release = map(tree, two_files("n.py"))
    result = merge(base, patched.files, release, cautious=False)
    assert [file.data.decode() for file in result.changes.values()] == [ADJACENT(2, 3)] * 2


def test_no_guess_where_the_release_has_a_part_of_the_patch():
    assert "part of the patch" in reason(
        ADJACENT(1, 1), ADJACENT(2, 1) + added(1), ADJACENT(1, 3) + added(1)
    )


def test_reformatted_code_is_no_guess():
    code = ("print({0}, {1})\n" + GAP + "repr({0} * {1})\n").format
    assert merged(code("'a'", 1), code("'a'", 2), code('"a"', 1)) == code('"a"', 2)
