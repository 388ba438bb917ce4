"""A project whose releases and series a test makes from nothing, through the commands."""

import re
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from backpatch.workspace import load_workspace
from tests.tools.toy import patch_text, write_sdist, write_wheel

MODULE = "toy/store.py"


def store(top="", **methods):
    """A class whose methods have the same body, but for each one's (size, last word)."""
    body = """
    def {}(self, path):
        handle = open(path)
        handle.seek(0)
        print("start")
        size = {}
        print("{}")
        handle.close()
        return size
"""
    text = "".join(body.format(name, *values) for name, values in methods.items())
    return {MODULE: f"{top}class Store:{text}"}


@dataclass(frozen=True)
class FreshProject:
    root: Path
    index: Path
    run: Callable

    @property
    def series_file(self):
        return self.root / "patches/toy/series.toml"

    def publish(self, version, files, *, sdist=True, **wheel_options):
        """The wheel has the files under toy/. Returns its path."""
        files = {"toy/__init__.py": "", **files}
        if sdist:
            write_sdist(self.index, version, files)
        package = {path: text for path, text in files.items() if path.startswith("toy/")}
        return write_wheel(self.index, version, package, **wheel_options)

    def ok(self, *arguments):
        result = self.run(*arguments)
        assert result.status == 0, result.out + result.err
        return result

    def add(self, fix_id, before, after, version="1.0"):
        if not self.series_file.exists():
            self.ok("init", f"toy=={version}")
        patch = self.index.parent / f"{fix_id}.patch"
        patch.write_bytes(patch_text(before, after))
        self.ok("add", patch, "--release", version, "-p1")

    def fix(self, fix_id):
        return load_workspace(self.root).project("toy").series.fix(fix_id)

    def cover_every_release(self):
        text = re.sub(r"(?m)^releases = .*", 'releases = ">=0"', self.series_file.read_text())
        self.series_file.write_text(text)

    def strip_headings(self):
        """Makes the patches as release 0.1.0 stored them."""
        for patch in self.root.glob("patches/toy/*/*.patch"):
            patch.write_text(re.sub(r"@@ \(in .*", "@@", patch.read_text()))

    def build(self, *arguments):
        return Path(self.ok("build", *arguments).out.strip())

    def status(self, *arguments):
        return [cell["state"] for cell in self.run("status", *arguments, "--json").json["cells"]]

    def audit(self, target):
        return [
            fix["state"] for fix in self.run("audit", target, "--json").json["audits"][0]["fixes"]
        ]

    def results(self, *arguments):
        run = self.run(*arguments, "--no-probes", "--json")
        return [fix["result"] for fix in run.json["fixes"]]


def member(wheel, ending):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(ending))
        return archive.read(name).decode()


def unpack(wheel, folder):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder
