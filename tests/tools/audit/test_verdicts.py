import shlex
import shutil
import sys
import venv
import zipfile
from pathlib import Path

import pytest
from packaging.version import Version

from backpatch._util import journal
from backpatch.distributions.archives import read_sdist
from backpatch.distributions.provenance import SBOM_PATH
from backpatch.planning.plan import make_plan
from backpatch.releases.stock_files import Stock
from backpatch.targets.wheel.sbom import format_sbom
from backpatch.tree import CopyKind
from backpatch.workspace import load_workspace
from tests.tools.clones import Clone, isolate_git
from tests.tools.killing import states_on_the_way
from tests.tools.toy import BUGGY, FIXED, package_files, patch_text, write_sdist, write_wheel

CALC, HELPER = "toy/calc.py", "toy/_backpatch/__init__.py"
SHIFTED = FIXED.replace("x * 2", "x << 1")


def install(wheel, site):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    return site


@pytest.fixture
def audit(backpatch, toy):
    """The rows by fix, having checked that the exit status is the gate that they imply."""

    def run(*arguments):
        done = backpatch("audit", *arguments, "--json")
        rows = {row["fix"]: row for one in done.json["audits"] for row in one["fixes"]}
        good = [row["state"] in ("patched", "upstream", "unaffected") for row in rows.values()]
        assert done.status == (0 if all(good) else 1)
        assert [row["mend"] is None for row in rows.values()] == good
        return rows

    return run


@pytest.fixture
def states(audit):
    return lambda *arguments: [row["state"] for row in audit(*arguments).values()]


@pytest.fixture
def mend(audit, backpatch):
    """Runs what the audit advises, which must then satisfy it."""

    def run(target, fix="double"):
        for command in audit(target)[fix]["mend"].split(" && "):
            assert backpatch(*shlex.split(command)[1:]).status == 0
        assert audit(target)[fix]["state"] == "patched"

    return run


@pytest.fixture
def stock(toy, tmp_path):
    return install(toy.index / "toy-1.0-py3-none-any.whl", tmp_path / "my site")


@pytest.fixture(params=["applied", "built"])
def patch(request, backpatch, stock, tmp_path):
    """Makes a patched site-packages, by each of the two roads."""

    def run():
        if request.param == "applied":
            assert backpatch("apply", stock).status == 0
            return stock
        return install(backpatch("build", "toy==1.0").out.strip(), tmp_path / "built")

    return run


@pytest.mark.parametrize(
    ("version", "state"),
    [
        ("0.5", "unaffected"),
        ("1.0", "missing"),
        ("1.0+cu129", "missing"),
        ("1.0.5", "missing"),
        ("1.5", "no patch"),
        ("1.9", "partial"),
        ("2.0", "upstream"),
        ("3.0", "upstream"),
        ("1.1rc1", "unknown"),
        ("3.0.dev4+gabc", "unknown"),
    ],
)
def test_stock_releases_locked_or_not(states, toy, tmp_path, version, state):
    toy.edit_series('affects = "<2"', 'affects = ">=1,<2"')
    toy.edit_series("[fix.probe]", '[[fix.partial]]\nreleases = "==1.9"\nhas = ["a"]\n[fix.probe]')
    assert states(write_wheel(tmp_path, version)) == [state]


def test_a_missing_fix_comes_with_its_symptom_and_a_command_that_works(backpatch, stock, mend):
    (stock / "toy/__init__.py").write_text("raise SystemExit('imported')")
    files = set(stock.rglob("*"))
    done = backpatch("audit", stock)
    assert "symptom: double(5) is 7" in done.out
    assert f"to mend: backpatch apply '{stock}'" in done.out
    assert set(stock.rglob("*")) == files
    mend(stock)


@pytest.mark.parametrize("name", ["toy-1.0-py3-none-any.whl", "toy-1.0.tar.gz"])
def test_a_file_is_mended_by_building_from_it(audit, toy, name):
    assert audit(toy.index / name)["double"]["mend"] == f"backpatch build {toy.index / name}"


def test_a_built_wheel_is_believed_only_as_far_as_its_bytes(backpatch, states, tmp_path):
    wheel = Path(backpatch("build", "toy==1.0").out.strip())
    assert states(wheel) == ["patched"]
    with zipfile.ZipFile(wheel) as good, zipfile.ZipFile(tmp_path / wheel.name, "w") as repacked:
        for name in good.namelist():
            repacked.writestr(name, BUGGY if name == CALC else good.read(name))
    assert states(tmp_path / wheel.name) == ["missing"]


