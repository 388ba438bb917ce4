"""backpatch as users get it: installed from a wheel or a git URL, away from this checkout."""

import filecmp
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from installer.sources import WheelFile

pytestmark = pytest.mark.releases

ROOT = Path(__file__).parents[2]
RELEASE = "vllm==0.28.0"


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(folder, requirement):
    """Into a virtual environment in `folder`. Returns its bin folder."""
    run(sys.executable, "-m", "venv", "--without-pip", "env", cwd=folder)
    pip = [sys.executable, "-m", "pip", "--python", "env/bin/python"]
    run(*pip, "install", "-q", "-c", ROOT / "constraints.txt", requirement, cwd=folder)
    return folder / "env/bin"


def build(*backpatch, cwd):
    (built,) = json.loads(run(*backpatch, "build", RELEASE, "--json", cwd=cwd))["builds"]
    return built


@pytest.fixture
def away(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)  # hundreds of megabytes


@pytest.fixture
def repository(away):
    """The work tree as a git repository of its own, so that uncommitted changes count."""
    names = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=ROOT).split("\0")
    for name in filter(lambda name: (ROOT / name).is_file(), names):
        (away / "repository" / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, away / "repository" / name)
    git = ["git", "-c", "user.name=A", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=no"]
    for arguments in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Copy"]):
        run(*git, *arguments, cwd=away / "repository")
    return away / "repository"


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.thorough)])
def test_it_builds_the_same_bytes_without_torch_and_probes_with_the_extra(repository, away, source):
    address = f"git+file://localhost{repository}"  # older pip wants a host
    if source == "wheel":
        run(sys.executable, "-m", "build", "-o", away / "ours", repository, cwd=away)
        (wheel,) = away.glob("ours/*.whl")
        with zipfile.ZipFile(wheel) as archive:
            tops = {
                name.partition("/")[0] for name in archive.namelist() if ".dist-info" not in name
            }
        assert tops == {"backpatch", "backpatch_kernels"}
        address = wheel.as_uri()
    expected = build(sys.executable, "-m", "backpatch", cwd=away)

    programs = install(away, f"backpatch @ {address}")
    assert not list(away.glob("env/lib/*/site-packages/torch"))
    built = build(programs / "backpatch", cwd=away)
    assert built == expected

    install(away, f"backpatch[matrix] @ {address}")
    test = ["test", built["wheel"], "--fix", "dcp-filter", "--fix", "fp8-weights", "--json"]
    report = json.loads(run(programs / "backpatch", *test, cwd=away))
    assert {cell["fix"]: cell["verdict"] for cell in report["cells"]} == {
        "dcp-filter": "proved",
        "fp8-weights": "proved",
    }


@pytest.mark.parametrize("release", [RELEASE, "flashinfer-python==0.2.3"])
def test_a_real_wheel_is_valid_repeatable_and_installs_with_pip_and_uv(away, release):
    first, second = (
        Path(
            run(
                sys.executable, "-m", "backpatch", "build", release, "-o", away / name, cwd=away
            ).strip()
        )
        for name in ("first", "second")
    )
    assert filecmp.cmp(first, second, shallow=False)
    with WheelFile.open(first) as wheel:
        wheel.validate_record()
    for installer in (["pip", "install", "--no-compile"], ["uv", "pip", "install", "--no-cache"]):
        site = away / installer[0]
        python = ["--python", sys.executable] if "uv" in installer else []
        run(
            sys.executable,
            "-m",
            *installer,
            *python,
            "--no-deps",
            "--target",
            site,
            first,
            cwd=away,
        )
        assert "patched" in run(sys.executable, "-m", "backpatch", "audit", site, cwd=away)
