"""What kill -9 leaves, if it comes before a command's Nth write or program."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

STEPS = ("mkdir", "link", "fsync", "replace", "unlink", "rmdir")
# Reads [step, arguments] from each line, and runs it in a child that is killed before that step.
KILLER = f"""
import json, os, signal, subprocess, sys
from backpatch.cli import main
import backpatch.cli.commands.apply, backpatch.targets.folder.operations

def dying(call):
    def counted(*arguments, **options):
        global step
        if (step := step - 1) < 0:
            os.kill(os.getpid(), signal.SIGKILL)
        return call(*arguments, **options)
    return counted

for line in sys.stdin:
    step, arguments, folder, variables = json.loads(line)
    if not (child := os.fork()):
        sys.stdout = sys.stderr = open(os.devnull, "w")
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(variables)
        subprocess.Popen.__init__ = dying(subprocess.Popen.__init__)
        os.fsync = lambda descriptor: None
        for name in {STEPS}:
            setattr(os, name, dying(getattr(os, name)))
        os._exit(main(arguments))
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


@contextmanager
def killer():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", KILLER], text=True, **pipes) as server:

        def run(step, *arguments):
            print(
                json.dumps([step, list(map(str, arguments)), os.getcwd(), dict(os.environ)]),
                file=server.stdin,
                flush=True,
            )
            status = int(server.stdout.readline())
            assert status in (0, 1, -signal.SIGKILL)
            return status < 0

        yield run


def contents(root):
    return {
        path.relative_to(root).as_posix(): path.is_dir() or path.read_bytes()
        for path in root.rglob("*")
    }


def states_on_the_way(root, run):
    """Calls `run`, and returns a copy of `root` for each state that it is in before a step.

    A kill there leaves just that, so one run stands for all of them.
    """
    copies, last, is_copying = [], contents(root), False

    def watched(call):
        def copy_first(*arguments, **options):
            nonlocal last, is_copying
            if not is_copying and (now := contents(root)) != last:
                last, is_copying = now, True
                copies.append(shutil.copytree(root, root.with_name(f"killed-{len(copies)}")))
                is_copying = False
            return call(*arguments, **options)

        return copy_first

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(subprocess.Popen, "__init__", watched(subprocess.Popen.__init__))
        for name in STEPS:
            patch.setattr(os, name, watched(getattr(os, name)))
        run()
    return copies
