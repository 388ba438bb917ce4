"""Builds from source of a patch to compiled code. The back ends copy where others compile."""

import shutil
import zipfile

import pytest

from tests.tools.toy import BACKEND, package_files, write_sdist, write_wheel

SOURCE = "toy/fast.c"
LINUX = "py3-none-linux_x86_64"


def backend(step):
    start = '    metadata = pathlib.Path("PKG-INFO")'
    return BACKEND.replace(start, f"    {step}\n{start}").replace("py3-none-any", LINUX)


COMPILES = backend('__import__("shutil").copy("toy/fast.c", "toy/fast.so")')


@pytest.fixture
def native(toy):
    def release(text, patched=SOURCE):
        (toy.index / "toy-1.0-py3-none-any.whl").unlink()
        files = {**package_files("1.0"), SOURCE: "old\n", "toy/fast.pyx": "old\n"}
        write_wheel(toy.index, "1.0", {**files, "toy/fast.so": "old\n"}, LINUX)
        write_sdist(toy.index, "1.0", {**files, "backend.py": text})
        toy.relock()
        toy.add_fix("fast", {patched: "old\n"}, {patched: "new\n"})

    return release


def build(backpatch, *arguments):
    return backpatch("build", "toy==1.0", "--from-source", *arguments)


def test_a_compiled_fix_passes_the_audit_even_if_its_source_is_shipped(native, backpatch, toy):
    native(COMPILES)
    wheel = build(backpatch).out.strip()
    with zipfile.ZipFile(wheel) as archive:
        assert archive.read("toy/fast.so") == b"new\n"
    assert backpatch("audit", wheel).status == 0
    shutil.unpack_archive(wheel, "site", "zip")
    assert backpatch("apply", "site").out.count("built into the installed wheel") == 2
    toy.edit_series("revision = 3", "revision = 4")
    assert "to mend: backpatch build toy==1.0 --from-source" in backpatch("audit", wheel).out


def test_an_extension_that_the_build_gave_up_on_is_an_error(native, backpatch, toy):
    native(backend('print("no compiler, so no speed-ups")'))
    result = build(backpatch)
    assert result.status == 1
    assert f"did not compile the patched {SOURCE}" in result.err
    assert "no speed-ups" in result.err
    assert not list(toy.root.glob("dist/*"))


def test_cython_source_needs_cython(native, backpatch):
    native(COMPILES, "toy/fast.pyx")
    assert "ran without Cython and took the sdist's toy/fast.c" in build(backpatch).err


def test_a_patched_file_is_newer_than_what_was_generated_from_it(native, backpatch):
    gap = 'os.stat("toy/fast.c").st_mtime - os.stat("toy/fast.pyx").st_mtime'
    native(backend(f'assert {gap} > 2; open("toy/fast.so", "w").close()'))
    assert build(backpatch).status == 0


def test_a_build_is_never_passed_off_as_another_machines(native, backpatch):
    native(COMPILES)
    result = build(backpatch, "--platform", "linux_aarch64")
    assert (result.status, result.out) == (2, "")
    assert "does not suit --platform linux_aarch64" in result.err


def test_the_back_ends_warnings_stay_out_of_the_output(native, backpatch):
    native(COMPILES + "\nimport warnings\nwarnings.warn('use SPDX')\n")
    assert build(backpatch).status == 0  # a warning would be an error here


def test_status_turns_to_the_sdist_where_the_wheel_is_smaller(native, backpatch):
    native(COMPILES + f"# {7**3000}\n")
    result = backpatch("status", "toy==1.0")
    assert result.status == 0
    assert "fast: applies: only with --from-source" in result.out
    assert backpatch("status", "toy==1.0", "--platform", "linux_x86_64").status == 1
