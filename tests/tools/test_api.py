import re
import subprocess
import sys
from pathlib import Path

import pytest

import backpatch
from tests.tools.clones import Clone, isolate_git
from tests.tools.toy import BUGGY, FIXED, write_wheel

PAGE = Path(__file__).parents[2] / "docs/reference/python-api.md"


def test_the_manual_s_example_runs(toy, capsys):
    exec(re.search(r"(?s)```python\n(.*?)```", PAGE.read_text())[1], {})
    out, err = capsys.readouterr()
    assert out.splitlines()[::2] == [
        "toy==1.0 {'double': 'applies'}",
        "toy==2.0 {'double': 'upstream'}",
    ]
    assert (len(list(toy.root.glob("dist/*.whl"))), err) == (2, "")


def test_a_wheel_is_planned_built_tested_and_audited(toy, tmp_path):
    with backpatch.open_workspace(str(toy.root)) as workspace:
        assert workspace.plan("1.0", fixes="double").changes["toy/calc.py"].data == FIXED.encode()
        wheel = workspace.build("toy==1.0", tmp_path / "out").wheel
        report = workspace.test(wheel)
        assert ([cell.verdict for cell in report.cells], report.passes) == (["proved"], True)
        toy.write_probe("def test_a(): assert 0\n")
        assert not workspace.test(wheel).passes
        stock = workspace.audit(toy.index / "toy-1.0-py3-none-any.whl")
    assert [verdict.answer for verdict in stock.verdicts] == [backpatch.FixState.MISSING]
    assert not stock


def test_a_conflict_is_a_step_of_a_plan_and_an_error_of_a_build(toy, tmp_path):
    files = {"toy/calc.py": BUGGY.replace("x + 2", "2 + x")}
    drifted = write_wheel(tmp_path, "1.0+own", files)
    with backpatch.open_workspace() as workspace:
        assert workspace.plan(drifted).steps[0].state == "conflict"
        with pytest.raises(backpatch.Finding, match="double: conflict"):
            workspace.build(drifted)
        with pytest.raises(backpatch.BackpatchError, match="several releases"):
            workspace.build("toy")
        with pytest.raises(backpatch.BackpatchError, match="is missing"):
            workspace.audit("absent.whl")


def test_pick_starts_a_workspace(toy, tmp_path, monkeypatch):
    isolate_git(monkeypatch, tmp_path)
    clone = Clone.of_toy(tmp_path / "clone")
    clone.commit("Floor", {"toy/calc.py": FIXED.replace("x / 2", "x // 2")})
    with pytest.raises(backpatch.BackpatchError, match="not a workspace"):
        backpatch.open_workspace(tmp_path / "new")
    with backpatch.open_workspace(tmp_path / "new", create=True) as workspace:
        result = workspace.pick("toy==2.0", "main", clone=clone.root, output=tmp_path / "out")
        assert result.verdict == "no probe"
        assert workspace.audit(result.wheel).passes


def test_importing_the_package_loads_no_dependency():
    script = "import sys, backpatch; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"click", "packaging", "rich", "tomlkit"} & set(loaded)
