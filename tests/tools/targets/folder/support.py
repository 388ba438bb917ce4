"""A site-packages with the toy project in it, and checks on what it holds."""

import base64
import csv
import hashlib
import zipfile

from tests.tools.toy import BUGGY, FIXED, patch_text, write_wheel

CALC = "toy/calc.py"
HALVED = FIXED.replace("x / 2", "x // 2")


def unpack(site, version="1.0", files=None):
    with zipfile.ZipFile(write_wheel(site.parent / "wheels", version, files)) as wheel:
        wheel.extractall(site)
    return site


def snapshot(root):
    """Every file's bytes and permissions, and every folder."""
    return {
        path.relative_to(root).as_posix(): path.is_dir() or (path.read_bytes(), path.stat().st_mode)
        for path in root.rglob("*")
    }


def write_patch(folder, name, before, after):
    (folder / name).write_bytes(patch_text(before, after))
    return folder / name


def double_patch(folder):
    return write_patch(folder, "double.patch", {CALC: BUGGY}, {CALC: FIXED})


def half_patch(folder):
    """It goes on top of `double_patch`, and its context has that one's result."""
    return write_patch(folder, "half.patch", {CALC: FIXED}, {CALC: HALVED.replace("* 2", "*2")})


def wide_patch(folder):
    """One that changes, adds and deletes."""
    before = {CALC: BUGGY, "toy/__init__.py": ""}
    return write_patch(
        folder, "wide.patch", before, {CALC: FIXED, "toy/__init__.py": None, "toy/a/b,c.py": "1\n"}
    )


def assert_records_are_true(site):
    listed = set()
    for record in site.glob("*.dist-info/RECORD"):
        for path, digest, size in csv.reader(record.read_text().splitlines()):
            data = (site / path).read_bytes()
            actual = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
            assert (digest, size) in (("", ""), (f"sha256={actual}", str(len(data)))), path
            listed.add(path)
    files = {path for path, entry in snapshot(site).items() if entry is not True}
    assert {path for path in files if not path.startswith(".")} <= listed
