"""All or nothing: under kill -9 at every step, a full disk, and two runs at once."""

import errno
import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from backpatch._util import journal
from backpatch.targets.folder.session import inspect_folder
from tests.tools.killing import states_on_the_way
from tests.tools.targets.folder.support import CALC, double_patch, snapshot, wide_patch
from tests.tools.toy import BUGGY, FIXED

KILLED_HALF_WAY = f"""
import os, sys
from backpatch._util import journal
from backpatch.cli import main

def put(root, path, source, put=journal._put):
    put(root, path, source)
    if path == {CALC!r}:
        os.kill(os.getpid(), 9)

journal._put = put
main()
"""


def kill_half_way(*command):
    done = subprocess.run([sys.executable, "-c", KILLED_HALF_WAY, *command])
    assert done.returncode == -signal.SIGKILL


@pytest.mark.parametrize("killed", ["apply", "revert"])
def test_kill_at_every_step(backpatch, site, tmp_path, killed):
    options = {"apply": ("--patch", wide_patch(tmp_path)), "revert": ()}

    def run(command, folder):
        assert backpatch(command, folder, *options[command]).status == 0
        return snapshot(folder)

    ends = {"revert": snapshot(site), "apply": run("apply", site)}
    (back,) = ends.keys() - {killed}
    run(back, site)
    states = states_on_the_way(site, lambda: run(killed, site))
    assert sum(map(journal.is_interrupted, states)) > 8
    for state in states:  # the next command may go either way
        twin = shutil.copytree(state, f"{state}-twin")
        assert run(killed, state) == ends[killed]
        assert run(back, Path(twin)) == ends[back]


def test_kill_at_every_step_of_the_recovery(backpatch, site, tmp_path):
    stock = snapshot(site)
    kill_half_way("apply", site, "--patch", wide_patch(tmp_path))
    states = states_on_the_way(site, lambda: backpatch("revert", site))
    assert len(states) > 5
    for state in states:
        journal.recover(state)
        assert snapshot(state) == stock


def test_after_a_kill_readers_write_nothing_and_an_edit_survives(backpatch, site, tmp_path):
    command = "apply", site, "--patch", wide_patch(tmp_path)
    kill_half_way(*command)
    assert (site / CALC).read_text() == FIXED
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