@pytest.mark.parametrize(
    ("path", "text", "state"),
    [
        ("toy/__init__.py", "# unrelated\n", "patched"),
        (CALC, FIXED + "# edited\n", "modified"),
        (CALC, SHIFTED, "modified"),
        (CALC, None, "modified"),
        (CALC, BUGGY, "missing"),
        (HELPER, "HELPS = False\n", "modified"),
        (HELPER, None, "modified"),
    ],
)
def test_files_changed_since(audit, patch, toy, path, text, state):
    toy.write("patches/toy/helpers/more.py", "")
    site = patch()
    if text is None:
        (site / path).unlink()
    else:
        (site / path).write_text(text)
    row = audit(site)["double"]
    assert row["state"] == state
    assert state != "modified" or path in row["detail"]


def test_an_edit_counts_only_against_the_fix_that_owns_the_file(states, patch, toy):
    toy.add_fix("new", {}, {"toy/new.py": "NEW = 1\n"})
    site = patch()
    (site / "toy/new.py").write_text("NEW = 2\n")
    assert states(site) == ["patched", "modified"]
    assert states(site, "--fix", "double") == ["patched"]


def test_an_edited_folder_is_mended(backpatch, audit, stock, mend):
    backpatch("apply", stock)
    (stock / CALC).write_text(SHIFTED)
    mend(stock)
    (stock / CALC).unlink()
    assert audit(stock)["double"]["mend"].startswith("put the stock files of toy==1.0 back")


def test_a_reinstall_leaves_a_record_that_is_not_believed(backpatch, states, stock, toy):
    backpatch("apply", stock)
    shutil.rmtree(stock / "toy")
    install(toy.index / "toy-1.0-py3-none-any.whl", stock)
    assert states(stock) == ["missing"]


def test_a_later_fix_may_rewrite_an_earlier_ones_lines(states, patch, stock, toy):
    toy.add_fix("shift", {CALC: FIXED}, {CALC: SHIFTED}, 'needs = ["double"]')
    assert states(stock, "--fix", "shift") == ["missing", "missing"]
    assert states(patch()) == ["patched", "patched"]


def test_a_fix_with_no_patch_does_not_block_the_advice_for_another(stock, toy, mend):
    with toy.series_file.open("a") as series:
        series.write('[[fix]]\nid = "unported"\n')
    mend(stock)


def test_a_patch_applied_by_hand_needs_its_bundle(states, stock, toy):
    (stock / CALC).write_text(FIXED)
    assert states(stock) == ["partial"]
    shutil.copytree(toy.root / "patches/toy/helpers", stock / "toy/_backpatch")
    assert states(stock) == ["patched"]
    (stock / CALC).write_text(SHIFTED)
    assert states(stock) == ["modified"]


@pytest.mark.parametrize(
    ("after", "state"), [("# Ours.\n" + FIXED, "patched"), (SHIFTED, "modified")]
)
def test_someone_elses_patch_on_top(backpatch, states, patch, tmp_path, after, state):
    site = patch()
    (tmp_path / "own.patch").write_bytes(patch_text({CALC: FIXED}, {CALC: after}))
    assert backpatch("apply", site, "--patch", tmp_path / "own.patch").status == 0
    assert states(site) == [state]


def test_an_older_revision_passes_only_while_its_patch_is_todays(audit, patch, toy):
    site = patch()
    toy.edit_series("revision = 3", "revision = 4")
    toy.write("patches/toy/helpers/__init__.py", "HELPS = 2\n")
    row = audit(site)["double"]
    assert (row["state"], "revision 3" in row["detail"]) == ("patched", True)
    toy.write_patch("double/1.0.patch", {CALC: BUGGY}, {CALC: SHIFTED})
    row = audit(site)["double"]
    assert (row["state"], "revision 3" in row["detail"]) == ("partial", True)


def test_a_fixed_release_with_an_old_file_copied_in(states, toy, tmp_path):
    site = install(toy.index / "toy-2.0-py3-none-any.whl", tmp_path / "site")
    (site / CALC).write_text(FIXED + "# harmless\n")
    assert states(site) == ["upstream"]
    (site / CALC).write_text(BUGGY)
    assert states(site) == ["modified"]


def test_an_unlocked_release_is_judged_by_its_files(states, toy, tmp_path):
    toy.edit_series('bundles = ["helpers"]', "")
    for text, state in ((FIXED, "upstream"), (SHIFTED, "no patch")):
        assert states(write_wheel(tmp_path, "1.0.5", {"toy/__init__.py": "", CALC: text})) == [
            state
        ]


def test_compiled_code_cannot_be_vouched_for_by_its_source(audit, tmp_path):
    files = {**package_files("2.0"), "toy/calc.abi3.so": b"\x7fELF"}
    row = audit(write_wheel(tmp_path, "1.0+own", files))["double"]
    assert (row["state"], row["mend"]) == ("missing", "backpatch build toy==1.0 --from-source")


