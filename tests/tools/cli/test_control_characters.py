"""No one's text may steer the terminal."""

import click
import pytest

from backpatch.cli import backpatch as program
from tests.tools.targets.folder.support import unpack
from tests.tools.toy import patch_text

NASTY = "\x1b]0;x\x07\x1b[8m\x9b\r\u202e"


@pytest.mark.parametrize("kind", ["symptom", "file name", "patch name", "error", "usage"])
def test_they_are_spelled_out(backpatch, toy, tmp_path, monkeypatch, kind):
    monkeypatch.setitem(program.context_settings, "color", True)  # or click strips some itself
    site, patch = unpack(tmp_path / "site"), tmp_path / f"{NASTY if kind == 'patch name' else ''}p"
    patch.write_bytes(patch_text({}, {f"toy/{NASTY if kind == 'file name' else ''}a": "1\n"}))
    toy.edit_series("is 7", "".join(f"\\u{ord(each):04x}" for each in NASTY))
    command = {
        "symptom": ["audit", site],
        "error": ["status", NASTY],
        "usage": ["status", f"--{NASTY}"],
    }.get(kind, ["apply", site, "--patch", patch, "--dry-run"])
    result = backpatch(*command)
    said = result.out + result.err
    assert "\\x1b[8m" in said
    assert click.unstyle(said).replace("\n", "").isprintable()
