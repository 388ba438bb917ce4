"""The GPU tier, with a script in place of nvidia-smi."""

import json
import os
import sys
import venv
from importlib.metadata import version
from pathlib import Path
from xml.etree import ElementTree

import pytest

from tests.tools.toy import BUGGY, FIXED, PROBE, package_files, write_wheel

GPU_PROBE = f"""import os, pluggy
{PROBE}
def test_tier(record_property):
    record_property("stood_in", "The second card, by the first.")
    record_property("measured", "3 flops")
    assert os.environ["BACKPATCH_TIER"] == "gpu"
"""
ON_GPU = ("test", "--gpu", "--python", sys.executable)


@pytest.fixture
def smi(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "bin").mkdir(exist_ok=True)
        (tmp_path / "bin/nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bin/nvidia-smi").chmod(0o755)

    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    install("echo 'Card One, 580.1'")
    return install


@pytest.fixture
def toy(toy, smi):
    toy.write("release_matrix/toy/probes/test_on_gpu.py", GPU_PROBE)
    table = '[fix.gpu-probe]\nfile = "probes/test_on_gpu.py"\nreleases = "==1.0"\n'
    toy.edit_series("[fix.probe]", f'{table}[fix.probe]\ndevice = "CPU"')
    return toy


@pytest.mark.parametrize(
    ("script", "visible", "words"),
    [
        ("echo 'No devices were found'; exit 6", "0", "No devices were found"),
        ("echo 'Card One, 580.1'", "", "CUDA_VISIBLE_DEVICES hides"),
    ],
)
def test_without_a_gpu_nothing_runs(toy, backpatch, smi, monkeypatch, script, visible, words):
    smi(script)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    result = backpatch("test", "--gpu")
    assert (result.status, result.out) == (2, "")
    assert words in result.err


def test_every_report_names_the_tier_the_machine_and_the_stand_ins(toy, backpatch):
    result = backpatch(*ON_GPU, "--junit", "m.xml", "--html", "m.html", "--strict")
    assert (result.status, result.out.splitlines()[-1]) == (0, "1 proved on GPU")
    machine = f"1 x Card One, driver 580.1, pluggy {version('pluggy')}"
    junit = ElementTree.parse("m.xml").getroot()
    for text in (
        " ".join(result.out.split()),
        "".join(junit.itertext()),
        Path("m.html").read_text(),
    ):
        assert f"GPU tier, on {machine}." in text
        assert "Stood in for: The second card, by the first." in text
        assert "3 flops" in text
    (cell,) = backpatch(*ON_GPU, "--json").json["cells"]
    assert (cell["tier"], cell["machine"]["card"]) == ("gpu", "Card One")


@pytest.mark.usefixtures("warm_pytest")
def test_a_cached_result_answers_only_for_its_own_tier_and_card(toy, backpatch, smi):
    def is_cached(*command):
        return backpatch(*command, "toy==1.0", "--json").json["cells"][0]["stock"]["cached"]

    toy.edit_series("test_on_gpu", "test_double")
    assert [is_cached("test"), is_cached(*ON_GPU), is_cached(*ON_GPU)] == [False, False, True]
    smi("echo 'Card One, 590.2'")
    assert not is_cached(*ON_GPU)


def test_native_files_are_there_and_a_release_that_cannot_load_is_skipped(toy, backpatch):
    write_wheel(toy.index, "1.0", {**package_files("1.0"), "toy/native.py": "import libabsent\n"})
    toy.relock()
    toy.edit_series("revision = 3", 'revision = 3\nprobe-omit = ["*/native.py"]')
    toy.edit_series("[fix.gpu-probe]", '[fix.gpu-probe]\nloads = ["toy.native"]')
    result = backpatch(*ON_GPU, "--json")
    (cell,) = result.json["cells"]
    assert (result.status, cell["verdict"]) == (0, "skipped")
    assert cell["reason"].endswith("No module named 'libabsent'")


def test_a_python_without_pytest_borrows_ours_and_the_bundled_package(toy, backpatch, tmp_path):
    venv.create(tmp_path / "serving", symlinks=True)
    toy.edit_series('folder = "helpers"', 'package = "platformdirs"')
    toy.write("release_matrix/toy/probes/test_on_gpu.py", f"import platformdirs\n{GPU_PROBE}")
    result = backpatch("test", "--gpu", "--python", tmp_path / "serving")
    assert result.out.endswith("1 proved on GPU\n"), result.out


@pytest.mark.usefixtures("warm_pytest")
def test_by_default_a_release_gets_its_own_dependencies(toy, backpatch, monkeypatch):
    asked = []

    class Environment:
        python_executable = sys.executable

        def __init__(self, requirements, offline):
            asked.append(sorted(requirements))

    write_wheel(toy.index, "1.0", requires=["native==3", "docs; extra == 'docs'"])
    toy.relock()
    (cell,) = backpatch("test", "--gpu", "--json").json["cells"]
    assert cell["verdict"] == "skipped"
    assert "native==3" in cell["reason"]
    monkeypatch.setattr("backpatch.matrix.gpu.build_environment", Environment)
    assert backpatch("test", "--gpu").out.endswith("1 proved on GPU\n")
    assert asked == [["native==3", "pytest"]]


@pytest.mark.usefixtures("warm_pytest")
def test_report_puts_both_tiers_in_one_table(toy, backpatch, smi):
    toy.write("cpu.json", backpatch("test", "--json").out)
    toy.write("one.json", backpatch(*ON_GPU, "--json").out)
    smi("echo 'Card | Two, 590.2'")
    wheel = backpatch("build", "toy==1.0").out.strip()
    toy.write("two.json", backpatch(*ON_GPU, wheel, "--json").out)

    merged = backpatch("report", "one.json", "cpu.json", "two.json", "--markdown", "m.md")

    assert "1.0  proved on CPU, proved on GPU\n1.1  proved on CPU\n" in merged.out
    lines = Path("m.md").read_text().splitlines()
    assert lines[0] == "# Fixes by release"
    assert "| 1.0 | proved on CPU, **proved on GPU** (1), **proved on GPU** (2) |" in lines
    assert lines[-3].startswith(r"2. 1 x Card \| Two, driver 590.2")
    assert backpatch("report", "cpu.json", "one.json", "one.json").status == 2
    toy.write_patch("double/1.0.patch", {"toy/calc.py": BUGGY}, {"toy/calc.py": FIXED + "#\n"})
    toy.write("newer.json", backpatch(*ON_GPU, "--json").out)
    assert "different patches" in backpatch("report", "cpu.json", "newer.json").err


def test_a_report_of_the_first_release_opens_whole(backpatch):
    stored = Path(__file__).with_name("report-0.1.0.json")
    (old,) = json.loads(stored.read_text())["cells"]
    (cell,) = backpatch("report", stored, "--json").json["cells"]
    added = {"stood_in": [], "measured": [], "partial": False}
    runs = {side: {**old[side], **added} for side in ("stock", "patched")}
    assert cell == {**old, **runs, "tier": "cpu", "machine": None}
