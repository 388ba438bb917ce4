"""Real git repositories of the toy project."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

from tests.tools.toy import CALC, package_files

# Given only to the tests' own git commands: backpatch runs with no identity at all.
SOMEONE = {
    f"GIT_{role}_{key}": value
    for role in ("AUTHOR", "COMMITTER")
    for key, value in {
        "NAME": "Some One",
        "EMAIL": "one@example.org",
        "DATE": "1700000000 +0100",
    }.items()
}


def isolate_git(monkeypatch, home):
    for name in list(os.environ):
        if name.startswith("GIT_") or name in ("EMAIL", "XDG_CONFIG_HOME"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")


def use_awkward_settings(folder, monkeypatch):
    """Global ones that people do have, with hooks that fail."""
    folder.mkdir()
    for name in ("reference-transaction", "post-index-change"):
        (folder / name).write_text("#!/bin/sh\nexit 1\n")
        (folder / name).chmod(0o755)
    (folder / "config").write_text(
        f"[core]\nhooksPath = {folder}\n[safe]\nbareRepository = explicit\n"
        "[format]\nsignOff = true\n[blame]\nignoreRevsFile = .git-blame-ignore-revs\n"
    )
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(folder / "config"))


@dataclass(frozen=True)
class Clone:
    root: Path

    @classmethod
    def of_toy(cls, root):
        """main, with v1.0 as an annotated tag, and v1.1 and v2.0 as plain ones."""
        root.mkdir()
        clone = cls(root)
        clone.git("init", "--template=", "-b", "main")
        for version in CALC:
            clone.commit(version, {**package_files(version), "setup.py": f"# {version}\n"})
            clone.git("tag", *(["-am", "First"] if version == "1.0" else []), f"v{version}")
        return clone

    def git(self, *arguments):
        done = subprocess.run(
            ["git", *map(str, arguments)],
            cwd=self.root,
            env={**os.environ, **SOMEONE},
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.rstrip("\n")

    def commit(self, subject, files):
        for path, text in files.items():
            (self.root / path).parent.mkdir(parents=True, exist_ok=True)
            (self.root / path).write_text(text)
        self.git("add", "-A")
        self.git("commit", "--allow-empty", "-m", subject)

    def commit_on(self, branch, subject, files, start=None):
        """Commit on `branch`, made or reset at `start` if that is given, and go back to main."""
        self.git("switch", *(["-C", branch, start] if start else [branch]))
        self.commit(subject, files)
        self.git("switch", "main")

    def copy(self, root, *options):
        self.git("clone", "--template=", *options, self.root.as_uri(), root)
        return Clone(root)

    def subjects(self, revisions):
        return self.git("log", "--reverse", "--format=%s", revisions).splitlines()

    def branches(self):
        listed = self.git("for-each-ref", "--format=%(refname:strip=2) %(objectname)", "refs/heads")
        return dict(line.split() for line in listed.splitlines())

    def snapshot(self):
        return {path: path.read_bytes() for path in self.root.rglob("*") if path.is_file()}
