"""A commit's own tests, run on the stock and the patched wheel."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from backpatch.matrix.upstream_tests import UpstreamResult
from backpatch.pick.changed_tests import changed_tests
from backpatch.pick.layout import PackageLayout
from backpatch.pick.proof import PickVerdict, Proof
from backpatch.pick.suite import Suite
from backpatch.pick.suite_requirements import DeclaredRequirements
from backpatch.tree import File, MemoryTree
from backpatch.workspace import load_workspace
from tests.tools.pick.upstream import FIX, TEST_DOUBLE, TESTS, built_file
from tests.tools.toy import FIXED


def tree(files):
    return MemoryTree({path: File(text.encode()) for path, text in files.items()})


def test_a_commit_is_proved_built_and_recorded(upstream, backpatch):
    upstream.move_to_src()
    files = {
        "src/toy/calc.py": FIXED,
        "src/toy/__init__.py": "__version__ = '1.1'\n",
        "CHANGES.md": "1.1\n",
        "tests/conftest.py": "import pytest, helpers\n\nfive = pytest.fixture(helpers.five)\n",
        "helpers.py": "def five():\n    return int(open('tests/data/five.txt').read())\n",
        "tests/data/five.txt": "5",
        "tests/test_calc.py": TESTS + TEST_DOUBLE.replace("e()", "e(five)").replace("5", "five"),
    }
    commit = upstream.commit("Multiply in double", files)
    upstream.release("1.1")
    upstream.clone.git("remote", "add", "origin", "https://me:secret@github.com/a/toy.git")

    picked = backpatch(*upstream.pick(commit, "--advisory", "cve-2024-1234"))

    assert picked.status == 0, picked.err
    assert "cve-2024-1234: proved" in picked.out
    assert "tests/test_calc.py::test_double" in picked.out
    assert "failed assertion: AssertionError: assert 7 == 10" in picked.out
    assert built_file("calc.py") == FIXED
    assert built_file("__init__.py") == "__version__ = '1.0'\n"
    fix = load_workspace(Path()).project("toy").series.fix("cve-2024-1234")
    assert str(fix.upstream) == ">=1.1"
    assert fix.links == (f"https://github.com/a/toy/commit/{commit}",)
    assert commit in Path("patches/toy", fix.variants[0].file).read_text()
    pedigree = json.loads(built_file("backpatch.cdx.json"))["metadata"]["component"]["pedigree"]
    author = {"name": "Some One", "email": "one@example.org"}
    assert pedigree["commits"] == [
        {"uid": commit, "url": "https://github.com/a/toy", "author": author}
    ]
    assert pedigree["patches"][0]["resolves"][1]["id"] == "CVE-2024-1234"

    shutil.rmtree(upstream.clone.root)
    (wheel,) = Path("dist").iterdir()
    (cell,) = backpatch("test", wheel, "--python", sys.executable, "--json").json["cells"]
    assert cell["verdict"] == "proved"
    assert backpatch("drop", "cve-2024-1234").status == 0
    assert [path.name for path in Path("release_matrix/toy").rglob("*")] == ["lock.toml"]


def test_a_test_that_turns_red_fails_the_pick_and_nothing_is_written(upstream, backpatch):
    commit = upstream.commit("Fix", {**FIX, "toy/calc.py": FIXED.replace("x / 2", "x / 3")})

    picked = backpatch(*upstream.pick(commit, "--json"))

    assert (picked.status, picked.json["verdict"]) == (1, "failed")
    (broken,) = picked.json["fixes"][0]["tests"]["regressions"]
    assert broken["test"] == "tests/test_calc.py::test_half"
    assert not list(Path().iterdir())


def test_an_import_error_on_stock_is_called_weak(upstream, backpatch):
    tests = "from toy.calc import triple\n\n\ndef test_triple():\n    assert triple(2) == 6\n"
    code = FIXED + "\n\ndef triple(x):\n    return x * 3\n"
    commit = upstream.commit("Add", {"toy/calc.py": code, "tests/test_triple.py": tests})

    # With no --python, so in an environment of its own, to which pytest is lent.
    picked = backpatch("pick", "toy==1.0", commit, "--clone", upstream.clone.root)

    assert picked.status == 0, picked.err
    assert "on stock, missing name: ImportError" in picked.out
    assert "the evidence is weak" in picked.out


def test_a_missing_package_is_named(upstream, backpatch):
    tests = f"import absent_helper\n{TESTS}{TEST_DOUBLE}"
    commit = upstream.commit("Fix", {**FIX, "tests/test_calc.py": tests})

    picked = backpatch(*upstream.pick(commit))

    assert picked.status == 2
    assert "need the module absent_helper" in picked.err
    assert not list(Path().iterdir())


def test_tests_inside_the_package_may_crash_stock_or_lack_a_network(upstream, backpatch):
    tests = """import os, socket
