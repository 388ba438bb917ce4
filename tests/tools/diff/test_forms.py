"""Whatever a tool saves as a patch gives the right bytes, or a message that names the cause."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import textwrap
import zipfile
from email.message import EmailMessage

import pytest

from backpatch.diff import is_applied, limits, locate, parse_patch
from backpatch.errors import BackpatchError
from backpatch.tree import File
from tests.tools.diff.support import (
    FIXED,
    HUNK,
    MENDED,
    PLAIN,
    QUEUE,
    STOCK,
    as_files,
    crlf,
    git,
    git_diff,
    gnu_diff,
    patched,
    tree_of,
    under,
)

DIFF = git_diff(STOCK, FIXED)
MAIL = git("format-patch -1 --stdout", STOCK, FIXED)
RULE = b"=" * 67 + b"\n"
NOISE = bytes(n * n % 251 for n in range(3000))
ACCENTED = {**STOCK, "shop/queue.py": MENDED + "# café, naïve\n".encode()}


def mailed(patch, encoding, attached=False):
    mail = EmailMessage()
    mail["From"], mail["Subject"] = "Tést <test@example.org>", "[PATCH v2] Count the limit"
    mail.set_content("See below." if attached else patch.decode(), cte=encoding)
    if attached:
        mail.add_alternative("<p>See below.</p>", subtype="html")
        mail.add_attachment(patch, "application", "octet-stream", filename="fix.patch")
    return mail.as_bytes()


def flowed(patch):
    lines = [line.rstrip(b" ") for line in patch.split(b"\n")]
    stuffed = b"\n".join(b" " * line.startswith(b" ") + line for line in lines)
    head = b"Subject: Count\nContent-Type: text/plain; format=flowed\n\n"
    return head + stuffed.replace(b"items) >= self", b"items) \n >= self")


def zipped(patch):
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("fix.patch", patch)
    return stream.getvalue()


def indented(patch, margin):
    return textwrap.indent(patch.decode(), margin, lambda line: True).encode()


ONE_FIX = {
    "git diff": DIFF,
    "git format-patch": MAIL,
    "git show": git("show --stat -p", STOCK, FIXED),
    "no prefix": git_diff(STOCK, FIXED, "--no-prefix"),
    "own prefixes": git_diff(STOCK, FIXED, "--src-prefix=before/ --dst-prefix=after/"),
    "mnemonic prefixes": DIFF.replace(b"a/shop", b"i/shop").replace(b"b/shop", b"w/shop"),
    "colours": git_diff(STOCK, FIXED, "--color"),
    "no context": git_diff(STOCK, FIXED, "-U0"),
    "mail with an attachment by git": git("format-patch -1 --stdout --attach", STOCK, FIXED),
    "cover letter": b"From x Mon Sep 17 00:00:00 2001\nSubject: [PATCH 0/1] Hi\n\nText\n" + MAIL,
    "diff in the commit message": git(
        "format-patch -1 --stdout", STOCK, FIXED, message="Mend\n\nNot:\n" + PLAIN.decode()
    ),
    "prose above": b"The limit is off by one.\n---\n+1 from me\n\n" + DIFF,
    "prose like diff's remarks": b"Only in eager mode: it overflows.\n\n" + DIFF,
    "prose below": PLAIN + b"\nThanks,\nTest\n",
    "markdown fence": b"Try:\n\n```diff\n" + DIFF + b"```\n\n- then restart\n",
    "indented": b"Try:\n\n" + indented(DIFF, "    "),
    "quoted in a reply": indented(PLAIN, "> "),
    "diff -u with a backup": under(
        "shop/queue.py.orig\t2025-03-04 05:06:07.000000000 +0100",
        "shop/queue.py\t2025-03-04 05:08:09.000000000 +0100",
    ),
    "diff -u with an edited copy": under("shop/queue.py", "shop/queue.py.new"),
    "tabs in the header became spaces": under(
        "shop/queue.py    2025-03-04 05:06:07", "shop/queue.py    2025-03-04 05:08:09"
    ),
    "diff -u from a sibling folder": under("../stock/shop/queue.py", "../mine/shop/queue.py"),
    "leading dot": under("./shop/queue.py", "./shop/queue.py"),
    "paths from the package": under("queue.py"),
    "paths from the system's root": under("opt/env/lib/python3.11/site-packages/shop/queue.py"),
    "absolute paths": under("/srv/shop/queue.py.bak", "/srv/shop/queue.py"),
    "backslashes": under("a\\shop\\queue.py", "b\\shop\\queue.py"),
    "context diff": gnu_diff("-rc", STOCK, FIXED),
    "normal diff": gnu_diff("-r", STOCK, FIXED),
    "litter on one side": gnu_diff("-ru", STOCK, {**FIXED, "shop/__pycache__/q.pyc": b"\0"}),
    "subversion": b"Index: shop/queue.py\n"
    + RULE
    + under("shop/queue.py\t(revision 12)", "shop/queue.py\t(working copy)"),
    "mercurial": b"# HG changeset patch\n# User Test\nMend\n\ndiff -r 1a -r 2b shop/queue.py\n"
    + under("a/shop/queue.py\tTue Mar 04 05:06:07 2025 +0100", "b/shop/queue.py\tTue Mar 04"),
    "intellij": b"Subject: [PATCH] Mend\n---\nIndex: shop/queue.py\nIDEA additional info:\n"
    b"Subsystem: com.intellij.openapi.diff.impl.patch.CharsetEP\n<+>UTF-8\n"
    + RULE
    + b"diff --git a/shop/queue.py b/shop/queue.py\n"
    + under("a/shop/queue.py\t(revision 9f)", "b/shop/queue.py\t(date 1700000000000)"),
    "quilt": b"Description: Mend\n\nIndex: shop-1.0/shop/queue.py\n"
    + RULE
    + under("shop-1.0.orig/shop/queue.py", "shop-1.0/shop/queue.py"),
    "crlf": crlf(MAIL),
    "crlf on some lines": PLAIN.replace(b"limit\n", b"limit\r\n"),
    "crlf on the added line": DIFF.replace(b">= self.limit\n", b">= self.limit\r\n"),
    "cr alone": DIFF.replace(b"\n", b"\r"),
    "byte order mark": codecs.BOM_UTF8 + PLAIN,
    "utf-16": crlf(DIFF).decode().encode("utf-16"),
    "utf-16 with no mark": DIFF.decode().encode("utf-16-be"),
    "utf-32": DIFF.decode().encode("utf-32"),
    "trailing spaces stripped": MAIL.replace(b" \n", b"\n"),
    "padded by a terminal": DIFF.replace(b"\n", b"  \n"),
    "last newline stripped": DIFF[:-1],
    "quoted-printable": mailed(DIFF, "quoted-printable"),
    "base64": crlf(mailed(DIFF, "base64")),
    "attachment": mailed(DIFF, "7bit", attached=True),
    "compressed attachment": mailed(gzip.compress(DIFF), "7bit", attached=True),
    "format=flowed": flowed(DIFF),
    "gzip": gzip.compress(MAIL),
    "bzip2": bz2.compress(MAIL),
    "xz": lzma.compress(MAIL),
}


@pytest.mark.parametrize("form", ONE_FIX)
def test_one_fix_however_it_was_saved(form):
    assert patched(STOCK, ONE_FIX[form]) == as_files(FIXED)


def queue_as(old, new):
    return {**STOCK, "shop/queue.py": old}, {**STOCK, "shop/queue.py": new}


def renamed(name):
    return {name: QUEUE}, {name: MENDED}


CHANGES = {
    "gains its last newline": queue_as(QUEUE[:-1], QUEUE),
    "loses its last newline": queue_as(QUEUE, QUEUE[:-1]),
    "appended to": queue_as(QUEUE, QUEUE + b"\n\nDEFAULT = 8\n"),
    "emptied": queue_as(QUEUE, b""),
    "filled": queue_as(b"", QUEUE),
    "crlf file": queue_as(crlf(QUEUE), crlf(MENDED)),
    "to crlf": queue_as(QUEUE, crlf(QUEUE)),
    "from crlf": queue_as(crlf(QUEUE), QUEUE),
    "latin-1": queue_as(b"# \xe9t\xe9\n" + QUEUE, b"# \xe9t\xe9 \xff\n" + MENDED),
    "form feeds and lone crs": queue_as(b"a\x0cb\rc\n\x0c\nd\x85\n", b"a\x0cb\rc\n\x0c\ne\rf\n"),
    "colour codes as contents": queue_as(b"\x1b[1mred\x1b[m\n", b"\x1b[2mred\x1b[m\n"),
    "a patch as contents": queue_as(b"-- a/x\n++ b/x\n- \n", MAIL),
    "run bit set": queue_as(QUEUE, File(QUEUE, executable=True)),
    "run bit cleared in an edit": queue_as(File(QUEUE, executable=True), MENDED),
    "binary literal": queue_as(b"\0\1\2", b"\2\1\0"),
    "binary delta": queue_as(NOISE, NOISE[:1500] + b"new" + NOISE[1500:]),
    "new binary": (STOCK, {**STOCK, "shop/logo.png": NOISE}),
    "deleted binary": ({**STOCK, "shop/logo.png": NOISE}, STOCK),
    "new empty file": (STOCK, {**STOCK, "shop/till/__init__.py": b""}),
    "deleted empty file": ({**STOCK, "shop/py.typed": b""}, STOCK),
    "renamed and edited": ({"shop/queue.py": QUEUE}, {"shop/line.py": MENDED}),
    "renamed with spaces": ({"a b/c d.py": QUEUE}, {"a b/e b/f.py": QUEUE}),
    "copied": (STOCK, {**FIXED, "shop/copy.py": QUEUE + b"# copy\n"}),
    "swapped": ({"x": QUEUE * 3, "y": NOISE}, {"x": NOISE, "y": QUEUE * 3}),
    "file becomes a folder": ({"shop": QUEUE}, {"shop/x": b"x\n"}),
    "folder becomes a file": ({"shop/x": b"x\n"}, {"shop": QUEUE}),
    "accents in the name": renamed("shop/données.py"),
    "spaces in the name": renamed("my shop/the b/queue.py"),
    "quotes and a tab in the name": renamed('shop/"a"\tb\\c.py'),
    "name that is not utf-8": renamed("shop/caf\udce9.py"),
}


@pytest.mark.parametrize("kind", CHANGES)
def test_each_kind_of_change_from_git(kind):
    before, after = CHANGES[kind]
    data = git_diff(before, after, "-B -C -C --binary")
    assert patched(before, data) == as_files(after)
    patch = locate(parse_patch(data, "fix.patch"), tree_of(before))
    assert not is_applied(patch, tree_of(before))
    assert is_applied(patch, tree_of(after)) or kind == "swapped"


@pytest.mark.parametrize("flags", ["-ruN", "-rcN", "-rN -U0", "-rN -C1"])
def test_diff_marks_new_and_deleted_files_by_their_date(flags):
    before, after = {**STOCK, "shop/old one.py": b"x\n"}, {**FIXED, "shop/new.py": b"y"}
    assert patched(before, gnu_diff(flags, before, after)) == as_files(after)


def test_a_mailbox_goes_commit_by_commit():
    states = STOCK, {**STOCK, "shop/draft.py": b"pass\n"}, FIXED
    assert patched(STOCK, git("format-patch -2 --stdout", *states)) == as_files(FIXED)


def test_a_rename_keeps_the_edit_of_a_diff_joined_before_it():
    moved = {"shop/__init__.py": STOCK["shop/__init__.py"], "shop/line.py": MENDED}
    assert patched(STOCK, DIFF + git_diff(FIXED, moved)) == as_files(moved)


def test_a_deletion_may_give_only_an_id():
    data = git_diff(STOCK, {"shop/queue.py": QUEUE}, "-D")
    assert patched(STOCK, data) == as_files({"shop/queue.py": QUEUE})
    with pytest.raises(BackpatchError, match="holds more than"):
        patched({**STOCK, "shop/__init__.py": b"mine\n"}, data)


def test_counts_alone_can_mark_a_new_file():
    data = under("shop/new.py", hunk=b"@@ -0,0 +1 @@\n+pass\n")
    assert patched(STOCK, data) == as_files({**STOCK, "shop/new.py": b"pass\n"})


def test_subversion_sets_the_run_bit():
    data = PLAIN + b"\nProperty changes on: a/shop/queue.py\n____\nAdded: svn:executable\n"
    data = data.replace(b"a/shop", b"shop").replace(b"b/shop", b"shop") + b"## -0,0 +1 ##\n+*\n"
    assert patched(STOCK, data)["shop/queue.py"] == File(MENDED, executable=True)


@pytest.mark.parametrize("with_ids", [True, False])
def test_utf_16_keeps_accents_unless_a_shell_garbled_them(with_ids):
    data = crlf(git_diff(STOCK, ACCENTED))
    data = data if with_ids else re.sub(rb"index .*\n", b"", data)
    assert patched(STOCK, data.decode().encode("utf-16")) == as_files(ACCENTED)
    for page in ("cp437", "cp1251", "cp1252"):
        with pytest.raises(BackpatchError, match="a Windows shell may have garbled"):
            patched(STOCK, data.decode(page).encode("utf-16"))


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_new_file_in_a_crlf_patch_gets_the_endings_it_had(ending):
    after = {**STOCK, "shop/run.bat": b"echo" + ending}
    data = crlf(git_diff(STOCK, after).replace(b"\r", b""))
    assert patched(STOCK, data) == as_files(after)


def test_the_message_of_a_mail():
    message = parse_patch(mailed(b"Why.\n---\n" + DIFF, "base64"), "m").commits[0].message
    assert (message.subject, message.body) == ("Count the limit", "Why.")
    assert message.author == "Tést <test@example.org>"


def test_a_mails_summary_tells_a_cut_from_a_file_taken_out():
    wider = {**FIXED, "shop/a.py": b"a\n", "shop/z.py": b"z\n"}
    head, *parts = git("format-patch -1 --stdout --no-signature", STOCK, wider).split(b"diff --git")
    trimmed = parse_patch(b"diff --git".join([head, *parts[1:]]), "m")
    assert trimmed.notes == ("m: its summary lists 3 files, and its diff 2",)
    with pytest.raises(BackpatchError, match=r"cut short: its summary lists shop/z\.py"):
        patched(STOCK, b"diff --git".join([head, *parts[:2]]))


def git_header(*fields):
    return "\n".join(["diff --git a/shop/x b/shop/x", *fields, ""]).encode()


def created(path):
    return under("/dev/null", path, b"@@ -0,0 +1 @@\n+pass\n")


REFUSED = {
    "empty": (b"\n", "is empty"),
    "web page": (b"<!doctype html>\n<h1>429</h1>\n", "is a web page"),
    "json": (b'{"message": "Not Found"}', "is JSON"),
    "server's text": (b"404: Not Found", "starts with `404: Not Found`"),
    "zip": (zipped(DIFF), "a zip archive"),
    "ed script": (b"10c\nx\n.\n", "ed script"),
    "normal diff of one file": (b"1c1\n< a\n---\n> b\n", "no header above this hunk"),
    "hunk alone": (HUNK, "no header above this hunk"),
    "hunk with no numbers": (under("shop/queue.py", hunk=b"@@\n-a\n+b\n"), "lacks line numbers"),
    "line added by hand": (DIFF.replace(b"\n+ ", b"\n+# x\n+ "), ":5: .*line counts"),
    "lines added at the end": (PLAIN + b"+# more\n", "more lines than its line counts"),
    "wrapped line": (DIFF.replace(b") >= ", b")\n>= "), "wrapped"),
    "cut in a hunk": (DIFF[: DIFF.index(b"\n+ ") + 1], "cut short"),
    "cut in an added line": (created("b/shop/new.py")[:-3], "ends in mid-line"),
    "cut after the header": (DIFF[: DIFF.index(b"@@")], "cut short"),
    "cut in the next header": (DIFF + b"diff --gi", "cut short"),
    "cut in a new file's header": (DIFF + git_header("new file mode 100644"), "cut short"),
    "cut before the diff": (MAIL[: MAIL.index(b"diff --git")], "cut short"),
    "padded, with no id to check": (PLAIN.replace(b"\n", b" \n"), "padded with spaces"),
    "cut gzip": (gzip.compress(DIFF)[:-20], "damaged or cut short"),
    "cut xz": (lzma.compress(DIFF)[:-20], "damaged or cut short"),
    "cut utf-16": (DIFF.decode().encode("utf-16")[:-1], "damaged or cut short"),
    "cut binary": (git_diff(STOCK, {**STOCK, "b": NOISE})[:300], "damaged or cut short"),
    "binary with no data": (git_diff(STOCK, {**FIXED, "b": NOISE}, ""), "git diff --binary"),
    "binary from diff": (gnu_diff("-ruN", STOCK, {**FIXED, "b": NOISE}), "git diff --binary"),
    "new file left out": (gnu_diff("-ru", STOCK, {**FIXED, "shop/n.py": b"n\n"}), "diff -ruN"),
    "word diff": (git_diff(STOCK, FIXED, "--word-diff"), "word diff"),
    "word diff in colour": (git_diff(STOCK, FIXED, "--color-words"), "word diff"),
    "combined diff": (b"diff --cc shop/queue.py\nindex 1,2..3\n", "combined diff"),
    "symbolic link": (git_header("new file mode 120000"), "a symbolic link"),
    "submodule": (git_header("index 1a..2b 160000"), "a submodule"),
    "submodule log": (DIFF + b"Submodule third 1a2b..3c4d:\n", "a submodule"),
    "endings lost to crlf": (
        crlf(git_diff(*CHANGES["to crlf"]).replace(b"\r", b"")),
        "only line endings",
    ),
    "accents lost by a shell": (
        git_diff(STOCK, ACCENTED).decode().encode("ascii", "replace").decode().encode("utf-16"),
        "saved as UTF-16",
    ),
    "path leaves the tree": (created("b/shop/../../x.py"), "outside the tree"),
    "path starts outside": (created("../x.py"), "outside the tree"),
    "absolute new file": (created("/elsewhere/x.py"), "outside the tree"),
    "into .git": (created("b/.git/hooks/post-merge"), "git's own folder"),
    "into .GIT": (created("b/shop/.GIT/config"), "git's own folder"),
    "into .backpatch": (created("b/.backpatch/state.json"), "backpatch's own folder"),
    "below a file": (created("b/shop/queue.py/x"), "is a file, not a folder"),
    "new file exists": (created("b/shop/queue.py"), "but it exists"),
    "huge binary": (
        git_header("index 1..2", "GIT binary patch", "literal 99999999999"),
        "over the limit of 256 MiB",
    ),
}


@pytest.mark.parametrize("form", REFUSED)
def test_a_refusal_names_the_patch_and_the_cause(form):
    data, cause = REFUSED[form]
    with pytest.raises(BackpatchError, match=f"^fix.patch.*{cause}"):
        patched(STOCK, data)


@pytest.mark.parametrize("pack", [bytes, lambda data: gzip.compress(data, 1)])
def test_the_size_limit_holds_after_decompression_too(pack):
    with pytest.raises(BackpatchError, match="over the limit of 64 MiB"):
        parse_patch(pack(bytes(limits.PATCH_BYTES + 1)), "big")


def test_the_limits_hold_across_a_mailbox(monkeypatch):
    monkeypatch.setattr("backpatch.diff.binary.BINARY_BYTES", 5000)
    monkeypatch.setattr("backpatch.diff.mail.PATCH_BYTES", 5000)
    binary = git("format-patch -1 --stdout", STOCK, {**STOCK, "b": NOISE})
    packed = mailed(gzip.compress(b"\n" * 3000 + DIFF), "7bit", attached=True)
    for mail in (binary, b"From x Mon Sep 17 00:00:00 2001\n" + packed):
        parse_patch(mail, "one")
        with pytest.raises(BackpatchError, match="expands to over the limit"):
            parse_patch(mail * 2, "two")


def test_the_line_limit():
    with pytest.raises(BackpatchError, match="over the limit of 2,000,000 lines"):
        parse_patch(b"\n" * (limits.PATCH_LINES + 1), "big")
