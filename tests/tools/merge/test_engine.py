import random

from hypothesis import given, settings
from hypothesis import strategies as st

from backpatch.merge import merge
from backpatch.merge.sequences import longest_common
from backpatch.tree import File
from tests.tools.merge.examples import merge_files, merge_one, merged, tree

OWN = "def own(values):\n    total = sum(values)\n    return total / len(values)\n\n\n"
FIXED = OWN.replace("len(values)", "max(len(values), 1)")
OTHER = "".join(f"def other{i}():\n    return {i}\n\n\n" for i in range(5))


def test_a_function_that_moved_within_its_file():
    assert merged(OWN + OTHER, FIXED + OTHER, OTHER + OWN) == OTHER + FIXED


def test_a_renamed_function():
    release = OWN.replace("own", "mean")
    assert merged(OWN, FIXED, release) == FIXED.replace("own", "mean")


def test_a_function_that_moved_to_another_file():
    result = merge_files(
        {"a.py": OWN + OTHER}, {"a.py": FIXED + OTHER}, {"a.py": OTHER, "b.py": OWN}
    )
    assert result.changes == {"b.py": File(FIXED.encode())}
    assert "moved from a.py" in result.placements[0].detail


def test_a_copy_that_the_base_has_too_is_not_a_move():
    base = {"a.py": OWN + OTHER, "b.py": OWN}
    assert not merge_files(
        base, {"a.py": FIXED + OTHER}, {"a.py": OTHER, "b.py": OWN + "x = 1\n"}
    ).clean


def test_a_moved_file_takes_new_neighbours_along():
    result = merge_files(
        {"old/a.py": OWN}, {"old/a.py": FIXED, "old/n.py": "n = 1\n"}, {"new/a.py": OWN}
    )
    assert result.changes == {"new/a.py": File(FIXED.encode()), "new/n.py": File(b"n = 1\n")}


def test_two_equal_candidates_are_a_conflict():
    assert not merge_files({"a.py": OWN}, {"a.py": FIXED}, {"b.py": OWN, "c.py": OWN}).clean


def test_a_rename_by_the_patch_keeps_the_releases_edits():
    result = merge_files({"a.py": OWN}, {"a.py": None, "b.py": FIXED}, {"a.py": OWN + OTHER})
    assert result.changes == {"a.py": None, "b.py": File((FIXED + OTHER).encode())}


def test_whole_files():
    base = {"gone": "1\n", "edited": "1\n", "blob": b"\0a", "run": "1\n"}
    changes = {
        "gone": None,
        "edited": None,
        "blob": b"\0b",
        "run": File(b"1\n", True),
        "new": "2\n",
    }
    result = merge_files(base, changes, {**base, "edited": "3\n", "blob": b"\0c", "new": "4\n"})
    assert {each.path for each in result.conflicts} == {"edited", "blob", "new"}
    assert result.changes["gone"] is None
    assert result.changes["run"].executable
    assert "blob" not in result.changes


def test_the_releases_encoding_and_line_endings_stay():
    out = merged(b"a = 1\nb = 2\n", b"a = 3\nb = 2\n", b"a = 1\r\nb = 2\r\n# caf\xe9", "m.txt")
    assert out == "a = 3\r\nb = 2\r\n# caf\xe9"


def test_the_target_is_not_listed_when_nothing_moved():
    class Unlisted:
        read = tree({"a.py": OTHER + OWN}).read

    assert merge(tree({"a.py": OWN}), tree({"a.py": FIXED}).files, Unlisted()).clean


def test_a_large_repetitive_file():
    rows = ["0, 0,\n", "1, 1,\n"] * 2000
    patched = [*rows[:2000], "middle\n", *rows[2000:]]
    out = merged("".join(rows), "".join(patched), "".join(["top\n", *rows, "end\n"]), "t.csv")
    assert out == "".join(["top\n", *patched, "end\n"])


PIECES = [
    "def f(x):\n",
    "    x = g(x, 1)\n",
    "    return x\n",
    "\n",
    "import os\n",
    "# why\n",
    "}\n",
]
PIECES += ['"""\n', "h(\n", ")\n", "from m import a, b\n", "/* c\n", "y = 'é' \\\n", "z\r\n", "end"]
texts = st.lists(st.sampled_from(PIECES), max_size=10).map(lambda parts: "".join(parts).encode())
paths = st.sampled_from(["m.py", "k.c", "d.rst", "c.yaml"])
quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@quick
@given(texts, texts, paths)
def test_the_base_becomes_the_patched_file_and_that_is_upstream(base, patched, path):
    assert merged(base, patched, base, path) == patched.decode("latin-1")
    assert merge_one(base, patched, patched, path)[0].upstream


@quick
@given(texts, texts, texts, paths, st.data())
def test_an_added_line_is_never_dropped_nor_a_line_of_the_release(base, above, below, path, data):
    lines = base.splitlines(keepends=True)
    patched, release = lines.copy(), [above, *lines, below]
    patched.insert(data.draw(st.integers(0, len(lines))), b"ours = 1\n")
    release.insert(data.draw(st.integers(0, len(release))), b"theirs = 2\n")
    result, out = merge_one(base, b"".join(patched), b"".join(release), path)
    assert (out.count("ours"), out.count("theirs")) == (1, 1)
    assert result.clean == ("<<<<<<<" not in out)


@quick
@given(st.text("abc", max_size=9), st.text("abc", max_size=9))
def test_longest_common_is_as_long_as_the_textbooks(a, b):
    row = [0] * (len(b) + 1)
    for x in a:
        above, row = row, [0]
        for j, y in enumerate(b):
            row.append(above[j] + 1 if x == y else max(above[j + 1], row[j]))
    pairs = longest_common(a, b)
    assert len(pairs) == row[-1]
    assert all(a[i] == b[j] for i, j in pairs)


def test_many_edits_in_a_table_of_few_values():
    digits = random.Random(0).choices("0123", k=600)

    def table(ours, theirs):
        rows = (
            f"{digit}\n1\n{digit}\n2\n{digit}\n" if i % 20 else f"{digit}\n{ours}\n0\n{theirs}\n"
            for i, digit in enumerate(digits)
        )
        return "".join(rows)

    assert merged(table(1, 2), table(77, 2), "top\n" + table(1, 99), "t.csv") == (
        "top\n" + table(77, 99)
    )
