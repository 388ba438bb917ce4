import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from installer.sources import WheelFile
from packaging.specifiers import SpecifierSet

from backpatch._util import digests
from backpatch.distributions.naming import parse_filename
from backpatch.tree import File
from tests.tools.toy import BACKEND, BUGGY, FIXED, package_files, write_sdist, write_wheel

CALC = "toy/calc.py"


@pytest.fixture
def build(toy, backpatch):
    def run(*arguments):
        result = backpatch("build", *arguments)
        assert result.status == 0, result.err
        return Path(result.out.strip())

    return run


def version_of(wheel):
    return parse_filename(wheel.name)[1]


def member(wheel, suffix):
    with zipfile.ZipFile(wheel) as archive:
        (name,) = (name for name in archive.namelist() if name.endswith(suffix))
        return archive.read(name)


def assert_valid(wheel):
    with WheelFile.open(wheel) as source:
        source.validate_record()


def test_untouched_members_keep_their_bytes_mode_and_time(toy, build, tmp_path):
    extra = {'toy/a, "b".json': "{}", "toy/run": File(b"#!/bin/sh\n", True), "toy/é.txt": "é" * 99}
    files = {**package_files("1.0"), **extra, "toy-1.0+cpu.data/scripts/go": "go"}
    stock = write_wheel(tmp_path, "1.0+cpu", files, "cp38-abi3-manylinux_2_28_aarch64")

    wheel = build(stock)

    assert_valid(wheel)
    assert wheel.name.endswith("-cp38-abi3-manylinux_2_28_aarch64.whl")
    assert version_of(wheel).local.startswith("cpu.backpatch.3.h")
    assert member(wheel, CALC) == FIXED.encode()
    assert member(wheel, f"toy-{version_of(wheel)}.data/scripts/go") == b"go"
    with zipfile.ZipFile(stock) as old, zipfile.ZipFile(wheel) as new:
        for name in extra:
            assert new.read(name) == old.read(name)
            for kept in ("external_attr", "date_time", "compress_size"):
                assert getattr(new.getinfo(name), kept) == getattr(old.getinfo(name), kept)


def test_the_name_metadata_and_folder_agree_on_a_version_that_the_pin_accepts(build):
    wheel = build("toy==1.0")
    version = version_of(wheel)
    assert version in SpecifierSet("==1.0")
    assert f"Version: {version}\n".encode() in member(wheel, f"toy-{version}.dist-info/METADATA")


def test_the_sbom_names_the_stock_file_each_fix_and_each_changed_file(toy, build):
    sbom = json.loads(member(build("toy==1.0"), ".dist-info/sboms/backpatch.cdx.json"))
    pedigree = sbom["metadata"]["component"]["pedigree"]
    stock = digests.of_file(toy.index / "toy-1.0-py3-none-any.whl")
    assert pedigree["ancestors"][0]["hashes"] == [{"alg": "SHA-256", "content": stock}]
    assert [patch["resolves"][0]["id"] for patch in pedigree["patches"]] == ["double"]
    files = {file["name"]: file["hashes"][0]["content"] for file in sbom["components"]}
    assert sorted(files) == ["toy/_backpatch/__init__.py", "toy/_backpatch/applied.json", CALC]
    assert files[CALC] == digests.of_bytes(FIXED.encode())


@pytest.mark.parametrize("route", [(), ("--from-source",)])
def test_the_same_inputs_give_the_same_bytes(build, route):
    first = build("toy==1.0", *route, "-o", "first")
    umask = os.umask(0o077)
    try:
        second = build("toy==1.0", *route, "-o", "second")
    finally:
        os.umask(umask)
    assert (first.name, first.read_bytes()) == (second.name, second.read_bytes())
    assert member(first, CALC) == FIXED.encode()
    assert_valid(first)


