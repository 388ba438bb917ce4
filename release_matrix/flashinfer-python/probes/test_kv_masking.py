"""NaN in memory that no request owns must not change the output of batch MLA."""

import functools
import math
import os

import pytest
import torch
from packaging.specifiers import SpecifierSet

from flashinfer_harness.batches import Batch, Shape
from flashinfer_harness.build import TARGETS
from flashinfer_harness.jit_checks import assert_fixes_logged_once, assert_no_stale_kernel
from flashinfer_harness.toolchain import CompileError


def release_is(specifier):
    return os.environ["BACKPATCH_RELEASE"] in SpecifierSet(specifier)


BACKENDS = ["fa2", "fa3"] if release_is(">=0.2.2") else ["fa2"]
KERNELS = [name for name, target in TARGETS.items() if target.backend in BACKENDS]

SHAPES = {
    "decode": Shape(query_lens=(1, 1), kv_lens=(37, 5), page_size=16),
    # Two blocks share each request's queries, and take the requests one after the other.
    "prefill": Shape(query_lens=(7, 3), kv_lens=(53, 19), page_size=24),
    # No page has an unused tail, so the bug cannot show.
    "page-size-1": Shape(query_lens=(1, 1), kv_lens=(21, 5), page_size=1),
}
if release_is(">=0.2.1.post2"):  # earlier planners never split a request
    part = 256 if release_is(">=0.2.2.post1") else 512  # where the planner cuts
    SHAPES["split-kv"] = Shape(query_lens=(1,), kv_lens=(part + 5,), page_size=64)
if release_is(">=0.2.2"):  # earlier releases give no result for an empty request
    SHAPES["padding"] = Shape(query_lens=(1, 1), kv_lens=(5, 0), page_size=16)

CASES = [(kernel, shape) for kernel in KERNELS for shape in SHAPES]


@functools.cache
def compile_kernel(build, backend):
    try:
        build.compile(backend)
    except CompileError as error:
        # That is hopper-compile's bug, and its probe allows no such thing. This one looks past it.
        if not (release_is("==0.2.2.*") and "explicit type is missing" in str(error)):
            raise
        build.compile(backend, "--diag-warn=260")


def attend(build, kernel, shape, stale):
    compile_kernel(build, TARGETS[kernel].backend)
    result = build.attend(TARGETS[kernel], Batch(SHAPES[shape], stale=stale))
    assert result.was_split or shape != "split-kv", "the planner did not split the request"
    return result.out


@functools.cache
def clean_output(build, kernel, shape):
    return attend(build, kernel, shape, stale=0.0)


@pytest.mark.parametrize(
    ("kernel", "shape"),
    # That tile is small-tile-load's bug. The next test still checks its values once it is fixed.
    [case for case in CASES if not (release_is("==0.2.1") and case[0] == "fa2-tile16")],
)
def test_clean_memory_gives_the_right_output(build, kernel, shape):
    Batch(SHAPES[shape]).assert_correct(clean_output(build, kernel, shape))


@pytest.mark.parametrize(("kernel", "shape"), CASES)
def test_stale_nan_changes_nothing(build, kernel, shape):
    """NaN fills the cache's unowned slots, shared memory and the workspace."""
    out = attend(build, kernel, shape, stale=math.nan)
    poisoned = int(out.isnan().sum())
    assert not poisoned, (
        f"NaN from memory that no request owns reached {poisoned} of {out.numel()} outputs"
    )
    assert torch.equal(out, clean_output(build, kernel, shape)), "stale memory changed the output"
    Batch(SHAPES[shape]).assert_correct(out)


@pytest.mark.parametrize("backend", BACKENDS)
def test_no_stale_kernel(build, stock, backend):
    assert_no_stale_kernel(build, stock, backend)


def test_fixes_are_logged_once(build):
    assert_fixes_logged_once(build, BACKENDS)
