import subprocess
import sys

import pytest

from backpatch.cli import SECTIONS
from tests.tools.targets.folder.support import unpack


def test_help_imports_nothing_heavy():
    script = "import sys; from backpatch.cli import main; main(['--help']); print(*sys.modules)"
    output = subprocess.check_output([sys.executable, "-c", script], text=True)
    loaded = set(output.splitlines()[-1].split())
    assert "backpatch.cli.commands.apply" in loaded
    assert not loaded & {"torch", "git", "unearth", "rich", "tomlkit", "build", "pytest"}


@pytest.mark.parametrize("name", [name for names in SECTIONS.values() for name in names])
def test_every_command_has_help_with_an_example(backpatch, name):
    result = backpatch(name, "--help")
    assert result.status == 0
    assert f"backpatch {name}" in result.out.partition("Example")[2]


def test_the_workspace_may_be_named_before_or_after_the_command(toy, backpatch, monkeypatch):
    monkeypatch.chdir(toy.index)
    before, after = backpatch("-C", toy.root, "status"), backpatch("status", "-C", toy.root)
    assert before.out == after.out
    assert before.out.startswith("toy ")


def test_a_folder_that_cannot_be_written_is_a_message(toy, backpatch):
    result = backpatch("build", "toy==1.0", "-o", toy.series_file / "dist")
    assert result.status == 2
    assert "series.toml/dist: Not a directory" in result.err


@pytest.mark.parametrize("name", ["apply", "audit", "revert"])
def test_every_command_takes_a_workspace_and_offline(toy, backpatch, tmp_path, name):
    site = unpack(tmp_path / "site", "2.0")
    assert backpatch(name, site, "-C", toy.root, "--offline").status == 0


@pytest.mark.parametrize(
    ("arguments", "name"),
    [
        (["audit", "--python", ""], "--python"),
        (["build", "toy", "--platform="], "--platform"),
        (["-C", "", "status"], "-C"),
        (["status", ""], "An argument"),
    ],
)
def test_an_unset_variable_never_means_the_default(toy, backpatch, arguments, name):
    result = backpatch(*arguments)
    assert result.status == 2
    assert f"{name} is empty" in result.err


def test_a_lost_series_is_not_replaced_by_the_built_in_one(toy, backpatch):
    toy.series_file.unlink()
    result = backpatch("status", "--offline")
    assert result.status == 2
    assert f"{toy.series_file}: cannot be read" in result.err


def test_a_cache_that_cannot_be_written_says_how_to_move_it(toy, backpatch, monkeypatch):
    monkeypatch.setenv("BACKPATCH_CACHE", str(toy.series_file / "cache"))
    result = backpatch("build", "toy==1.0")
    assert result.status == 2
    assert "BACKPATCH_CACHE names another folder" in result.err