def test_different_contents_never_share_a_version(toy, build):
    versions = [version_of(build("toy==1.0"))]
    for change in (
        lambda: toy.write("patches/toy/helpers/__init__.py", "HELPS = 2\n"),
        lambda: toy.write_patch("double/1.0.patch", {CALC: BUGGY}, {CALC: FIXED + "#\n"}),
        lambda: toy.write_patch(
            "double/1.0.patch", {CALC: BUGGY}, {CALC: File(FIXED.encode() + b"#\n", True)}
        ),
        lambda: toy.edit_series("is 7", "is seven"),
        lambda: toy.add_fix("extra", {}, {"toy/new.py": "x = 1\n"}),
    ):
        change()
        versions.append(version_of(build("toy==1.0")))
    assert len(set(versions)) == len(versions)


@pytest.mark.parametrize("installer", [("pip",), ("uv", "--no-cache", "pip")])
def test_pip_and_uv_install_it(build, tmp_path, installer):
    wheel, site = build("toy==1.0"), tmp_path / "site"
    python = ["--python", sys.executable] if "uv" in installer else []
    install = ["install", "-q", "--no-index", "--target", site, *python, wheel]
    subprocess.run([sys.executable, "-m", *installer, *install], check=True)
    check = "from toy.calc import double; import toy._backpatch; print(double(5))"
    assert subprocess.check_output([sys.executable, "-c", check], cwd=site) == b"10\n"


def test_a_release_with_only_an_sdist_is_built_from_it(toy, build):
    (toy.index / "toy-1.1-py3-none-any.whl").unlink()
    toy.relock()
    assert b"toy-1.1.tar.gz" in member(build("toy==1.1"), "backpatch.cdx.json")


@pytest.mark.parametrize(
    ("backend", "words"),
    [
        ("print('no compiler for you')\ndef build_wheel(*a): raise SystemExit(3)\n", "no compiler"),
        (BACKEND.replace("rglob", "glob"), "leaves toy/_backpatch/__init__.py out of the wheel"),
    ],
)
def test_a_source_build_that_fails_or_drops_the_fix_says_why(toy, backpatch, backend, words):
    sdist = write_sdist(toy.root, "1.0+ours", {**package_files("1.0"), "backend.py": backend})
    result = backpatch("build", sdist)
    assert result.status == 1
    assert words in result.err
    assert not list(toy.root.glob("dist/*"))


def test_a_release_that_needs_no_patch_is_skipped_with_a_note(toy, backpatch):
    result = backpatch("build", "toy", "--json")
    assert result.status == 0
    assert [bool(build["wheel"]) for build in result.json["builds"]] == [True, True, False]
    assert "toy 2.0: skipped" in result.err


def test_a_conflict_writes_nothing_and_does_not_stop_other_releases(toy, backpatch, tmp_path):
    drifted = write_wheel(tmp_path, "1.0+ours", {CALC: BUGGY.replace("x + 2", "2 + x")})
    result = backpatch("build", drifted, "toy==1.1")
    assert result.status == 1
    assert "double: conflict" in result.err
    assert [version_of(path).public for path in (toy.root / "dist").iterdir()] == ["1.1"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["toy==3"], "does not cover 3. It covers 1.0, 1.1, 2.0"),
        (["toy>7"], "does not cover toy>7. It covers 1.0, 1.1, 2.0"),
        (["other==1"], "has no series for 'other', only for toy"),
        (["toy=1.0"], "does not name a release"),
        (["1.0.x"], "does not name a release"),
        (["toy==1.0+cu129"], "Download that build, and give its path"),
        (["toy-1.0-py3-none-any.whl"], "is missing"),
        (["toy", "--fix", "triple"], "no fix 'triple' here. The fixes are: double"),
        (["toy==1.0", "--offline"], "is not in the cache"),
    ],
)
def test_bad_input_is_named(toy, backpatch, arguments, words):
    result = backpatch("build", *arguments)
    assert (result.status, result.out) == (2, "")
    assert words in result.err


