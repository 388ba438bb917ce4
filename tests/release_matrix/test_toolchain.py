import shutil

import pytest

from flashinfer_harness import toolchain


def test_missing_tools_say_what_to_install(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    monkeypatch.setattr("sys.path", [])
    nvcc, compiler = toolchain.missing_tools()
    assert "pip install 'backpatch[nvcc]'" in nvcc
    assert "g++" in compiler


@pytest.mark.parametrize("change", ["content", "name"])
def test_a_fingerprint_follows_the_files_and_not_their_folder(tmp_path, change):
    first, second = tmp_path / "first", tmp_path / "second"
    (first / "attention").mkdir(parents=True)
    (first / "attention" / "mla.cuh").write_text("stock")
    shutil.copytree(first, second)
    assert toolchain.fingerprint(first) == toolchain.fingerprint(second)

    header = second / "attention" / "mla.cuh"
    if change == "content":
        header.write_text("fixed")
    else:
        header.rename(second / "mla.cuh")
    assert toolchain.fingerprint(first) != toolchain.fingerprint(second)
