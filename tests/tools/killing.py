"""Runs a command in a process that is killed before its Nth write or program."""

import json
import os
import signal
import subprocess
import sys
from contextlib import contextmanager

STEPS = ("mkdir", "link", "fsync", "replace", "unlink", "rmdir")
# Reads [step, arguments] from each line, and runs it in a child that is killed before that step.
KILLER = f"""
import json, os, signal, subprocess, sys
from backpatch.cli import apply, main, revert
from backpatch.folder import patches, reversal

import git, pyflakes.checker, backpatch.maintain.round_trip, backpatch.maintain.adding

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
