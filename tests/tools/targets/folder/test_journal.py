"""All or nothing: under kill -9 at every step, a full disk, and two runs at once."""

import errno
import itertools
import os
import shutil
import subprocess
import sys

import pytest

from backpatch._util import journal
from backpatch.targets.folder.session import inspect_folder
from tests.tools.killing import killer
from tests.tools.targets.folder.support import CALC, double_patch, snapshot, wide_patch
from tests.tools.toy import BUGGY, FIXED


@pytest.fixture(scope="module")
def killed():
    with killer() as run:
        yield run


def recovered(site):
    journal.recover(site)
    return snapshot(site)


def kill_half_way(killed, site, *command):
    for step in itertools.count():
        assert killed(step, *command)
        if (site / CALC).read_text() == FIXED:
            return
        journal.recover(site)


def test_kill_at_every_step(backpatch, killed, site, tmp_path):
    apply, revert = ("apply", site, "--patch", wide_patch(tmp_path)), ("revert", site)
    stock = snapshot(site)
    backpatch(*apply)
    patched = snapshot(site)
    for command, back, start, end in (
        (revert, apply, patched, stock),
        (apply, revert, stock, patched),
    ):
        half_done = 0
        for step in itertools.count():
            if not killed(step, *command):
                break
            half_done += journal.is_interrupted(site)
            if step % 2:  # the next command may go either way
                assert backpatch(*command).status == 0
                assert snapshot(site) == end, step
            assert backpatch(*back).status == 0
            assert snapshot(site) == start, step
        assert snapshot(site) == end
        assert half_done > 10


def test_kill_at_every_step_of_the_recovery(killed, site, tmp_path):
    stock = snapshot(site)
    kill_half_way(killed, site, "apply", site, "--patch", wide_patch(tmp_path))
    for step in itertools.count():
        copy = shutil.copytree(site, tmp_path / str(step))
        was_killed = killed(step, "revert", copy)
        assert recovered(copy) == stock
        if not was_killed:
            break
    assert step > 5


def test_after_a_kill_readers_write_nothing_and_an_edit_survives(backpatch, killed, site, tmp_path):
    command = "apply", site, "--patch", wide_patch(tmp_path)
    kill_half_way(killed, site, *command)
    left = snapshot(site)
    assert inspect_folder(site).interrupted
    assert "applies" in backpatch(*command, "--dry-run").out
    assert snapshot(site) == left
    (site / CALC).write_text("mine\n")
    assert "interrupted" in backpatch("revert", site).err
    assert (site / CALC).read_text() == "mine\n"


def test_a_disk_that_fills_at_any_step(backpatch, site, tmp_path, monkeypatch):
    stock, patch = snapshot(site), wide_patch(tmp_path)

    def filling(call, room):
        def counted(*arguments, **options):
            if next(room, None) is None and not sys.exc_info()[0]:  # undoing needs no room
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return call(*arguments, **options)

        return counted

    for step in itertools.count():
        with monkeypatch.context() as disk:
            room = iter(range(step))
            for name in ("fsync", "replace"):
                disk.setattr(os, name, filling(getattr(os, name), room))
            result = backpatch("apply", site, "--patch", patch)
        if result.status == 0:
            break
        assert "No space left on device. Nothing was changed." in result.err
        assert snapshot(site) == stock, step
    assert step > 10


def test_a_write_that_the_system_cuts_short(site, tmp_path):
    stock = snapshot(site)
    script = (
        "import resource, sys; from backpatch.cli import main;"
        "resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)); sys.exit(main())"
    )
    command = [sys.executable, "-Bc", script, "apply", site, "--patch", wide_patch(tmp_path)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, snapshot(site)) == (2, stock)
    assert "Nothing was changed" in done.stderr


def test_without_hard_links(backpatch, site, tmp_path, monkeypatch):
    def refuse(*arguments):
        raise PermissionError

    monkeypatch.setattr(os, "link", refuse)
    assert backpatch("apply", site, "--patch", double_patch(tmp_path)).status == 0
    assert (site / CALC).read_text() == FIXED


def test_two_runs_at_once_take_turns(site, tmp_path):
    command = [sys.executable, "-m", "backpatch", "apply", site, "--patch", wide_patch(tmp_path)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with journal.locked(site, shared=False, on_wait=print):
        runs = [subprocess.Popen(command, text=True, **pipes) for _ in range(2)]
        assert all("Waiting" in run.stderr.readline() for run in runs)
        assert (site / CALC).read_text() == BUGGY
    said = [run.communicate()[0] for run in runs]
    assert [run.returncode for run in runs] == [0, 0]
    assert sorted("already applied" in text for text in said) == [False, True]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"format": 1', '"format": 2', "has format 2"),
        ('"layers"', '"layers', "is damaged"),
        ('"toy/calc.py"', '"../calc.py"', "outside the tree"),
        ('"before": "', '"before": "../', "is malformed"),
    ],
)
def test_state_that_cannot_be_trusted_is_refused(backpatch, site, tmp_path, old, new, message):
    backpatch("apply", site, "--patch", double_patch(tmp_path))
    state = site / ".backpatch/state.json"
    state.write_text(state.read_text().replace(old, new))
    before = snapshot(site)
    result = backpatch("revert", site)
    assert (result.status, snapshot(site)) == (2, before)
    assert message in result.err


def test_a_damaged_saved_copy_is_never_restored(backpatch, site, tmp_path):
    backpatch("apply", site, "--patch", double_patch(tmp_path))
    for saved in (site / ".backpatch/saved").iterdir():
        saved.write_text("damaged")
    assert "is missing or damaged" in backpatch("revert", site).err
    assert (site / CALC).read_text() == FIXED