def test_a_compiled_fix_rests_on_the_sbom_and_on_the_binarys_digest(states, toy, tmp_path):
    toy.add_fix("native", {"fast.c": "slow\n"}, {"fast.c": "fast\n"})
    files = {**package_files("1.0"), "fast.c": "slow\n"}
    source = read_sdist(write_sdist(tmp_path, "1.0", files))
    plan = make_plan(
        load_workspace().project("toy"), Version("1.0"), source, CopyKind.SDIST, ["native"]
    )
    origin = Stock(tmp_path / "toy-1.0.tar.gz", "0" * 64)
    sbom = format_sbom(plan, origin, Version("1.0+own"), {"fast.c": "sdist:fast.c"}, [])
    members = {
        **package_files("1.0"),
        "toy/fast.so": "built",
        f"toy-1.0+own.dist-info/{SBOM_PATH}": sbom,
    }
    site = install(write_wheel(tmp_path, "1.0+own", members), tmp_path / "site")
    assert states(site, "--fix", "native") == ["patched"]
    (site / "toy/fast.so").write_text("swapped")
    assert states(site, "--fix", "native") == ["modified"]


def test_an_interrupted_run_fails_the_gate(backpatch, states, stock):
    copies = states_on_the_way(stock, lambda: backpatch("apply", stock))
    assert {states(copy)[0] for copy in copies if journal.is_interrupted(copy)} == {"modified"}


def test_a_pin_is_never_told_to_move_to_an_older_release(toy, audit):
    toy.edit_series('affects = "<2"\nupstream = ">=2"', 'upstream = ["==2.0", ">=4"]')
    toy.write("requirements.txt", "toy==3.0\n")
    assert audit("requirements.txt")["double"]["mend"].startswith("move to >=4, which has the fix")


def test_linked_files_are_read_as_python_reads_them(backpatch, states, tmp_path):
    site = install(backpatch("build", "toy==1.0").out.strip(), tmp_path / "site")
    (site / CALC).symlink_to((site / CALC).rename(tmp_path / "cached.py"))
    assert states(site) == ["patched"]


def test_environments(states, stock, tmp_path, monkeypatch):
    venv.create(tmp_path / "env", symlinks=True)
    (site,) = (tmp_path / "env").glob("lib/*/site-packages")
    install(write_wheel(tmp_path, "2.0"), site)
    python = tmp_path / "env/bin/python"
    assert states("--python", python) == states(tmp_path / "env") == ["upstream"]
    monkeypatch.setenv("PYTHONPATH", str(stock))  # shadows it
    monkeypatch.setattr(sys, "executable", str(python))
    assert states() == ["missing"]


def test_a_branch_and_a_build_of_it(backpatch, states, toy, tmp_path, monkeypatch):
    isolate_git(monkeypatch, tmp_path)
    clone = Clone.of_toy(tmp_path / "clone")
    backpatch("apply", clone.root, "--release", "1.0")
    clone.git("checkout", "v1.0")
    assert states(clone.root) == ["missing"]
    clone.git("checkout", "backpatch/v1.0")
    assert states(clone.root) == ["patched"]
    files = {name: (clone.root / name).read_text() for name in clone.git("ls-files", "toy").split()}
    assert states(write_wheel(tmp_path, "1.1.dev2+gabc", files)) == ["patched"]
    assert states(write_wheel(tmp_path, "1.1.dev2+gabc", {**files, CALC: BUGGY})) == ["unknown"]
    toy.edit_series("revision = 3", "revision = 4")
    toy.write("patches/toy/helpers/__init__.py", "HELPS = 2\n")
    assert states(clone.root) == ["partial"]
    clone.git("checkout", "v2.0")
    clone.commit("After the release", {})
    assert "--project toy==VERSION" in backpatch("audit", clone.root).err


def test_asking_about_nothing_never_passes(backpatch, stock, tmp_path):
    (tmp_path / "empty").mkdir()
    with zipfile.ZipFile(tmp_path / "other-1.0-py3-none-any.whl", "w") as other:
        other.writestr("other-1.0.dist-info/METADATA", "Name: other\nVersion: 1.0\n")
    (tmp_path / "toy-1.0-py3-none-any.whl").write_text("not a zip")
    renamed = write_wheel(tmp_path, "1.1").rename(tmp_path / "toy-2.0-py3-none-any.whl")
    for arguments, message in [
        ([renamed], "is misnamed: its METADATA has 1.1"),
        ([sys.executable], "use --python"),
        ([tmp_path / "empty"], "nothing was audited"),
        ([tmp_path / "other-1.0-py3-none-any.whl"], "no series for 'other'"),
        ([tmp_path / "toy-1.0-py3-none-any.whl"], "not a sound wheel"),
        ([stock, "--fix", "triple"], "no fix 'triple'"),
        ([stock, "--python", sys.executable], "not both"),
    ]:
        done = backpatch("audit", *arguments)
        assert (done.status, done.out) == (2, "")
        assert message in done.err
