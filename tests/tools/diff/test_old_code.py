"""A fix that was taken back, told from one whose code has only moved on."""

import pytest

from backpatch.diff import parse_patch, strip_paths
from backpatch.diff.anchoring import with_headings
from backpatch.diff.old_code import has_old_code
from tests.tools.diff.support import crlf, git_diff, tree_of

OLD = b"""class Store:
    def read(self, path):
        name = clean(path)
        handle = open(name)
        size = 0
        handle.close()
        return size
"""
FIXES = {
    "replaces": OLD.replace(b"open(name)", b"open(name, 'rb')"),
    "inserts": OLD.replace(b"        handle = ", b"        check(name)\n        handle = "),
    "deletes": OLD.replace(b"        handle = open(name)\n", b""),
}
each_fix = pytest.mark.parametrize("fixed", FIXES.values(), ids=FIXES)


def drifted(text):
    return text.replace(b"self, path", b"self, path, mode").replace(b"size = 0", b"size = 1")


def finds(fixed, text, old=OLD):
    before = {"store.py": old}
    patch = strip_paths(parse_patch(git_diff(before, {"store.py": fixed}), "fix.patch"))
    return has_old_code(with_headings(patch, tree_of(before)), tree_of({"store.py": text}))


@each_fix
def test_the_old_code_is_found_among_changed_lines(fixed):
    assert finds(fixed, drifted(OLD))
    assert finds(fixed, crlf(drifted(OLD)))
    assert not finds(fixed, drifted(fixed))


@each_fix
def test_the_same_lines_in_another_method_are_not_the_old_code(fixed):
    assert not finds(fixed, OLD.replace(b"def read", b"def read(self): ...\n    def write"))


def test_a_guard_that_moved_is_still_the_fix():
    moved = OLD.replace(b"        size = ", b"        check(name)\n        size = ")
    assert not finds(FIXES["inserts"], moved)


def test_one_change_that_is_back_does_not_speak_for_the_others():
    fixed = FIXES["replaces"].replace(b"return size", b"return size or None")
    assert finds(fixed, drifted(OLD))
    assert not finds(fixed, drifted(OLD).replace(b"return size", b"return size or None"))
