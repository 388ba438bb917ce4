"""What shared memory held before must not reach the output of FA3 paged prefill."""

import math
from unittest import mock

import pytest
import torch

from flashinfer_harness.batches import PrefillBatch, Shape
from flashinfer_harness.build import release_is
from flashinfer_harness.jit_checks import assert_fixes_logged_once, assert_no_stale_kernel
from flashinfer_harness.stale_memory import assert_nan_stays_in_its_request, assert_no_nan

TILE = 96
# The other releases look up a whole tile of the page list, even past its end. 0.2.5 must not start.
SPARE = 0 if release_is("==0.2.5") else TILE
# The kernel sees only a list of tokens, whatever the page size.
SHAPES = {
    "one-tile": Shape((3, 1), (37, 5), page_size=1, heads=1, spare_entries=SPARE),
    "three-tiles": Shape((2,), (2 * TILE + 8,), page_size=1, heads=2, spare_entries=SPARE),
    "whole-tile": Shape((2,), (TILE,), page_size=1, heads=1),  # the bug cannot show
}


@pytest.mark.parametrize("shape", SHAPES)
def test_nan_left_by_an_earlier_kernel_changes_nothing(build, shape):
    batch = PrefillBatch(SHAPES[shape])
    clean = build.attend("fa3", batch).out
    batch.assert_correct(clean)
    out = build.attend("fa3", PrefillBatch(SHAPES[shape], stale=math.nan)).out
    assert_no_nan(out, "stale shared memory")
    assert torch.equal(out, clean), "stale memory changed the output"


def test_nan_stays_in_its_request(build):
    assert_nan_stays_in_its_request(build, SHAPES["one-tile"])


def standard_module(build):
    return build.module(PrefillBatch, "fa3")


def module_of_a_custom_variant(build):
    types = [torch.half, torch.half, torch.half, torch.int32]

    def load(flashinfer):
        generate = flashinfer.jit.gen_customize_batch_prefill_module
        generate("fa3", "ours", *types, 128, 128, [], [], [], [], "Ours", "").plan()

    return build.modules_for(load)[0]


if release_is("==0.2.5"):  # other releases' builds leave this kernel and its name alone

    @pytest.mark.parametrize("module_of", [standard_module, module_of_a_custom_variant])
    def test_no_stale_kernel(build, stock, module_of):
        assert_no_stale_kernel(build, stock, module_of)

    def test_a_prebuilt_kernel_is_not_used_in_place_of_the_fix(build, stock):
        """A wheel built ahead of time holds stock's kernel under stock's name."""
        name = standard_module(stock).directory.name
        prebuilt = {"has_prebuilt_ops": True, "prebuilt_ops_uri": {name}}
        with (
            mock.patch.multiple(build.package.prefill, _batch_prefill_sm90_modules={}, **prebuilt),
            mock.patch.object(torch.ops, "flashinfer_kernels_sm90", create=True) as kernels,
        ):
            batch = PrefillBatch(SHAPES["one-tile"])
            build.modules_for(lambda package: batch.plan(package, "fa3", torch.empty(0)))
        is_patched = any(build.headers.rglob("applied.json"))
        assert not (is_patched and kernels.mock_calls), "the patched build runs the prebuilt kernel"

    def test_fixes_are_logged_once(build):
        assert_fixes_logged_once(build, PrefillBatch, ["fa3"])
