"""After kill -9 at any step, running a command again gives what one whole run gives."""

import itertools
import os
import shutil

import pytest

from tests.tools.clones import Clone
from tests.tools.killing import killer
from tests.tools.maintain.support import CALC, GREET, REWRITTEN, patched, publish
from tests.tools.toy import BUGGY

# Every step takes minutes, so it is only on request.
STRIDE, SHORT_STRIDE = (1, 1) if os.environ.get("BACKPATCH_TEST_EVERY_KILL") else (13, 3)


@pytest.fixture(scope="module")
def killed():
    with killer() as run:
        yield run


@pytest.fixture(autouse=True)
def _no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)


def files(root):
    found = {path.relative_to(root).as_posix(): path for path in root.rglob("*")}
    assert not [name for name in found if name.endswith((".part", ".lock", ".backpatch"))]
    return {n: p.read_bytes() for n, p in found.items() if p.is_file() and ".git/" not in n}


def after_each_kill(killed, toy, monkeypatch, command, stride):
    """Yields a copy of the workspace, as the current folder, after each kill."""
    for step in itertools.count(0, stride):
        copy = shutil.copytree(toy.root, toy.root.with_name(f"killed-{step}"))
        monkeypatch.chdir(copy)
        if not killed(step, *command):
            assert step > 10
            return
        yield copy


def whole_run(backpatch, toy, monkeypatch, command):
    copy = shutil.copytree(toy.root, toy.root.with_name("whole"))
    monkeypatch.chdir(copy)
    return backpatch(*command).status, files(copy)


@pytest.mark.parametrize("name", ["add", "drop", "export"])
def test_the_workspace_is_never_seen_half_written(killed, toy, backpatch, monkeypatch, file, name):
    arguments = {"add": file("greet.patch", GREET), "drop": "double", "export": "toy==1.0"}
    command, before = (name, arguments[name]), files(toy.root)
    _, after = whole_run(backpatch, toy, monkeypatch, command)
    for copy in after_each_kill(killed, toy, monkeypatch, command, SHORT_STRIDE):
        assert backpatch(*(command if name == "export" else ("status", "2.0"))).status == 0
        assert files(copy) in (before, after)


def test_edit(killed, toy, backpatch, monkeypatch):
    command = "edit", "1.0"
    expected = whole_run(backpatch, toy, monkeypatch, command)
    for copy in after_each_kill(killed, toy, monkeypatch, command, STRIDE):
        assert (backpatch(*command).status, files(copy)) == expected


def test_save_keeps_an_edit_that_follows_the_kill(killed, toy, ok, backpatch, monkeypatch):
    checkout = Clone(toy.root / ok("edit", "1.0").out.strip())
    checkout.commit("Say hello", {"toy/greet.py": "HELLO = 1\n"})
    (checkout.root / CALC).write_text(BUGGY.replace("x + 2", "2 * x"))
    for copy in after_each_kill(killed, toy, monkeypatch, ["save"], STRIDE):
        (copy / "edit/toy-1.0" / CALC).write_text(BUGGY.replace("x + 2", "x + x"))
        ok("save")
        assert patched(toy, "1.0") == BUGGY.replace("x + 2", "x + x")
        assert [name for name in files(copy) if "hello" in name] == [
            "patches/toy/say-hello/1.0.patch"
        ]
        assert Clone(copy / "edit/toy-1.0").git("status", "--short") == ""


def test_save_on_its_way_to_the_next_conflict(killed, toy, ok, backpatch, monkeypatch):
    fixed = BUGGY.replace("x + 2", "x * 2")
    toy.add_fix("floor", {CALC: fixed}, {CALC: fixed.replace("x / 2", "x // 2")})
    rewritten = REWRITTEN.replace("x / 2", "0.5 * x")
    publish(toy, "1.2", rewritten)
    assert backpatch("edit", "1.2").status == 1
    (toy.root / "edit/toy-1.2" / CALC).write_text(rewritten.replace("x, 2", "x, x"))
    expected = whole_run(backpatch, toy, monkeypatch, ["save"])
    assert expected[0] == 1
    for copy in after_each_kill(killed, toy, monkeypatch, ["save"], STRIDE):
        assert (backpatch("save").status, files(copy)) == expected
        assert Clone(copy / "edit/toy-1.2").git("status", "--short") == f"UU {CALC}"
