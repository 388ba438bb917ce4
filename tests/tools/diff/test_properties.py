"""Seeded random trees, against real git, diff and patch."""

import os
import random

import pytest

from backpatch._util.folder_tree import FolderTree
from backpatch.diff import Message, apply_patch, format_patch, is_applied, parse_patch, strip_paths
from backpatch.errors import BackpatchError
from backpatch.tree import File, Overlay
from tests.tools.diff.support import (
    FIXED,
    STOCK,
    as_files,
    contents,
    git,
    git_diff,
    gnu_diff,
    patched,
    record,
    run,
    tree_of,
    write_folder,
)

SEEDS = range(int(os.environ.get("BACKPATCH_TEST_SEEDS", "12")))
NAMES = ["a", "b/a", "b/b/c.py", "d e.txt", "b/é.py", 'q"t', "a b/b", "src/x.c", "src/y.c"]
# Few lines, so that they repeat, and ones that look like a patch's own.
LINES = [b"\n", b"x\n", b"y\n", b" \n", b"-- a\n", b"++ b\n", b"@@ -1 +1 @@\n", b"\\ z\n"]
LINES += [b"- \n", b"dos\r\n", b"\r\n", b"c\rr\x0c\n", b"\xff\xfe\n", b"\t\n", b"From me\n"]


def some_lines(rng, most):
    pool = LINES + [b"line number %d\n" % rng.randrange(999) for _ in range(rng.choice([0, 30]))]
    return rng.choices(pool, k=rng.randrange(most))


def random_file(rng, binary):
    if binary and rng.random() < 0.15:
        return File(b"\0" + rng.randbytes(rng.randrange(900)))
    data = b"".join(some_lines(rng, rng.choice([3, 90])))
    return File(data[:-1] if rng.random() < 0.2 else data, rng.random() < 0.2)


def edited(rng, file):
    lines = file.data.splitlines(keepends=True)
    for _ in range(rng.randrange(4)):
        at = rng.randint(0, len(lines))
        lines[at : at + rng.randrange(3)] = some_lines(rng, 4)
    return File(b"".join(lines), file.executable ^ (rng.random() < 0.1))


def random_trees(seed, binary=True):
    """Two trees that differ by edits, new and deleted files, renames, copies and swaps."""
    rng = random.Random(seed)
    before = {name: random_file(rng, binary) for name in rng.sample(NAMES, 5)}
    after = {}
    for name in rng.sample(NAMES, 6):
        source = before.get(name if rng.random() < 0.7 else rng.choice(NAMES))
        after[name] = edited(rng, source) if source else random_file(rng, binary)
    return before, after


def exactly(files, data):
    tree, patch = tree_of(files), strip_paths(parse_patch(data, "p"))
    return contents(Overlay(tree, apply_patch(patch, tree)))


@pytest.mark.parametrize("seed", SEEDS)
def test_gits_diff_takes_one_tree_to_the_other(seed, tmp_path):
    before, after = random_trees(seed)
    record(tmp_path, before, after)
    for flags in ("--no-renames", "-M -U1", "-C -C -U0", "-B --no-renames", "-C --patience -U8"):
        data = run(tmp_path, "git", "diff", "--binary", *flags.split(), "main~", "main")
        assert exactly(before, data) == after, flags
        patch = strip_paths(parse_patch(data, "p"))
        assert not is_applied(patch, tree_of(before)), flags
        assert is_applied(patch, tree_of(after)), flags
    assert exactly(before, run(tmp_path, "git", "format-patch", "-1", "--stdout")) == after


@pytest.mark.parametrize("seed", SEEDS)
def test_diffs_notations_take_one_tree_to_the_other(seed):
    before, after = (
        {path: File(file.data) for path, file in tree.items() if file.data}
        for tree in random_trees(seed, binary=False)
    )
    for flags in ("-ruN", "-rcN"):
        assert exactly(before, gnu_diff(flags, before, after)) == after, flags


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_git_am_takes_what_we_format(seed, tmp_path):
    before, after = random_trees(seed)
    message = Message("Mend the café", "Because.\n\n---\ndiff -u", "A. Tést <t@example.org>")
    data = format_patch(message, tree_of(before), {**dict.fromkeys(before), **after})
    assert exactly(before, data) == after
    assert parse_patch(data, "p").commits[0].message.author == message.author
    record(tmp_path, before)
    run(tmp_path, "git", "reset", "-q", "--hard")
    identity = "-c", "user.name=Test", "-c", "user.email=test@example.org"
    run(tmp_path, "git", *identity, "am", "--keep-cr", stdin=data)
    assert contents(FolderTree(tmp_path)) == after
    assert run(tmp_path, "git", "log", "-1", "--format=%s").decode() == "Mend the café\n"


def test_gnu_patch_takes_what_we_format(tmp_path):
    after = as_files({**FIXED, "shop/new one.py": b"pass"})
    write_folder(tmp_path, STOCK)
    run(tmp_path, "patch", "-p1", stdin=format_patch(Message("Mend"), tree_of(STOCK), after))
    assert contents(FolderTree(tmp_path)) == after


def damaged(rng, data):
    at, lines = rng.randrange(len(data)), data.splitlines(keepends=True)
    row = rng.randrange(len(lines))
    return rng.choice(
        [
            data[:at],
            data[at:],
            data[:at] + rng.randbytes(1) + data[at + 1 :],
            data[:at] + rng.choice([b"\n", b"9" * 30, b"/", b'"', b"\0", b" "]) + data[at:],
            b"".join(lines[:row] + lines[row + 1 :]),
            b"".join([*lines[:row], rng.choice(lines), *lines[row:]]),
        ]
    )


@pytest.mark.parametrize("seed", SEEDS[: len(SEEDS) // 2])
def test_a_damaged_patch_raises_nothing_but_our_own_errors(seed):
    before, after = random_trees(seed)
    originals = [
        git("format-patch -1 --stdout -B -C" + " --attach" * (seed % 3 == 0), before, after),
        gnu_diff("-raN" + "c" * (seed % 2), before, after),
    ]
    rng, refusals = random.Random(seed), []
    for data in originals * 40:
        try:
            patched(before, damaged(rng, data))
        except BackpatchError as error:
            refusals.append(str(error))
    assert refusals
    assert all(text.startswith("fix.patch") for text in refusals)


def test_no_cut_of_a_one_hunk_patch_gives_other_bytes():
    data, right = git_diff(STOCK, FIXED), 0
    for length in range(len(data) + 1):
        try:
            result = patched(STOCK, data[:length])
        except BackpatchError:
            continue
        assert result == as_files(FIXED)
        right += 1
    assert right
