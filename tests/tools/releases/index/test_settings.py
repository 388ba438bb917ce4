import os
import subprocess
import sys
from contextlib import closing

import pytest
from packaging.specifiers import SpecifierSet

from backpatch.errors import BackpatchError
from backpatch.releases.index.client import Index
from backpatch.releases.index.settings import (
    _values,
    pip_variables,
    read_index_settings,
    read_pip_settings,
)
from tests.tools.releases.index.server import PASSWORD
from tests.tools.toy import write_wheel

A, B, C = (f"https://{name}.invalid" for name in "abc")


@pytest.fixture(autouse=True)
def _own_files(tmp_path, monkeypatch):
    monkeypatch.delenv("UV_NO_CONFIG")
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "user"))
    monkeypatch.setenv("XDG_CONFIG_DIRS", str(tmp_path / "system"))
    write(tmp_path / "system/uv/uv.toml", "")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def test_pips_files_and_variables_are_layered_as_pip_does(tmp_path, monkeypatch):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex_url = https://a.invalid\ntimeout = 7\nretries = 9\n"
        "extra-index-url =\n  https://b.invalid\n  https://c.invalid\n"
        "[install]\nindex-url = https://d.invalid\n"
    )
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_NO_INDEX", "false")
    monkeypatch.setenv("PIP_DEFAULT_TIMEOUT", "3")
    settings = read_pip_settings()
    assert settings.index_urls == ("https://d.invalid", "https://b.invalid", "https://c.invalid")
    assert (settings.timeout, settings.retries) == (3, 9)


def test_the_same_files_win_as_in_pip_config_list(tmp_path, monkeypatch):
    pytest.importorskip("pip")
    monkeypatch.delenv("PIP_CONFIG_FILE")
    write(tmp_path / "system/pip/pip.conf", "[global]\nretries = 1\ntimeout = 1\nproxy = one\n")
    write(tmp_path / ".pip/pip.conf", "[global]\nretries = 2\ntimeout = 2\n")
    write(tmp_path / "user/pip/pip.conf", "[global]\nretries = 3\n")
    listed = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], text=True)
    for key in ("retries", "timeout", "proxy"):
        assert f"global.{key}='{_values()[key]}'" in listed


def test_uvs_variables_and_files_are_layered(tmp_path, monkeypatch):
    monkeypatch.delenv("PIP_NO_INDEX")
    write(tmp_path / "user/uv/uv.toml", f'index-url = "{A}"\n[pip]\nextra-index-url = ["{B}"]\n')
    write(
        tmp_path / "app/pyproject.toml",
        f'[tool.uv]\nfind-links = ["wheels"]\nallow-insecure-host = ["{C}:8443"]\n'
        f'sources.Toy = {{index = "own"}}\n'
        f'index = [{{name = "own", url = "{C}/own", explicit = true}}]\n',
    )
    write(tmp_path / "app/member/pyproject.toml", "[project]\n")
    monkeypatch.chdir(tmp_path / "app/member")
    monkeypatch.setenv("UV_INDEX", f"team={C}")
    settings = read_index_settings()
    assert settings.index_urls == (C, B, A)
    assert settings.project_indexes == {"toy": [f"{C}/own"]}
    assert settings.find_links == ((tmp_path / "app/wheels").as_uri(),)
    assert settings.trusted_hosts == ("c.invalid:8443",)
    monkeypatch.setenv("UV_DEFAULT_INDEX", B)
    monkeypatch.setenv("UV_NO_CONFIG", "1")
    monkeypatch.setenv("PIP_INDEX_URL", A)
    assert read_index_settings().index_urls == (C, B, A)


@pytest.mark.parametrize("text", ["index = 3", "[[index]]\nname = 'x'", "index = = s3cret"])
def test_a_broken_uv_file_is_named(tmp_path, monkeypatch, text):
    write(tmp_path / "uv.toml", text)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(BackpatchError, match=r"uv\.toml") as error:
        read_index_settings()
    assert "s3cret" not in str(error.value)


def test_uvs_named_index_takes_its_password(server, backpatch, monkeypatch):
    server.needs_password = True
    monkeypatch.setenv("UV_DEFAULT_INDEX", f"our-team={os.environ['PIP_INDEX_URL']}")
    monkeypatch.delenv("PIP_INDEX_URL")
    monkeypatch.setenv("UV_INDEX_OUR_TEAM_USERNAME", "team")
    monkeypatch.setenv("UV_INDEX_OUR_TEAM_PASSWORD", PASSWORD)
    assert backpatch("build", "toy==1.0").status == 0


@pytest.mark.parametrize(
    ("version", "locked"),
    [("0.5", ["0.5"]), ("1.0+backpatch.1.h0123456789ab", ["1.0", "1.1", "2.0"])],
)
def test_uvs_first_index_with_a_stock_release_decides_the_lock(
    server, backpatch, tmp_path, monkeypatch, version, locked
):
    wheel = write_wheel(tmp_path / "team/toy", version)
    write(tmp_path / "team/toy/index.html", f'<a href="{wheel.name}">')
    monkeypatch.setenv("UV_INDEX", str(tmp_path / "team"))
    with closing(Index()) as index:
        assert list(map(str, index.lock("toy", SpecifierSet()))) == locked
    assert backpatch("build", "toy==1.0").status == 0


def test_a_builds_pip_keeps_the_sources_and_not_the_destination(tmp_path, monkeypatch):
    write(tmp_path / "pip.conf", "[install]\ntarget = elsewhere\nno-binary = toy\nuser = true\n")
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    monkeypatch.setenv("PIP_REQUIRE_HASHES", "1")
    monkeypatch.setenv("UV_INDEX_URL", A)
    variables = pip_variables()
    assert variables.keys().isdisjoint({"PIP_TARGET", "PIP_USER", "PIP_REQUIRE_HASHES"})
    names = ("PIP_CONFIG_FILE", "PIP_INDEX_URL", "PIP_NO_BINARY", "PIP_NO_INDEX")
    assert [variables[name] for name in names] == [os.devnull, A, "toy", "False"]
