import os
import shutil
import subprocess

import pytest

from backpatch._util.folder_tree import FolderTree
from backpatch.distributions.archives import WheelTree, read_sdist, unpack
from backpatch.tree import File
from tests.tools.clones import Clone
from tests.tools.diff.support import write_folder
from tests.tools.maintain.support import CALC, FLOORED, publish
from tests.tools.toy import BUGGY, FIXED


@pytest.fixture
def exported(toy, ok, tmp_path):
    """Patches that add an empty file, a script and a name with a space, and delete a file."""
    new = {"toy/sub/__init__.py": "", "toy/run it": File(b"go", True), "toy/__init__.py": None}
    toy.add_fix("floor", {CALC: FIXED, "toy/__init__.py": ""}, {CALC: FLOORED, **new})
    unpack(read_sdist(toy.index / "toy-1.1.tar.gz"), tmp_path / "source")
    return ok("export", "1.1", "-o", tmp_path / "out").out.split()


def assert_same_as_the_wheel(ok, folder):
    def package(tree):
        return {path: tree.read(path) for path in tree.paths() if path.startswith("toy/")}

    with WheelTree(folder.cwd() / ok("build", "toy==1.1").out.strip()) as wheel:
        assert package(FolderTree(folder)) == package(wheel)


def test_git_am_takes_the_export(exported, ok, tmp_path):
    source = Clone(tmp_path / "source")
    source.git("init")
    source.commit("Stock", {})
    source.git("am", *exported)
    assert source.subjects("HEAD")[1:] == ["Add the files that the fixes bundle", *["Fix it"] * 2]
    assert_same_as_the_wheel(ok, source.root)


@pytest.mark.skipif(not shutil.which("quilt"), reason="quilt is not installed")
def test_quilt_takes_the_export(exported, ok, tmp_path):
    variables = {**os.environ, "QUILT_PATCHES": str(tmp_path / "out")}
    command = ["quilt", "--quiltrc", "-", "push", "-a", "--fuzz=0"]
    subprocess.run(command, cwd=tmp_path / "source", env=variables, check=True)
    assert_same_as_the_wheel(ok, tmp_path / "source")


def test_an_export_replaces_only_an_earlier_export(exported, ok, refused, tmp_path, file):
    ok("export", "toy==1.1", "--fix", "floor", "-o", tmp_path / "out")
    assert sorted(os.listdir(tmp_path / "out")) == ["0001-floor.patch", "series"]
    assert "holds other patches" in refused("export", "1.1", "-o", file("series", "mine\n").parent)


def test_each_copy_gets_its_own_paths_and_patches(toy, ok, refused):
    publish(toy, "1.2", prefix="src/")
    ok("port", "1.2", "--no-probes")
    toy.write_patch("double/tag.patch", {"tag.py": BUGGY}, {"tag.py": FIXED})
    toy.edit_series('base = "1.2"', 'only = "published"')
    assert "no patch for the tag v1.2" in refused("export", "1.2", "--for", "tag", status=1)
    with toy.series_file.open("a") as series:
        series.write('[[fix.patch]]\nfile = "double/tag.patch"\nreleases = "==1.2"\nonly = "tag"\n')
    for copy, path in {"sdist": f"src/{CALC}", "wheel": CALC, "tag": "tag.py"}.items():
        last = ok("export", "1.2", "--for", copy, "--json").json["patches"][-1]
        assert f"+++ b/{path}\n" in (toy.root / last).read_text()


def test_nothing_is_written_for_a_release_that_needs_nothing_or_conflicts(toy, ok, refused):
    assert "needs no patch" in ok("export", "2.0").err
    toy.write_patch("double/1.0.patch", {CALC: "other\n"}, {CALC: "text\n"})
    assert "cannot be patched" in refused("export", "1.0", status=1)
    assert not (toy.root / "dist").exists()


def test_a_repository_may_keep_the_project_in_a_subdirectory(toy, ok, tmp_path):
    toy.edit_series("revision = 3", 'revision = 3\nsubdirectory = "python"')
    clone = tmp_path / "monorepo"
    write_folder(clone, {f"python/{CALC}": BUGGY.encode(), "python/toy/__init__.py": b""})

    def git(*arguments):
        person = "-c", "user.name=A", "-c", "user.email=a@example.org"
        return subprocess.check_output(["git", "-C", clone, *person, *arguments], text=True)

    git("init", "-q")
    git("add", ".")
    git("commit", "-qm", "Start")
    git("tag", "v1.0")
    ok("apply", clone, "--release", "1.0")
    git("am", *ok("export", "1.0", "--for", "tag", "-o", tmp_path / "out").out.split())
    assert (clone / "python" / CALC).read_text() == FIXED
    assert (clone / "python/toy/_backpatch/__init__.py").exists()
    assert not git("diff", "backpatch/v1.0")
    ok("audit", clone, "--project", "toy==1.0")
