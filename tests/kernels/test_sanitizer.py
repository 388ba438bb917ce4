"""Small calls under compute-sanitizer. Run as a module, this file makes one kind of them."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch

from backpatch_kernels.triton_backend import choice, compiled
from tests.kernels.cases import make_batch
from tests.kernels.test_attention_sparse import check, make_inputs


def sparse(packed, heads):
    slots = torch.randint(-9, 330, (3, 700), dtype=torch.int32)
    check(*make_inputs(slots, packed, heads=heads), slots, "triton")


CALLS = {
    "decode": lambda: make_batch([2100, 0, 5], heads=6, dim=128).check("triton"),
    "prefill": lambda: make_batch([700, 5], [90, 1], heads=6, dim=128).check("triton"),
    "mla": lambda: make_batch([900, 0, 70], [2, 1, 3], mla=True, heads=20).check("triton"),
    "sparse": lambda: sparse(False, 40),
    "packed": lambda: sparse(True, 40),
    "narrow": lambda: make_batch([900, 0, 70], mla=True, heads=12).check("triton"),
    "narrow packed": lambda: sparse(True, 20),
}


pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() and shutil.which("compute-sanitizer")),
    reason="needs a GPU and compute-sanitizer",
)
HOPPER = Path(choice.__file__).with_name("hopper")


def sanitize(tool, *arguments):
    ours = ["--kernel-name=kns=attention_kernel", "--kernel-name=kns=join_kernel"]
    calls = [sys.executable, "-m", "tests.kernels.test_sanitizer", *arguments]
    return subprocess.check_output(
        ["compute-sanitizer", f"--tool={tool}", "--print-limit=0", *ours, *calls],
        cwd=Path(__file__).parents[2],
        # Otherwise a stray access could land in another tensor of torch's pool.
        env={**os.environ, "PYTORCH_NO_CUDA_MEMORY_CACHING": "1"},
        text=True,
    )


@pytest.mark.parametrize("kind", [*CALLS, "portable"])
def test_no_access_strays(kind):
    assert "ERROR SUMMARY: 0 errors" in sanitize("memcheck", kind)


def test_the_portable_kernels_have_no_race():
    assert "SUMMARY: 0 hazards" in sanitize("racecheck", "portable")


def is_ordered_by_a_barrier(file, line):
    """Two kinds of store that racecheck reports in a kernel whose warp groups have roles.

    One is a message, from the MLA scorer or the loader: its readers meet at a barrier, and then
    one thread signals for all. The other is Triton's own hand-over to the warp groups, which has
    barriers on both sides and is put down to the line that starts a kernel's body.
    """
    folder = HOPPER if (HOPPER / file).exists() else HOPPER.parent
    source = (folder / file).read_text().splitlines()[int(line) - 1].strip()
    return source.startswith(
        (
            "shared.message.store(",
            "box.words.store(",
            "BODY(",
            "def mla_at",
            "def grouped_at",
            "gl.warp_specialize(",
        )
    )


@pytest.mark.parametrize("kind", CALLS)
def test_the_tuned_kernels_have_no_other_race(kind):
    report = sanitize("racecheck", kind)
    assert "RACECHECK SUMMARY" in report
    stores = re.findall(r"Write access at \S+(?: in (\S+):(\d+))?", report)
    assert all(file and is_ordered_by_a_barrier(file, line) for file, line in stores), report


if __name__ == "__main__":
    compiled.count_processors = lambda _: 3  # So that a program has several jobs of several tiles.
    torch.manual_seed(0)
    kinds = sys.argv[1:]
    if kinds == ["portable"]:
        choice.has_tuned_kernels, kinds = lambda: False, CALLS
    with torch.device("cuda"):
        for kind in kinds:
            CALLS[kind]()
