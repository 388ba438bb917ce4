"""What `backpatch test` concludes from real probe processes."""

import sys
import time
from pathlib import Path

import pytest

from backpatch._util import digests
from tests.tools.toy import BUGGY, PROBE, package_files, write_wheel

CALC = "toy/calc.py"


@pytest.fixture
def cell(toy, backpatch):
    def run(*arguments, release="toy==1.0"):
        result = backpatch("test", release, "--json", *arguments)
        (cell,) = result.json["cells"]
        return {**cell, "status": result.status}

    return run


def test_red_on_stock_and_green_on_the_built_wheel_is_proved(toy, cell, backpatch):
    cell()  # its cached result is for a wheel without the advisory
    toy.edit_series("affects =", 'advisories = ["CVE-2024-0001"]\naffects =')
    found = cell()
    assert (found["verdict"], found["status"]) == ("proved", 0)
    assert "assert 7 == 10" in found["stock"]["failures"][0]["message"]
    (build,) = backpatch("build", "toy==1.0", "--json").json["builds"]
    assert found["patched"]["sha256"] == build["sha256"]


def test_a_patch_that_does_not_mend_the_bug_fails(toy, cell):
    toy.write_patch("double/1.0.patch", {CALC: BUGGY}, {CALC: BUGGY.replace("+ 2", "+ 3")})
    found = cell()
    assert (found["verdict"], found["status"]) == ("failed", 1)
    assert "assert 8 == 10" in found["reason"]


def test_a_conflict_fails(toy, cell):
    toy.write_patch("double/1.0.patch", {CALC: "other\n"}, {CALC: "lines\n"})
    found = cell()
    assert found["verdict"] == "failed"
    assert "double: conflict" in found["reason"]


def test_a_control_that_has_the_bug_fails(toy, cell):
    toy.edit_series('upstream = ">=2"', 'upstream = ">=1.1"')
    assert "the series lists it as upstream" in cell(release="toy==1.1")["reason"]


@pytest.mark.parametrize(
    ("probe", "words"),
    [
        ("import absent_module\n", "ModuleNotFoundError"),
        (PROBE.replace("assert double(5) == 10", "1 / (double(5) - 7)"), "not with the fix's"),
        ("import pytest\n@pytest.fixture\ndef f(): assert 0\ndef test_a(f): pass\n", "test_a"),
        ("import os\ndef test_a(): os._exit(0)\n", "ended with exit status 0"),
        ("import os\ndef test_a(): os.kill(os.getpid(), 9)\n", "ended with signal 9"),
        ("", "has no test"),
        ("import pytest\ndef test_a(): pass\ndef test_b(): pytest.exit('bye', 0)\n", "Exit: bye"),
        ("import pytest\ndef test_a(): assert 0\ndef test_b(): pytest.exit('', 1)\n", "its end"),
        ("import toy\ndef test_a(): toy.__file__ = '/other/toy.py'\n", "not the build under test"),
    ],
)
def test_a_broken_probe_is_an_error_and_never_evidence(toy, cell, probe, words):
    toy.write_probe(probe)
    found = cell()
    assert (found["verdict"], found["status"]) == ("error", 1)
    assert words in found["reason"]


def test_stock_must_fail_with_the_named_symptom(toy, cell):
    toy.edit_series("[fix.probe]", '[fix.probe]\nfails-with = "assert 8 == 10"')
    assert cell()["verdict"] == "error"
    toy.edit_series("assert 8", "assert 7")
    assert cell()["verdict"] == "proved"


def test_a_hang_costs_only_its_cell_and_keeps_its_log(toy, backpatch, monkeypatch):
    # The limit counts from when the probe hangs, so a slow machine cannot fail the other cell.
    hanging = toy.root / "hanging"
    hang = f"    if double(5) == 7: open({str(hanging)!r}, 'w'); time.sleep(999)\n"
    toy.write_probe("import time\n" + PROBE.replace("    assert", hang + "    assert"))
    monkeypatch.setattr(
        "backpatch.matrix.probing.time",
        type("Clock", (), {"monotonic": lambda: time.monotonic() + 999 * hanging.exists()}),
    )
    hung, control = backpatch("test", "1.0", "2.0", "-j1", "--timeout=500", "--json").json["cells"]
    assert (hung["verdict"], control["verdict"]) == ("error", "upstream")
    assert "time limit of 500 s" in hung["reason"]
    assert "test_double.py" in Path(hung["stock"]["log"]).read_text()


def test_a_skip_is_never_a_proof_and_fails_only_when_strict(toy, cell):
    toy.write_probe(PROBE + "def test_more(): __import__('pytest').skip('install nvcc')\n")
    found = cell()
    assert (found["verdict"], found["reason"], found["status"]) == ("skipped", "install nvcc", 0)
    toy.edit_series(
        "[fix.probe]",
        '[fix.probe]\nrequires = ["pytest", "absent>=1", "old; python_version < \'3\'"]',
    )
    found = cell("--strict")
    assert (found["verdict"], found["status"]) == ("skipped", 1)
    assert found["reason"].startswith("install absent>=1 (")


