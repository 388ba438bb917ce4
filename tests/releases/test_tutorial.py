"""The tutorial's commands, run as written, must print what it shows."""

import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.releases

TUTORIAL = Path(__file__).parents[2] / "docs" / "guide" / "tutorial.md"
STEP = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def test_the_tutorial(tmp_path):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    variables = {**os.environ, "PATH": path, "BACKPATCH_CACHE": str(tmp_path / "cache")}
    (tmp_path / "work").mkdir()
    text = TUTORIAL.read_text(encoding="utf-8")
    steps = STEP.findall(text)
    assert sum(bool(shown) for _, shown in steps) == text.count("```text") > 0
    for commands, shown in steps:
        done = subprocess.run(
            ["sh", "-ec", commands],
            cwd=tmp_path / "work",
            env=variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == int("conflict" in shown), commands + done.stdout
        printed = iter(done.stdout.splitlines())  # shared, so that the lines must come in order
        for line in shown.splitlines():
            pattern = ".*".join(map(re.escape, line.split("...")))
            assert any(re.fullmatch(pattern, other) for other in printed), (line, done.stdout)
