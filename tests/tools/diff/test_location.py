"""-p is worked out, unless two readings fit."""

import pytest

from backpatch.diff import Conflict, locate, parse_patch, strip_paths
from backpatch.errors import BackpatchError
from tests.tools.diff.support import (
    MENDED,
    PLAIN,
    QUEUE,
    STOCK,
    git_diff,
    gnu_diff,
    patched,
    tree_of,
    under,
)


def located(data, files, root_name=""):
    return locate(parse_patch(data, "p"), tree_of(files), root_name).paths()


def created(path):
    return under("/dev/null", path, b"@@ -0,0 +1 @@\n+pass\n")


def test_prefixes_say_where_the_root_is():
    assert located(PLAIN, {**STOCK, "queue.py": QUEUE}) == ("shop/queue.py",)


def test_a_conflict_does_not_send_the_patch_to_another_file():
    with pytest.raises(Conflict, match=r"shop/queue\.py"):
        patched({"shop/queue.py": b"other\n", "queue.py": QUEUE}, PLAIN)


def test_contents_pick_among_files_of_one_name():
    assert located(under("queue.py"), {**STOCK, "bank/queue.py": b"x\n"}) == ("shop/queue.py",)


@pytest.mark.parametrize(
    ("data", "files"),
    [
        (under("queue.py"), {**STOCK, "bank/queue.py": QUEUE}),
        (under("queue.py"), {**STOCK, "bank/queue.py": MENDED}),
        (under("shop/queue.py", "shop/queue.py"), {**STOCK, "queue.py": QUEUE}),
        (created("b/src/shop/new.py"), STOCK),
        (created("b/till/new.py"), {"shop/till/__init__.py": b""}),
    ],
)
def test_two_readings_are_refused(data, files):
    with pytest.raises(BackpatchError, match="could mean more than one file"):
        located(data, files)


def test_two_names_that_both_exist_are_refused():
    with pytest.raises(BackpatchError, match="could be meant for either"):
        located(under("one.py", "two.py"), {"one.py": QUEUE, "two.py": QUEUE})


@pytest.mark.parametrize(
    ("path", "files", "root_name", "expected"),
    [
        ("b/shop/till/new.py", STOCK, "", "shop/till/new.py"),
        ("shop/new.py", STOCK, "", "shop/new.py"),
        ("b/docs/new.md", STOCK, "", "docs/new.md"),
        ("b/shop/new.py", {"queue.py": QUEUE}, "shop", "new.py"),
        ("/usr/lib/python3/dist-packages/shop/new.py", STOCK, "", "shop/new.py"),
    ],
)
def test_a_patch_that_only_creates_goes_by_the_folders(path, files, root_name, expected):
    assert located(created(path), files, root_name) == (expected,)


def test_a_new_files_header_shows_whether_its_path_has_a_prefix():
    assert located(gnu_diff("-ruN", STOCK, {**STOCK, "top.py": b"1\n"}), STOCK) == ("top.py",)
    assert located(git_diff(STOCK, {**STOCK, "b/n": b"1\n"}, "--no-prefix"), STOCK) == ("b/n",)


def test_new_files_follow_the_reading_of_the_others():
    assert located(under("queue.py") + created("b/n.py"), STOCK) == ("shop/queue.py", "shop/n.py")


def test_stripping_more_than_there_is():
    with pytest.raises(BackpatchError, match="too few folders to strip 3"):
        strip_paths(parse_patch(PLAIN, "p"), 3)


def test_relocating_can_leave_a_file_out():
    patch = strip_paths(parse_patch(PLAIN + created("b/docs/n.md"), "p"))
    moved = patch.relocated(lambda path: None if path.startswith("docs") else f"lib/{path}")
    assert moved.paths() == ("lib/shop/queue.py",)