def test_a_wheel_that_is_tampered_misnamed_or_already_patched_is_refused(
    build, backpatch, tmp_path
):
    tampered = write_wheel(tmp_path, "1.0", {CALC: BUGGY + "#\n"})
    assert "is not the published file of that name" in backpatch("build", tampered).err
    misnamed = tampered.rename(tmp_path / "toy-1.1+x-py3-none-any.whl")
    assert "is misnamed: its METADATA has 1.0" in backpatch("build", misnamed).err
    assert "is already patched" in backpatch("build", build("toy==1.0")).err


@pytest.mark.parametrize("command", ["build", "status", "export", "audit"])
@pytest.mark.parametrize("write", [write_wheel, write_sdist])
def test_a_name_alone_never_says_that_a_file_needs_nothing(toy, backpatch, command, write):
    old = write(toy.root, "1.0")
    renamed = old.rename(old.with_name(old.name.replace("1.0", "2.0+ours")))
    result = backpatch(command, renamed)
    assert result.status == 2
    assert "is misnamed" in result.err
    renamed.write_text("<html>Sign in</html>")
    assert "is not a sound wheel or sdist" in backpatch(command, renamed).err


def test_a_name_may_add_a_local_label_and_may_not_drop_one(toy, build, backpatch):
    labelled = write_wheel(toy.root, "1.0").rename("toy-1.0+ours-py3-none-any.whl")
    assert backpatch("audit", labelled).status == 1
    assert version_of(build(labelled)).local.startswith("ours.backpatch")
    bare = write_wheel(toy.root, "1.0+cpu").rename("toy-1.0-1-py3-none-any.whl")
    assert "its METADATA has 1.0+cpu" in backpatch("build", bare).err


@pytest.mark.parametrize("command", ["status", "export"])
def test_a_built_wheels_fixes_do_not_pass_for_upstreams(build, backpatch, command):
    result = backpatch(command, build("toy==1.0"))
    assert (result.status, result.out) == (2, "")
    assert "is already patched" in result.err


def test_the_project_may_go_unsaid_where_there_is_one(build):
    assert build("1.1") == build(">1.0,<2") == build("toy==1.1")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: data[:10] + data[30:],
        lambda data: b"toy/__imit__".join(data.rsplit(b"toy/__init__", 1)),
    ],
)
def test_a_damaged_directory_is_not_copied_into_a_sound_looking_wheel(toy, backpatch, damage):
    wheel = write_wheel(toy.root, "1.0+ours")
    wheel.write_bytes(damage(wheel.read_bytes()))
    result = backpatch("build", wheel)
    assert result.status == 2
    assert result.err.startswith(f"error: {wheel} is ")
    assert not list(toy.root.glob("dist/*"))


@pytest.mark.parametrize("folder", ["__pycache__/calc.cpython-311", "calc"])
def test_bytecode_that_the_wheel_ships_goes_with_its_source(toy, build, tmp_path, folder):
    cached = {f"toy/{folder}.pyc": "old", "toy/__pycache__/__init__.cpython-311.pyc": "same"}
    wheel = build(write_wheel(tmp_path, "1.0+ours", {**package_files("1.0"), **cached}))
    assert_valid(wheel)
    assert member(wheel, ".pyc") == b"same"


def test_a_fix_that_the_release_has_upstream_does_not_bring_a_skipped_one_back(toy, backpatch):
    toy.add_fix("later", {}, {"toy/a.py": "1\n"}, 'needs = ["double"]\nupstream = ">=1.1"')
    toy.add_fix("apart", {}, {"toy/b.py": "1\n"})

    (built,) = backpatch("build", "toy==1.1", "--skip", "double", "--json").json["builds"]

    assert built["skipped"] == ["double"]
    with zipfile.ZipFile(built["wheel"]) as wheel:
        assert wheel.read("toy/calc.py").decode() == package_files("1.1")["toy/calc.py"]
        assert "toy/b.py" in wheel.namelist()
