"""Real environments, installed and uninstalled by pip and uv."""

import py_compile
import subprocess
import sys
import venv

import pytest

from tests.tools.targets.folder.support import CALC, assert_records_are_true, double_patch, snapshot
from tests.tools.toy import write_wheel


def python(*arguments, executable=sys.executable):
    done = subprocess.run([executable, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_an_installer_removes_all_of_a_patched_project(backpatch, toy, tmp_path, installer):
    venv.create(tmp_path / "env", symlinks=True)
    exe, (site,) = tmp_path / "env/bin/python", tmp_path.glob("env/lib/*/site-packages")
    wheel = write_wheel(tmp_path, "1.0")
    if installer == "pip":
        python("-m", "pip", "--python", exe, "install", "--no-index", wheel)
        uninstall = "-m", "pip", "--python", exe, "uninstall", "-y", "toy"
    else:
        uv = "-m", "uv", "--offline", "--cache-dir", tmp_path / "uv", "pip"
        python(*uv, "install", "--python", exe, "--no-index", wheel)
        uninstall = *uv, "uninstall", "--python", exe, "toy"
    assert backpatch("apply", "--python", exe).status == 0
    assert_records_are_true(site)
    script = "import toy.calc, toy._backpatch; print(toy.calc.double(5))"
    assert python("-c", script, executable=exe) == "10\n"
    assert "already applied" in backpatch("apply", tmp_path / "env").out
    python(*uninstall)
    assert [path.name for path in site.iterdir()] == [".backpatch"]
    assert backpatch("revert", "--python", exe).status == 0
    assert snapshot(site) == {}


def test_no_stale_bytecode_runs(backpatch, site, tmp_path):
    def compile_then(*command):
        # Python never compares such a cache with its source.
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        for level in (0, 2):
            py_compile.compile(site / CALC, invalidation_mode=unchecked, optimize=level)
        backpatch(*command)
        assert not list(site.rglob("*.pyc"))
        script = (
            f"import sys; sys.path[:0] = [{str(site)!r}]; from toy.calc import *; print(double(5))"
        )
        return python("-SBc", script)

    assert compile_then("apply", site, "--patch", double_patch(tmp_path)) == "10\n"
    assert compile_then("revert", site) == "7\n"


@pytest.mark.parametrize("program", ["no-such-python", "true"])
def test_python_must_be_an_interpreter(backpatch, toy, program):
    assert f"cannot run {program}" in backpatch("apply", "--python", program).err
