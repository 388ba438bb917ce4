import pytest

from backpatch.workspace import builtin_root, load_workspace
from tests.tools.maintain.support import CALC, project, publish
from tests.tools.toy import BUGGY, FIXED, patch_text, write_sdist, write_wheel


@pytest.fixture
def fresh(toy, tmp_path, monkeypatch):
    (tmp_path / "fresh").mkdir()
    monkeypatch.chdir(tmp_path / "fresh")
    return tmp_path / "fresh"


def test_a_specifier_locks_its_releases(fresh, ok):
    assert ok("init", "Toy<2", "--json").json["releases"] == ["1.0", "1.1"]
    assert [len(files) for files in project().lock.values()] == [2, 2]
    assert project().series.fixes == ()


def test_an_unknown_release_leaves_nothing_behind(fresh, backpatch):
    assert "offers toy>9" in backpatch("init", "toy>9").err
    assert not any(fresh.iterdir())


def test_an_existing_series_is_left_alone(refused):
    assert "series.toml exists" in refused("init", "toy")
    assert "no built-in series for other" in refused("init", "other", "--builtin")


def test_the_builtin_series_is_copied_or_only_its_settings(fresh, ok):
    name, ours = next(iter(load_workspace(builtin_root()).projects.items()))
    newest = max(ours.lock)
    ok("init", f"{name}=={newest}", "--builtin", "-C", "copy")
    ok("init", name, "-C", "empty")
    copy, empty = (load_workspace(fresh / folder).project(name) for folder in ("copy", "empty"))
    assert (copy.series, copy.lock) == (ours.series, {newest: ours.lock[newest]})
    assert (empty.series.fixes, empty.series.bundles) == ((), ())
    assert empty.series.layout == ours.series.layout


def test_several_projects_need_the_release_in_full(toy, ok, refused):
    ok("init", "other")
    assert "several projects: other, toy" in refused("lock", "1.0")
    assert "of another project" in refused("port", "double", "other==1")
    ok("port", "double", "1.0")


@pytest.mark.parametrize("path", ["src/toy/calc.py", "toy/calc.py", "calc.py"])
def test_a_src_layout_is_recorded(toy, fresh, ok, file, path):
    publish(toy, "3.0", prefix="src/")
    ok("init", "toy")
    ok("add", file("double.patch", patch_text({path: BUGGY}, {path: FIXED})), "-r", "3.0")
    assert project().series.layout == (("src/", ""),)
    assert ok("build", "toy", "--json").json["builds"][0]["fixes"][0]["files"] == [CALC]


@pytest.mark.parametrize("module", ["sums.py", "sums/__init__.py"])
@pytest.mark.parametrize("writers", [[write_wheel], [write_wheel, write_sdist]])
def test_an_import_name_of_its_own_is_recorded(toy, fresh, ok, file, module, writers):
    for write in writers:
        write(toy.index, "3.0", {module: BUGGY})
    ok("init", "toy==3.0")
    ok("add", file("double.patch", patch_text({module: BUGGY}, {module: FIXED})))
    assert project().series.package == "sums"
    assert ok("build", "toy", "--json").json["builds"][0]["fixes"][0]["files"] == [module]
