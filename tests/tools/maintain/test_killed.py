"""After kill -9 at any step, running a command again gives what one whole run gives."""

import json
import os
import shutil
from pathlib import Path

import pytest

from backpatch._util import digests
from tests.tools.clones import Clone
from tests.tools.killing import contents, states_on_the_way
from tests.tools.maintain.support import CALC, DRIFTED, GREET, REWRITTEN, patched, publish
from tests.tools.pick.upstream import Upstream
from tests.tools.toy import BUGGY, FIXED

# Finishing a checkout takes dozens of git commands, so every state is tried only on request.
STRIDE = 1 if os.environ.get("BACKPATCH_TEST_EVERY_KILL") else 5


def files(root=Path()):
    found = contents(root)
    assert not [name for name in found if name.endswith((".part", ".lock", ".backpatch"))]
    return {name: data for name, data in found.items() if ".git/" not in name}


@pytest.fixture
def kills(backpatch, monkeypatch):
    """Runs a command whole. Then goes into each folder that a kill would leave.

    Yields the whole run's status and files each time.
    """

    def run(*command, stride=1):
        root, results = Path.cwd(), []
        copies = states_on_the_way(root, lambda: results.append(backpatch(*command)))
        assert len(copies) > 3, results
        whole = results[0].status, files(root)
        for copy in copies[::stride]:
            monkeypatch.chdir(copy)
            yield whole

    return run


@pytest.mark.parametrize("name", ["add", "drop", "lock", "port"])
def test_the_workspace_is_never_seen_half_written(kills, toy, ok, file, name):
    publish(toy, "1.2", DRIFTED)
    arguments = {"add": [file("greet.patch", GREET)], "drop": ["double"]}
    command, before = (name, *arguments.get(name, ["1.2", "--no-probes"])), files()
    for _, after in kills(*command):
        ok("status", "2.0")
        assert files() in (before, after)


def test_export(kills, toy, backpatch):
    for whole in kills("export", "toy==1.0"):
        assert (backpatch("export", "toy==1.0").status, files()) == whole


def test_init(kills, toy, backpatch):
    for folder in ("patches", "release_matrix"):
        shutil.rmtree(folder)
    for _, after in kills("init", "toy==1.0"):
        again = backpatch("init", "toy==1.0")
        assert again.status == 0 or "series.toml exists" in again.err
        assert files() == after


def test_pin(kills, toy, ok, backpatch):
    ok("build", "toy==1.0")
    toy.write("requirements.txt", "-c constraints.txt\ntoy==1.0\n")
    toy.write("constraints.txt", "toy==1.0\n")
    for whole in kills("pin", "requirements.txt"):
        assert (backpatch("pin", "requirements.txt").status, files()) == whole


def test_pick(kills, tmp_path, monkeypatch, backpatch, warm_pytest):
    monkeypatch.setenv("PIP_FIND_LINKS", str(tmp_path / "index"))
    upstream = Upstream.create(tmp_path)
    command = upstream.pick(upstream.commit("Fix", {CALC: FIXED}))
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    for whole in kills(*command):
        assert (backpatch(*command).status, files()) == whole


def test_an_index_has_no_dead_link(kills, toy, ok, backpatch):
    ok("build", "toy==1.0", "--index", "simple")
    command = "build", "toy==1.1", "--index", "simple"
    for whole in kills(*command):
        listed = json.loads(Path("simple/toy/index.json").read_text())["files"]
        for file in listed:
            path = f"simple/toy/{file['filename']}"
            assert digests.of_file(Path(path)) == file["hashes"]["sha256"]
            assert digests.of_file(Path(f"{path}.metadata")) == file["core-metadata"]["sha256"]
        assert Path("simple/toy/index.html").read_text().count("href") <= len(listed)
        assert (backpatch(*command).status, files()) == whole


def test_edit(kills, toy, backpatch):
    for whole in kills("edit", "1.0", stride=STRIDE):
        assert (backpatch("edit", "1.0").status, files()) == whole


def test_save_keeps_an_edit_that_follows_the_kill(kills, toy, ok):
    checkout = Clone(toy.root / ok("edit", "1.0").out.strip())
    checkout.commit("Say hello", {"toy/greet.py": "HELLO = 1\n"})
    (checkout.root / CALC).write_text(BUGGY.replace("x + 2", "2 * x"))
    for _ in kills("save", stride=STRIDE):
        Path("edit/toy-1.0", CALC).write_text(BUGGY.replace("x + 2", "x + x"))
        ok("save")
        assert patched(toy, "1.0") == BUGGY.replace("x + 2", "x + x")
        assert sorted(name for name in files() if "hello" in name) == [
            "patches/toy/say-hello",
            "patches/toy/say-hello/1.0.patch",
        ]
        assert Clone(Path("edit/toy-1.0")).git("status", "--short") == ""


def test_save_on_its_way_to_the_next_conflict(kills, toy, backpatch):
    toy.add_fix("floor", {CALC: FIXED}, {CALC: FIXED.replace("x / 2", "x // 2")})
    rewritten = REWRITTEN.replace("x / 2", "0.5 * x")
    publish(toy, "1.2", rewritten)
    assert backpatch("edit", "1.2").status == 1
    Path("edit/toy-1.2", CALC).write_text(rewritten.replace("x, 2", "x, x"))
    for status, after in kills("save", stride=STRIDE):
        assert (backpatch("save").status, files(), status) == (1, after, 1)
        assert Clone(Path("edit/toy-1.2")).git("status", "--short") == f"UU {CALC}"
