"""Scripts and data files, which a wheel keeps in .data and an installer puts elsewhere."""

import subprocess
import sys

import pytest

from tests.tools.planning.fresh import member, store
from tests.tools.toy import write_sdist, write_wheel

OLD, NEW = store(read=(0, "end")), store(read=(1, "end"))
PAGE = "share/toy/page.j2"


@pytest.fixture
def mapped(fresh):
    for version in ("1.0", "1.1"):
        files = {"toy/__init__.py": "", **OLD}
        write_sdist(fresh.index, version, {**files, PAGE: "old\n"})
        write_wheel(fresh.index, version, {**files, f"toy-{version}.data/data/{PAGE}": "old\n"})
    fresh.add("escape", {**OLD, PAGE: "old\n"}, {**NEW, PAGE: "new\n"})
    with fresh.series_file.open("a") as series:
        series.write('[layout]\n"share/" = "toy-1.0.data/data/share/"\n')
    return fresh


def install(wheel, prefix):
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--prefix", prefix]
    subprocess.run([*pip, wheel], check=True, capture_output=True)
    return next(prefix.rglob("toy-*.dist-info")).parent


def test_one_layout_serves_every_release_and_its_wheel_passes_the_audit(mapped, tmp_path):
    mapped.ok("port", "1.1", "--no-probes")
    wheel = mapped.build("1.1")
    assert member(wheel, PAGE) == "new\n"
    assert mapped.audit(wheel) == mapped.audit(install(wheel, tmp_path / "env")) == ["patched"]


def test_an_installed_copy_is_not_patched_without_them(mapped, tmp_path):
    site = install(mapped.index / "toy-1.0-py3-none-any.whl", tmp_path / "env")
    result = mapped.run("apply", site)
    assert (result.status, f"../{PAGE}" in result.err) == (1, True)
    assert mapped.audit(site) == ["missing"]


def test_a_launcher_that_the_installer_wrote_is_no_copy_of_a_script(fresh, tmp_path):
    points = {"toy-1.0.dist-info/entry_points.txt": "[console_scripts]\ngo = toy:main\n"}
    wheel = write_wheel(fresh.index, "1.0", {"toy/__init__.py": "", **OLD, **points})
    fresh.add("size", {**OLD, "bin/go": "old\n"}, {**NEW, "bin/go": "new\n"})
    assert "bin/go: left out" in fresh.ok("apply", install(wheel, tmp_path / "env")).out
