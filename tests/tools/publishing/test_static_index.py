import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

from backpatch._util import digests
from backpatch._util.leftovers import locked
from backpatch.publishing.static_index import publish_wheel
from tests.tools.toy import FIXED


def test_pip_and_uv_install_from_an_index_that_grew(toy, backpatch):
    for release in ("toy==1.0", "toy==1.1", "toy==1.0"):
        assert backpatch("build", release, "--index", "simple").status == 0

    files = json.loads(Path("simple/toy/index.json").read_text())["files"]
    assert [file["filename"][:7] for file in files] == ["toy-1.0", "toy-1.1"]
    for file in files:
        path = f"simple/toy/{file['filename']}"
        assert file["hashes"]["sha256"] == digests.of_file(Path(path))
        assert file["core-metadata"]["sha256"] == digests.of_file(Path(f"{path}.metadata"))
    assert not Path("dist").exists()
    source = ["--index-url", Path("simple").resolve().as_uri(), "toy==1.0", "--target"]
    pip = ["pip", "--isolated", "--disable-pip-version-check", "install"]
    uv = ["uv", "--offline", "--no-cache", "pip", "install", "--python", sys.executable]
    for command in (pip, uv):
        subprocess.run(
            [sys.executable, "-m", *command, "-q", *source, command[0] + "-out"], check=True
        )
        assert Path(f"{command[0]}-out/toy/calc.py").read_text() == FIXED


def test_a_published_name_never_gets_other_bytes(toy, backpatch):
    wheel = Path(backpatch("build", "toy==1.0", "--index", "simple").out.strip())
    wheel.write_bytes(b"other")

    refused = backpatch("build", "toy==1.0", "--index", "simple")
    assert (refused.status, wheel.read_bytes()) == (2, b"other")

    page = Path("simple/toy/index.json")
    listed = json.loads(page.read_text())
    listed["files"][0]["hashes"]["sha256"] = digests.of_file(wheel)
    page.write_text(json.dumps(listed))
    wheel.unlink()
    assert "never replaced" in backpatch("build", "toy==1.0", "--index", "simple").err


def test_someone_elses_pages_are_left_alone(toy, backpatch):
    toy.write("site/index.html", "Ours")
    assert backpatch("build", "toy==1.0", "--index", "site").status == 2
    assert [path.read_text() for path in Path("site").iterdir()] == ["Ours"]


def test_a_run_with_another_cache_is_waited_for(toy):
    index = Path("simple")
    index.mkdir()
    with ThreadPoolExecutor() as pool, locked(index):
        published = pool.submit(publish_wheel, toy.index / "toy-1.0-py3-none-any.whl", index)
        wait([published], timeout=0.1)
        assert not any(index.iterdir())
    assert published.result().is_file()
