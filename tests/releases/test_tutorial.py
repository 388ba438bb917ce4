"""The tutorial's commands, run as written, must print what it shows."""

import os
import re
import subprocess
import sysconfig
from contextlib import closing
from pathlib import Path

import pytest
from packaging.specifiers import SpecifierSet

from backpatch.distributions.archives import read_sdist
from backpatch.releases.stock_files import StockFiles
from tests.tools.clones import Clone

pytestmark = pytest.mark.releases

TUTORIAL = Path(__file__).parents[2] / "docs" / "guide" / "tutorial.md"
STEP = re.compile(r"```sh\n(.*?)```\n(?:\n```text\n(.*?)```)?", re.DOTALL)


def jinja_stand_in(folder):
    """GitHub may be out of reach, so the fix is cut from the two published sdists."""
    folder.mkdir()
    clone = Clone(folder)
    clone.git("init", "--template=", "-b", "main")
    with closing(StockFiles()) as files:
        for version in ("3.1.2", "3.1.3"):
            (locked,) = files.index("jinja2").lock("jinja2", SpecifierSet(f"=={version}")).values()
            (sdist,) = (file for file in locked if not file.is_wheel)
            files.index("jinja2").fetch("jinja2", sdist, folder.parent / sdist.name)
            tree = read_sdist(folder.parent / sdist.name)
            paths = [path for path in tree.paths() if path.endswith(".py")]
            changed = [path for path in paths if version == "3.1.2" or "filters" in path]
            clone.commit(version, {path: tree.read(path).data.decode() for path in changed})
            clone.git("tag", version)
    clone.git("branch", "7dd3680e")
    return folder.as_uri()


def test_the_tutorial(tmp_path):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    variables = {**os.environ, "PATH": path, "BACKPATCH_CACHE": str(tmp_path / "cache")}
    variables["GIT_CONFIG_COUNT"] = "1"
    variables["GIT_CONFIG_KEY_0"] = f"url.{jinja_stand_in(tmp_path / 'jinja')}.insteadOf"
    variables["GIT_CONFIG_VALUE_0"] = "https://github.com/pallets/jinja"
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
