import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import backpatch_kernels

# Like vLLM, the host shows only the records of its own logger.
HOST = """
import logging, sys
logging.getLogger("host").addHandler(logging.StreamHandler(sys.stdout))
logging.getLogger("host").setLevel("INFO")
from host._backpatch.shims import announce, sparse_dcp_startup, vllm_split_count
announce.announce_fixes()
announce.announce_fixes()
assert not {"torch", "triton"} & set(sys.modules)
"""


def start_host(folder, manifest):
    bundle = folder / "host" / "_backpatch"
    shutil.copytree(Path(backpatch_kernels.__file__).parent, bundle)
    if manifest is not None:
        (bundle / "applied.json").write_text(manifest)
    output = subprocess.check_output([sys.executable, "-c", HOST], cwd=folder, text=True)
    return output.splitlines()


def test_a_bundled_copy_logs_its_fixes_once_through_the_host(tmp_path):
    manifest = {"project": "host", "release": "1.2", "revision": 3, "fixes": ["one", "two"]}
    lines = start_host(tmp_path, json.dumps(manifest))
    assert lines == ["host 1.2 is patched by backpatch: one, two (series revision 3)"]


@pytest.mark.parametrize("manifest", [None, "{", "{}", "[]"])
def test_a_missing_or_damaged_manifest_is_named_and_stops_nothing(tmp_path, manifest):
    (line,) = start_host(tmp_path, manifest)
    assert line.startswith("This build is patched by backpatch; cannot read ")
    assert "applied.json" in line
