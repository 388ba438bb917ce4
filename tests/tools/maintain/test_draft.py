import os
from dataclasses import replace
from pathlib import Path

import pytest

import backpatch as package
from backpatch.errors import BackpatchError
from backpatch.maintain.draft import SeriesDraft
from tests.tools.maintain.support import GREET, project, snapshot


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_encoding_line_endings_and_comments_survive(toy, ok, file, encoding):
    text = f"# Café.\n{toy.series_file.read_text()}".replace("\n", "\r\n")
    toy.series_file.write_bytes(text.encode(encoding))
    toy.series_file.chmod(0o600)
    ok("add", file("greet.patch", GREET))
    data = toy.series_file.read_bytes()
    assert data.startswith(text.replace("revision = 3", "revision = 4").encode(encoding))
    assert "\n" not in data.decode(encoding).replace("\r\n", "")
    assert toy.series_file.stat().st_mode & 0o777 == 0o600


def test_a_failed_write_leaves_the_workspace_as_it_was(toy, refused, file, monkeypatch):
    rename = os.replace

    def full_disk(draft, target):
        if Path(target).name == "series.toml":
            raise OSError(28, "No space left on device")
        return rename(draft, target)

    monkeypatch.setattr(os, "replace", full_disk)
    assert "No space left" in refused("add", file("greet.patch", GREET))


def test_an_edit_made_meanwhile_is_not_overwritten(toy):
    draft = SeriesDraft(project())
    draft.text.set(draft.text.fix("double"), "title", "Ours")
    toy.edit_series("Multiply in double", "Theirs")
    before = snapshot(toy)
    with pytest.raises(BackpatchError, match="changed while this command ran"):
        draft.commit()
    assert snapshot(toy) == before


def test_a_result_that_would_not_load_is_not_written(toy, refused, file):
    message = refused("add", file("greet.patch", GREET), "--affects", "soon")
    assert f"{toy.series_file}: fix greet: 'affects' must be like" in message


def test_the_installed_package_is_never_changed(toy):
    inside = Path(package.__file__).parent / "builtin/patches/toy"
    with pytest.raises(BackpatchError, match="inside the installed package"):
        SeriesDraft(replace(project(), patches_folder=inside))


def test_the_builtin_workspace_is_no_fallback(refused, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert "backpatch init PROJECT" in refused("drop", "dcp-lse", "--dry-run")


def test_a_dry_run_writes_nothing(toy, refused, file):
    message = refused("add", file("greet.patch", GREET), "--dry-run", status=0)
    assert "would change patches/toy/greet/2.0.patch, patches/toy/series.toml" in message
