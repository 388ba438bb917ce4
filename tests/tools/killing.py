"""What kill -9 leaves, if it comes before a command's Nth write or program."""

import os
import shutil
import subprocess

import pytest

STEPS = ("mkdir", "link", "fsync", "replace", "unlink", "rmdir")


def contents(root):
    """Each file's bytes, and True for each folder."""
    found = {}
    with os.scandir(root) as entries:
        for entry in entries:
            if entry.is_dir():
                found[entry.name] = True
                found.update((f"{entry.name}/{n}", data) for n, data in contents(entry).items())
            else:
                with open(entry, "rb", buffering=0) as file:
                    found[entry.name] = file.read()
    return found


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
        for step in STEPS:
            patch.setattr(os, step, watched(getattr(os, step)))
        run()
    return copies
