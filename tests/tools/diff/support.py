"""Trees as dictionaries, and the patches that real git and diff print for them."""

import os
import subprocess
import tempfile
from pathlib import Path

from backpatch.diff import apply_patch, locate, parse_patch
from backpatch.tree import File, MemoryTree, Overlay

ISOLATED = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1", "LC_ALL": "C", "TZ": "EST5"}

QUEUE = b"""from collections import deque


class Queue:
    def __init__(self, limit):
        self.limit = limit
        self.items = deque()

    def full(self):
        return len(self.items) > self.limit

    def take(self):
        return self.items.popleft()
"""
MENDED = QUEUE.replace(b" > ", b" >= ")
STOCK = {"shop/__init__.py": b"OPEN = False\n", "shop/queue.py": QUEUE}
FIXED = {**STOCK, "shop/queue.py": MENDED}
HUNK = b"""@@ -7,7 +7,7 @@ class Queue:
         self.items = deque()
\x20
     def full(self):
-        return len(self.items) > self.limit
+        return len(self.items) >= self.limit
\x20
     def take(self):
         return self.items.popleft()
"""


def under(old, new=None, hunk=HUNK):
    """`hunk` under a plain header. With one path, it gets git's prefixes."""
    old, new = (old, new) if new else (f"a/{old}", f"b/{old}")
    return f"--- {old}\n+++ {new}\n".encode() + hunk


PLAIN = under("shop/queue.py")


def crlf(data):
    return data.replace(b"\n", b"\r\n")


def as_files(files):
    return {path: f if isinstance(f, File) else File(f) for path, f in files.items()}


def tree_of(files):
    return MemoryTree(as_files(files))


def contents(tree):
    return {path: tree.read(path) for path in tree.paths()}


def patched(files, data):
    tree = tree_of(files)
    return contents(Overlay(tree, apply_patch(locate(parse_patch(data, "fix.patch"), tree), tree)))


def write_folder(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for path, file in as_files(files).items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(file.data)
        (root / path).chmod(0o755 if file.executable else 0o644)
    return root


def run(folder, *command, stdin=b""):
    done = subprocess.run(command, cwd=folder, env=ISOLATED, input=stdin, capture_output=True)
    assert done.returncode == 0 or (done.returncode == 1 and "diff" in command), done.stderr
    return done.stdout


def record(folder, *states, message="Count the limit in"):
    """Make `folder` a repository with one commit for each state."""
    stream = b""
    for state in states:
        text = message.encode()
        stream += b"commit refs/heads/main\ncommitter Test <test@example.org> 1700000000 +0000\n"
        stream += b"data %d\n%s\ndeleteall\n" % (len(text), text)
        for path, file in as_files(state).items():
            quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(path))
            mode = b"100755" if file.executable else b"100644"
            stream += b'M %s inline "%s"\ndata %d\n%s\n' % (mode, quoted, len(file.data), file.data)
    run(folder, "git", "init", "-q", "--template=", "-b", "main")
    run(folder, "git", "fast-import", "--quiet", stdin=stream)


def git(command, *states, **options):
    """What a git command prints for a history through `states`."""
    with tempfile.TemporaryDirectory() as folder:
        record(folder, *states, **options)
        return run(folder, "git", *command.split())


def git_diff(before, after, flags="-M --binary"):
    return git(f"diff {flags} main~ main", before, after)


def gnu_diff(flags, before, after):
    with tempfile.TemporaryDirectory() as folder:
        write_folder(Path(folder, "old"), before)
        write_folder(Path(folder, "new"), after)
        return run(folder, "diff", *flags.split(), "old", "new")
