"""A hunk goes where its lines match exactly, and never where that takes a guess."""

import pytest

from backpatch.diff import Conflict, is_applied, parse_patch, strip_paths, undo_patch
from backpatch.tree import File
from tests.tools.diff.support import (
    FIXED,
    MENDED,
    PLAIN,
    QUEUE,
    STOCK,
    crlf,
    git_diff,
    patched,
    tree_of,
    under,
)

PADDING = b"".join(b"# remark %d\n" % n for n in range(25))
PATH = "shop/queue.py"


def result(text, data=PLAIN):
    return patched({PATH: text}, data)[PATH].data


def applied(text, data=PLAIN):
    return is_applied(strip_paths(parse_patch(data, "p")), tree_of({PATH: text}))


def diff(old, new, flags=""):
    return git_diff({PATH: old}, {PATH: new}, flags)


def test_lines_may_have_moved():
    assert result(PADDING + QUEUE) == PADDING + MENDED


def test_the_stated_line_picks_among_twins():
    assert result(QUEUE + QUEUE) == MENDED + QUEUE


def test_twins_at_other_lines_are_a_conflict():
    with pytest.raises(Conflict, match=r"several places \(lines 32, 45\)"):
        result(PADDING + QUEUE + QUEUE)


def test_the_previous_hunks_shift_picks_among_twins():
    old = PADDING + QUEUE + QUEUE
    new = PADDING.replace(b"remark 5", b"five") + QUEUE + MENDED
    # Shifted by a whole twin, the stated line now holds the wrong one.
    assert result(QUEUE + old, diff(old, new)) == QUEUE + new


def test_a_patched_place_does_not_send_the_hunk_to_its_twin():
    assert applied(MENDED + QUEUE)
    assert not applied(QUEUE + MENDED)
    with pytest.raises(Conflict, match="line 7 already has its result"):
        result(MENDED + QUEUE)


def test_there_is_no_fuzz():
    with pytest.raises(Conflict):
        result(QUEUE.replace(b"popleft", b"pop"))


def test_an_addition_at_an_edge_stays_at_that_edge():
    append, prepend = diff(QUEUE, QUEUE + b"END\n"), diff(QUEUE, b"START\n" + QUEUE)
    assert result(PADDING + QUEUE, append) == PADDING + QUEUE + b"END\n"
    assert applied(QUEUE + b"END\n", append)
    with pytest.raises(Conflict, match="adds to the end of the file"):
        result(QUEUE + PADDING, append)
    with pytest.raises(Conflict, match="adds to the start of the file"):
        result(PADDING + QUEUE, prepend)


def test_an_insertion_with_no_context_needs_the_very_file():
    new = QUEUE.replace(b"deque\n", b"deque\nimport os\n")
    data = diff(QUEUE, new, "-U0")
    assert result(QUEUE, data) == new
    assert applied(new, data)
    with pytest.raises(Conflict, match="it has no context"):
        result(PADDING + QUEUE, data)


def test_a_missing_line_does_not_show_that_a_bare_deletion_was_applied():
    assert not applied(b"a\nother\nc\n", under(PATH, hunk=b"@@ -2 +1,0 @@\n-b\n"))


def test_a_crlf_file_keeps_its_endings():
    assert result(crlf(QUEUE)) == crlf(MENDED)
    assert result(PADDING + crlf(QUEUE)) == PADDING + crlf(MENDED)
    assert result(QUEUE, diff(crlf(QUEUE), crlf(MENDED))) == MENDED


def test_line_endings_do_not_send_a_hunk_to_its_twin():
    assert result(crlf(QUEUE) + QUEUE) == crlf(MENDED) + QUEUE


def test_two_hunks_may_not_change_the_same_lines():
    with pytest.raises(Conflict, match="another hunk changes"):
        result(QUEUE, PLAIN + PLAIN[PLAIN.index(b"@@") :])


def test_undoing_gives_the_stock_file():
    patch = strip_paths(parse_patch(PLAIN, "p"))
    assert undo_patch(patch, tree_of(FIXED)) == {PATH: File(QUEUE)}
    assert undo_patch(patch, tree_of(STOCK)) is None


def test_a_conflict_shows_the_nearest_place_and_the_lines_that_differ():
    with pytest.raises(Conflict) as caught:
        result(PADDING + QUEUE.replace(b"> self.limit", b"> self.cap"))
    assert str(caught.value).splitlines() == [
        "fix.patch: shop/queue.py: hunk 1 of 1 (line 7) does not match",
        "  The nearest place is line 32 (- the patch expects, + the file has):",
        "       32 |         self.items = deque()",
        "       33 |",
        "       34 |     def full(self):",
        "  -       |         return len(self.items) > self.limit",
        "  +    35 |         return len(self.items) > self.cap",
        "       36 |",
        "       37 |     def take(self):",
        "       38 |         return self.items.popleft()",
    ]


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        (QUEUE.replace(b"    ", b"\t"), "only white space differs"),
        (QUEUE[:-1], "no newline at the end"),
        (PADDING, "has none of the lines"),
        (PADDING + MENDED, "Line 32 already has this hunk's result"),
    ],
)
def test_a_conflict_points_out_what_is_hard_to_see(text, hint):
    with pytest.raises(Conflict, match=hint):
        result(text)
