import pytest

from backpatch.merge import merge
from tests.tools.merge.examples import merge_files, merge_one, merged, reason, tree

GAP = "".join(f"keep{i} = {i}\n" for i in range(7))
ADJACENT = ("a = {}\nb = {}\n" + GAP).format


def added(count):
    return "".join(f"new{i} = {i}\n" for i in range(count))


def test_one_guess_in_a_small_patch():
    assert merged(ADJACENT(1, 1), ADJACENT(2, 1) + added(28), ADJACENT(1, 3)) == (
        ADJACENT(2, 3) + added(28)
    )


def test_a_guess_in_a_large_patch_conflicts_and_the_rest_is_placed():
    result, out = merge_one(ADJACENT(1, 1), ADJACENT(2, 1) + added(29), ADJACENT(1, 3))
    assert [each.line for each in result.conflicts] == [1]
    assert "(31 lines)" in result.conflicts[0].detail
    assert out.endswith(added(29))


def test_imports_are_merged_only_in_a_smaller_patch():
    base, patched, release = (f"from m import {names}\n{GAP}" for names in ("a", "a, c", "a, b"))
    assert "a, b, c" in merged(base, patched + added(8), release)
    assert "(11 lines)" in reason(base, patched + added(9), release)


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
