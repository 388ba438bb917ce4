"""Large wheels are read in part, and the cache of whole ones is bounded."""

import os
import random
import zipfile
from contextlib import closing

import pytest

from backpatch._util.cache import cache_dir
from backpatch.releases import file_cache, stock_files
from backpatch.releases.selection import select_releases
from backpatch.releases.stock_files import StockFiles
from backpatch.workspace import load_workspace
from tests.tools.toy import BUGGY, write_sdist, write_wheel

SIZE = 6_000_000


@pytest.fixture
def large(server, backpatch, monkeypatch):
    """Release 1.2, with a large native library."""
    for module in (stock_files, file_cache):
        monkeypatch.setattr(module, "RANGES_FROM", 100)
    wheel = write_wheel(server.folder, "1.2")
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("toy/native.so", random.Random(0).randbytes(SIZE))
    write_sdist(server.folder, "1.2")
    backpatch("port", "1.2", "--no-probes")
    backpatch("cache", "--clear")
    server.sent = 0
    return select_releases(load_workspace(), ["toy==1.2"])[0]


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_a_probe_gets_the_members_that_it_needs(server, large, serves_ranges):
    server.serves_ranges = serves_ranges
    for offline in (False, True):
        with closing(StockFiles(offline)) as supply:
            stock = supply.fetch_partial(large, supply.choose(large), ["*.so"])
        with zipfile.ZipFile(stock.path) as wheel:
            assert wheel.read("toy/calc.py").decode() == BUGGY
            assert ("toy/native.so" not in wheel.namelist()) == stock.partial == serves_ranges
    assert (server.sent < SIZE / 2) == serves_ranges


def test_a_part_is_never_taken_for_the_wheel(server, large):
    with closing(StockFiles()) as supply:
        supply.fetch_partial(large, supply.choose(large), ["*.so"])
        assert supply.stock(large).path.stat().st_size > SIZE


def test_ranges_need_the_index_to_list_the_locked_hash(server, large):
    server.html_only = True
    with closing(StockFiles()) as supply:
        assert not supply.fetch_partial(large, supply.choose(large), ["*.so"]).partial


@pytest.mark.parametrize("serves_ranges", [True, False])
def test_status_reads_ranges_or_else_the_sdist(server, large, backpatch, serves_ranges):
    server.serves_ranges = serves_ranges
    assert "applies" in backpatch("status", "1.2").out
    assert "applies" in backpatch("status", "1.2", "--offline").out
    kept = [path.name for path in cache_dir("downloads").rglob("toy-*")]
    assert kept == ([] if serves_ranges else ["toy-1.2.tar.gz"])


def test_the_longest_unused_downloads_make_room(toy, backpatch, monkeypatch):
    def kept():
        return sorted(path.name.split("-")[1] for path in cache_dir("downloads").rglob("*.whl"))

    backpatch("build", "toy<2")
    wheels = sorted(cache_dir("downloads").rglob("*.whl"), key=lambda path: path.name)
    for used, wheel in zip((2000, 1000), wheels):
        os.utime(wheel.parent, (used, used))
    monkeypatch.setenv("BACKPATCH_CACHE_LIMIT_GB", f"{wheels[0].stat().st_size * 2.5e-9:.12f}")
    with closing(StockFiles()) as supply:
        supply.stock(select_releases(load_workspace(), ["toy==2.0"])[0])
    assert kept() == ["1.0", "2.0"]


def test_the_matrix_takes_a_part_and_says_so_unless_it_keeps_the_wheel(toy, large, backpatch):
    def patched_run(*options):
        (cell,) = backpatch("test", "toy==1.2", "--json", *options).json["cells"]
        assert cell["verdict"] == "proved"
        return cell["patched"]["partial"], bool(cell["patched"]["sha256"])

    toy.edit_series("revision = ", 'probe-omit = ["*.so"]\nrevision = ')
    assert patched_run() == (True, False)
    assert patched_run("--keep-wheels", "dist") == (False, True)
