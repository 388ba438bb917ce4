import os
import signal
import subprocess
import sys

import pytest

from backpatch._util.atomic import replacing, write_file
from backpatch._util.cache import cache_dir, scratch_folder
from backpatch._util.text import decode_text, encode_like
from backpatch._util.transaction import write_all
from backpatch.tree import is_inner_path, path_problem


@pytest.mark.parametrize("nameless", [False, *([True] if hasattr(os, "O_TMPFILE") else [])])
def test_the_next_run_clears_what_a_killed_one_left_and_spares_a_live_one(
    tmp_path, monkeypatch, nameless
):
    """Where files can be nameless, a kill leaves none."""
    if not nameless:
        monkeypatch.delattr(os, "O_TMPFILE", raising=False)
    script = (
        "import os, pathlib\n"
        f"if not {nameless}: vars(os).pop('O_TMPFILE', None)\n"
        "from backpatch._util import atomic, cache\n"
        "with cache.scratch_folder(), atomic.replacing(pathlib.Path('old.whl')):\n"
        "    os.kill(os.getpid(), 9)"
    )
    assert (
        subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == -signal.SIGKILL
    )
    assert len(os.listdir(tmp_path)) == (0 if nameless else 1)
    assert len(os.listdir(cache_dir("scratch"))) == 1
    with scratch_folder() as live, replacing(tmp_path / "slow.whl"), scratch_folder():
        write_file(tmp_path / "quick.whl", b"")
        assert live.exists()
    assert sorted(os.listdir(tmp_path)) == ["quick.whl", "slow.whl"]
    assert not list(cache_dir("scratch").iterdir())


@pytest.mark.parametrize("place", ["root/real", "outside"])
def test_a_link_stays_a_link_and_deleting_it_spares_its_file(tmp_path, place):
    root, real = tmp_path / "root", tmp_path / place
    root.mkdir()
    real.write_bytes(b"old")
    real.chmod(0o750)
    (root / "link").symlink_to(real)
    write_all({root / "link": b"new", root / "a/b": b""}, root)
    assert (root / "link").is_symlink()
    write_all({root / "link": None, root / "a/b": None}, root)
    assert (real.read_bytes(), real.stat().st_mode & 0o777) == (b"new", 0o750)
    assert [path for path in root.iterdir() if path != real] == []


@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le"])
def test_text_goes_back_as_it_came(encoding, mark):
    data = f"{mark}caf\xe9\r\n".encode(encoding)
    assert decode_text(data) == "caf\xe9\r\n"
    assert encode_like(decode_text(data), data) == data


@pytest.mark.parametrize(
    "path", ["a/" * 1500 + "x", "x" * 5000, "../x", "/x", "a//b", "C:/x", "\0"]
)
def test_patches_and_archives_refuse_the_same_paths(path):
    assert path_problem(path)
    assert not is_inner_path(path)
