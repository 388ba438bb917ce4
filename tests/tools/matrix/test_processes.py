"""Each probe has a process of its own, and nothing outlives it."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.tools.toy import PROBE

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands us the orphans")

DAEMON = """
import os, subprocess, time
def test_daemon():
    script = "sleep 99 >/dev/null & echo $! >> {pids}"
    subprocess.run(script, shell=True, start_new_session=True)
    time.sleep({seconds})
"""


@pytest.fixture
def warm_python():
    """Here each command starts its own."""


def survivors(pids):
    assert pids.read_text()
    return [pid for pid in pids.read_text().split() if Path("/proc", pid).exists()]


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
    assert condition()


def test_a_daemon_ends_with_its_probe(toy, backpatch, tmp_path):
    toy.write_probe(PROBE + DAEMON.format(pids=tmp_path / "pids", seconds=0))
    assert backpatch("test", "toy==1.0").status == 0
    assert not survivors(tmp_path / "pids")


def test_a_daemon_ends_when_backpatch_is_killed(toy, tmp_path):
    pids = tmp_path / "pids"
    pids.touch()
    toy.write_probe(DAEMON.format(pids=pids, seconds=99))
    with subprocess.Popen([sys.executable, "-m", "backpatch", "test", "toy==2.0"]) as process:
        wait_until(pids.read_text)
        process.kill()
    wait_until(lambda: not survivors(pids))


def test_a_preload_is_imported_once_and_no_run_sees_anothers_changes(toy, backpatch, tmp_path):
    imports = tmp_path / "imports"
    heavy = f"import os\nos.system('echo >> {imports}')\nseen = []\n"
    toy.write("release_matrix/toy/probes/heavy.py", heavy)
    toy.edit_series("revision = 3", 'revision = 3\nprobe-preload = ["absent", "heavy"]')
    alone = "def test_alone():\n    heavy.seen.append(1)\n    assert heavy.seen == [1]\n"
    toy.write_probe(f"import heavy\n{PROBE}{alone}")
    assert backpatch("test", "-j1").out.endswith("2 proved, 1 upstream\n")
    assert imports.read_text() == "\n"


def test_a_preloaded_copy_of_the_project_never_answers_for_the_build(
    toy, backpatch, tmp_path, monkeypatch
):
    (tmp_path / "site/toy").mkdir(parents=True)
    (tmp_path / "site/toy/calc.py").write_text("def double(x): return 10\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    toy.edit_series("revision = 3", 'revision = 3\nprobe-preload = ["toy.calc"]')
    assert backpatch("test", "toy==1.0").out.endswith("1 proved\n")


def test_shared_bytecode_keeps_each_builds_own_file_name(toy, backpatch):
    where = "os.environ['BACKPATCH_BUILD'] in double.__code__.co_filename"
    toy.write_probe(f"import os\n{PROBE}def test_where(): assert {where}\n")
    assert backpatch("test", "-j1").out.endswith("2 proved, 1 upstream\n")


def test_the_current_folder_is_no_part_of_the_probes_python(toy, backpatch):
    toy.write("json.py", "raise SystemExit('a script of the same name')\n")
    assert backpatch("test", "toy==2.0").status == 0
