"""Patches that were each made on stock, and GNU patch's fuzz."""

import random
import shutil
import subprocess

import pytest

from backpatch.diff import Conflict, Message, format_patch, parse_patch, strip_paths
from backpatch.diff.queue import PatchQueue
from backpatch.tree import File, MemoryTree, Overlay

LINES = [f"line {n}\n" for n in range(30)]


def tree(lines):
    return MemoryTree({"f": File("".join(lines).encode())})


def patch_text(before, after):
    text = format_patch(Message(), tree(before), tree(after).files)
    return b"".join(line for line in text.splitlines(True) if not line.startswith(b"index"))


def patch(before, after):
    return strip_paths(parse_patch(patch_text(before, after), "p"))


def edited(*edits, lines=LINES):
    result = list(lines)
    for start, end, new in sorted(edits, reverse=True):
        result[start:end] = [f"{word}\n" for word in new.split()]
    return result


def applied(stock, patches, **options):
    current, queue = tree(stock), PatchQueue([], **options)
    for each in patches:
        queue.earlier.append(current)
        current = Overlay(current, queue.apply(each, current))
    return current.read("f").data.decode().splitlines(True)


@pytest.mark.parametrize(
    "edits",
    [
        [(5, 6, "a"), (6, 7, "b")],
        [(5, 6, "a b"), (7, 8, ""), (3, 3, "c")],
        [(5, 5, "a"), (5, 6, "b"), (6, 6, "c")],
        [(29, 30, "a"), (30, 30, "b")],
    ],
)
def test_patches_on_stock_combine_in_either_order(edits):
    patches = [patch(LINES, edited(edit)) for edit in edits]
    assert applied(LINES, patches) == applied(LINES, patches[::-1]) == edited(*edits)


@pytest.mark.parametrize(
    "edits",
    [[(5, 7, "a"), (6, 8, "b")], [(5, 5, "a"), (5, 5, "b")], [(5, 7, ""), (6, 6, "b")]],
)
def test_overlapping_patches_conflict(edits):
    for order in (edits, edits[::-1]):
        with pytest.raises(Conflict, match="an earlier patch also changes line"):
            applied(LINES, [patch(LINES, edited(edit)) for edit in order])


def test_a_patch_may_build_on_one_of_two_that_were_combined():
    one, two = edited((5, 6, "a")), edited((7, 8, "b"))
    three = patch(two, edited((7, 8, "c")))
    result = applied(LINES, [patch(LINES, one), patch(LINES, two), three])
    assert result == edited((5, 6, "a"), (7, 8, "c"))


def test_a_look_alike_does_not_take_a_hunk_whose_context_an_earlier_patch_changed():
    twins = LINES[:10] * 2
    edits = (3, 4, "a"), (5, 6, "b")
    patches = [patch(twins, edited(edit, lines=twins)) for edit in edits]
    assert applied(twins, patches) == edited(*edits, lines=twins)


def test_fuzz_says_where_and_never_applies_a_hunk_twice():
    queue, drifted = PatchQueue([], fuzz=True), edited((0, 0, "new"), (7, 8, "other"))
    insertion = patch(LINES, edited((10, 10, "a")))
    once = Overlay(tree(drifted), queue.apply(insertion, tree(drifted)))
    assert queue.remarks == ["f: hunk 1 went in at line 12, with fuzz 1"]
    with pytest.raises(Conflict):
        queue.apply(insertion, once)


def test_one_whole_side_of_context_places_only_a_hunk_that_removes_lines():
    change, drifted = patch(LINES, edited((10, 11, "a"))), edited((11, 12, "x"))
    assert applied(drifted, [change], fuzz=True) == edited((10, 11, "a"), lines=drifted)
    insertion = patch(LINES, edited((11, 11, "a")))
    both_sides = edited((9, 10, "y"), lines=drifted)
    for lines, each in ((drifted, insertion), (both_sides, change), (drifted * 2, change)):
        with pytest.raises(Conflict):
            applied(lines, [each], fuzz=True)


@pytest.mark.skipif(not shutil.which("patch"), reason="it compares with GNU patch")
def test_fuzz_gives_what_gnu_patch_gives(tmp_path):
    def mutated(lines, count, tag):
        for number in range(count):
            at = chance.randrange(len(lines) + 1)
            new = f"{tag}{number} " * chance.randrange(3)
            lines = edited((at, at + chance.randrange(2), new), lines=lines)
        return lines

    chance, fuzzy = random.Random(0), 0
    for _ in range(150):
        after, drifted = mutated(LINES, 3, "fix"), mutated(LINES, 4, "drift")
        if after == LINES:
            continue
        (tmp_path / "f").write_text("".join(drifted))
        command = ["patch", "-p1", "--forward", "--batch"]
        gnu = subprocess.run(
            command, input=patch_text(LINES, after), cwd=tmp_path, capture_output=True
        )
        if gnu.returncode == 0:
            fuzzy += b"fuzz" in gnu.stdout
            result = applied(drifted, [patch(LINES, after)], fuzz=True)
            assert "".join(result) == (tmp_path / "f").read_text()
    assert fuzzy > 20