@pytest.mark.parametrize("release", ["toy==1.0", "toy==2.0"])
@pytest.mark.parametrize(
    "known_bug",
    [
        "@pytest.mark.xfail\ndef test_known(): assert double(5) == 11\n",
        "@pytest.mark.xfail(run=False)\ndef test_known(): pass\n",
        "def test_known(): pytest.xfail('later')\n",
    ],
)
def test_an_xfail_proves_nothing(toy, cell, known_bug, release):
    toy.write_probe(f"import pytest\n{PROBE}{known_bug}")
    found = cell(release=release)
    assert found["verdict"] == "skipped"
    assert found["reason"].startswith("test_known: it is marked xfail")


def test_a_test_that_returns_its_result_does_not_pass(toy, cell):
    toy.write_probe("def test_it(): return False\n")
    assert cell(release="toy==2.0")["verdict"] == "error"


@pytest.mark.parametrize(
    "test",
    [
        "class T(unittest.TestCase):\n    async def test_it(self): assert 0",
        "class T(unittest.TestCase):\n    def test_it(self): return False",
        "def test_it(): assert (0, 'why')",
    ],
)
def test_a_test_that_cannot_fail_does_not_pass(toy, cell, test):
    toy.write_probe(f"import unittest\n{test}\n")
    assert cell(release="toy==2.0")["verdict"] == "error"


def test_a_test_that_fails_in_a_thread_does_not_pass(toy, cell):
    body = "t = threading.Thread(target=lambda: 1 / 0); t.start(); t.join()"
    toy.write_probe(f"import threading\ndef test_it(): {body}\n")
    assert cell(release="toy==2.0")["verdict"] == "error"


@pytest.mark.parametrize(("method", "verdict"), [("test_it", "error"), ("help", "proved")])
def test_a_class_whose_tests_pytest_passes_over_is_an_error(toy, cell, method, verdict):
    body = f"    def __init__(self): pass\n    def {method}(self): assert 0\n"
    toy.write_probe(f"{PROBE}class TestMore:\n{body}")
    assert cell()["verdict"] == verdict


def test_a_probe_may_empty_the_environment(toy, cell):
    toy.write_probe(f"import os\nos.environ.clear()\n{PROBE}")
    assert cell()["verdict"] == "proved"


def test_a_test_that_is_collected_must_run(toy, cell):
    toy.write_probe(PROBE + "def test_never(): assert 0\n")
    toy.write(
        "release_matrix/toy/probes/conftest.py",
        "def pytest_runtest_protocol(item):\n    return item.name == 'test_never' or None\n",
    )
    assert cell(release="toy==2.0")["reason"].endswith("test_never did not run")


@pytest.mark.parametrize(
    ("before", "body", "verdict"),
    [
        ("", "os.write(2, b'fault: bad address')", "proved"),
        ("", "os.write(2, b'out of memory')", "error"),
        ("def test_first(): os.write(2, b'fault: bad address')\n", "pass", "error"),
        ("os.write(2, b'fault: bad address'); os._exit(1)\n", "pass", "error"),
    ],
)
def test_a_crash_is_evidence_only_with_the_stated_words(toy, cell, before, body, verdict):
    crash = f"    if double(5) == 7: {body}; os._exit(1)\n"
    toy.write_probe(f"import os\n{before}" + PROBE.replace("    assert", crash + "    assert"))
    toy.edit_series("[fix.probe]", '[fix.probe]\ncrashes-with = "bad address"')
    assert cell()["verdict"] == verdict


def test_a_fix_without_a_probe_says_so(toy, cell):
    toy.edit_series('[fix.probe]\nfile = "probes/test_double.py"', "")
    assert (cell()["verdict"], cell()["status"], cell("--strict")["status"]) == ("no probe", 0, 1)


@pytest.mark.parametrize(
    ("has", "verdict", "status"), [("small", "partial", 0), ("big", "failed", 1)]
)
def test_a_partial_control_has_what_the_series_says(toy, cell, has, verdict, status):
    toy.write_probe(
        "import pytest\nfrom toy.calc import double\n"
        "@pytest.mark.parametrize('x', [2, 5])\n"
        "def test_a(x, record_property):\n"
        "    record_property('covers', 'small' if x == 2 else 'big')\n"
        "    assert double(x) == 2 * x\n"
    )
    toy.edit_series(">=1.0,<=1.1", "==1.0")
    toy.edit_series(
        "[fix.probe]", f'[[fix.partial]]\nreleases = "==1.1"\nhas = ["{has}"]\n[fix.probe]'
    )
    found = cell(release="toy==1.1")
    assert (found["verdict"], found["status"]) == (verdict, status)
    assert found["reason"].endswith("small")


def test_a_built_wheel_is_probed_as_it_is(toy, backpatch, cell):
    wheel = Path(backpatch("build", "toy==1.0").out.strip())
    toy.write_patch("double/1.0.patch", {CALC: "other\n"}, {CALC: "lines\n"})
    found = cell("--python", sys.executable, release=wheel)
    assert (found["verdict"], found["patched"]["sha256"]) == ("proved", digests.of_file(wheel))


def test_a_wheel_built_from_an_unlocked_one_needs_that_one(toy, backpatch, cell, tmp_path):
    stock = write_wheel(tmp_path, "1.0+cu129", package_files("1.0"))
    wheel = backpatch("build", stock).out.strip()
    assert "Give it with --stock FILE" in backpatch("test", wheel).err
    assert cell("--stock", stock, release=wheel)["verdict"] == "proved"


def test_both_sides_can_come_from_the_sdist(cell):
    found = cell("--from-source")
    assert (found["verdict"], found["stock"]["file"]) == ("proved", "toy-1.0.tar.gz")