from .. import calc

def test_crash():
    if calc.double(5) != 10:
        os._exit(9)

def test_network():
    raise socket.gaierror("no name server")
"""
    files = {"toy/tests/__init__.py": "", "toy/tests/calc_test.py": tests, "toy/calc.py": FIXED}

    result = backpatch(*upstream.pick(upstream.commit("Fix", files), "--json")).json

    found = result["fixes"][0]["tests"]
    assert result["verdict"] == "proved"
    assert [each["message"] for each in found["evidence"]] == [
        "Crash: the process ended with exit status 9"
    ]
    assert [each["test"] for each in found["not_run"]] == ["toy/tests/calc_test.py::test_network"]


def test_tests_that_import_newer_code_are_moved_onto_the_releases(upstream, backpatch):
    newer = f"from toy import extra\n{TESTS}"
    upstream.commit("Add a feature", {"toy/extra.py": "", "tests/test_calc.py": newer})
    commit = upstream.commit("Fix", {**FIX, "tests/test_calc.py": newer + TEST_DOUBLE})

    picked = backpatch(*upstream.pick(commit))

    assert "fix: proved" in picked.out
    assert "made to the release's tests" in picked.out


PASSED = UpstreamResult("passed")
ASSERTED = UpstreamResult("failed", "AssertionError", asserted=True)
RAISED = UpstreamResult("failed", "TypeError")
SKIPPED = UpstreamResult("skipped", "xfail")


@pytest.mark.parametrize(
    ("stock", "patched", "verdict"),
    [
        ({"m::new": ASSERTED}, {"m::new": PASSED}, "proved"),
        ({"m::new": PASSED}, {"m::new": PASSED}, "no probe"),
        ({"m::new": SKIPPED}, {"m::new": PASSED}, "no probe"),
        ({"m::new": ASSERTED}, {"m::new": SKIPPED}, "no probe"),
        ({}, {"m::new": PASSED}, "no probe"),
        ({"m::new": RAISED}, {"m::new": RAISED}, "failed"),
        ({"m::old": RAISED, "m::new": ASSERTED}, {"m::old": PASSED, "m::new": ASSERTED}, "failed"),
        ({"m::old": ASSERTED, "m::new": RAISED}, {"m::old": ASSERTED, "m::new": PASSED}, "proved"),
        ({"m::old": PASSED, "n::b": ASSERTED}, {"m": RAISED, "n::b": PASSED}, "failed"),
    ],
)
def test_the_verdict(stock, patched, verdict):
    suite = Suite(None, {}, None, None, {}, {("m", "new")})
    assert Proof.of(suite, stock, patched).verdict is PickVerdict(verdict)


def test_a_new_row_or_data_file_changes_the_tests_that_use_it():
    table = "CASES = [1]\n\ndef test_cases():\n    CASES\n\ndef test_other():\n    open('in/x')\n"
    before = {"toy/__init__.py": "", "tests/test_a.py": table, "tests/test_b.py": ""}
    after = {**before, "tests/test_a.py": table.replace("[1]", "[1, 2]"), "tests/in/new.txt": ""}
    layout = PackageLayout(after, "toy")

    def changed(path):
        return changed_tests(tree(before), tree(after), [path], layout).functions

    assert changed("tests/test_a.py") == {"tests/test_a.py": {"test_cases"}}
    assert changed("tests/in/new.txt") == {"tests/test_a.py": set()}


def test_only_packages_that_upstream_declares_are_installed():
    files = {
        "toy/__init__.py": "",
        "requirements/tests.txt": "-e .\nPyYAML==6.0  # why\npytest-cov\npytest-mock\n",
        "tox.ini": "[tox]\nenvlist =\n  style\n[testenv]\ndeps =\n  trustme\n",
        "pyproject.toml": '[project.optional-dependencies]\nfull = ["httpx>=0.22"]\n',
        "noxfile.py": "session.install('-e', '.', 'pretend')\nsession.run('fast')",
        "setup.py": "setup(keywords=['fast'], tests_require=['freezegun'])",
    }
    declared = DeclaredRequirements(tree(files), PackageLayout(files, "toy"), "toy")

    modules = ("yaml", "trustme", "freezegun", "pretend", "style", "fast", "requests")
    assert [each for m in modules for each in declared.for_module(m)] == [
        "PyYAML==6.0",
        "trustme",
        "freezegun",
        "pretend",
    ]
    assert declared.for_failure("fixture 'mocker' not found") == ["pytest-mock"]
    assert declared.for_failure("this module requires the httpx package") == ["httpx>=0.22"]
