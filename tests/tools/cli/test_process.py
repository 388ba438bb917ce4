import os
import signal
import subprocess
import sys
import time

import pytest

from backpatch._util.cache import cache_dir
from tests.tools.targets.folder.support import unpack

COMMAND = [sys.executable, "-m", "backpatch"]


def test_text_that_the_locale_lacks_is_escaped(toy, tmp_path, monkeypatch):
    toy.edit_series("is 7", "\\u2192 7")
    monkeypatch.setenv("PYTHONIOENCODING", "latin-1")
    done = subprocess.run([*COMMAND, "audit", unpack(tmp_path / "site")], capture_output=True)
    assert (done.returncode, done.stderr) == (1, b"")
    assert b"double(5) \\u2192 7" in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_a_path_is_printed_as_the_bytes_that_it_is(toy, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8:strict")
    printed = subprocess.check_output([*COMMAND, "build", "toy==1.0", "-o", b"caf\xe9"])
    assert os.path.isfile(printed.strip())


def test_a_closed_pipe_is_no_finding_and_loses_no_report(toy):
    reader, writer = os.pipe()
    os.close(reader)
    command = [*COMMAND, "test", "toy==2.0", "--junit", "out.xml"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert done.returncode == 141
    assert b"Error" not in done.stderr
    assert (toy.root / "out.xml").exists()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_leaves_no_probe_and_no_scratch(toy, number):
    mark = toy.root / "pid"
    toy.write_probe(
        f"import os, time\nos.symlink(str(os.getpid()), {str(mark)!r})\ntime.sleep(60)\n"
    )
    with subprocess.Popen(
        [*COMMAND, "test", "toy==2.0"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),  # background jobs ignore SIGINT
    ) as run:
        while run.poll() is None and not mark.is_symlink():
            time.sleep(0.02)
        run.send_signal(number)
        assert b"Traceback" not in run.communicate()[1]
    assert run.returncode == 128 + number
    assert not list(cache_dir("scratch").iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(int(os.readlink(mark)), 0)
