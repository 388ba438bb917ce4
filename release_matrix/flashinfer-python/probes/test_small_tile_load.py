"""The 16-row KV tile, which sm_86 and sm_89 get, must compute attention like the larger ones."""

import pytest

from flashinfer_harness.batches import MlaBatch, Shape
from flashinfer_harness.jit_checks import assert_fixes_logged_once, assert_no_stale_kernel


@pytest.mark.parametrize("kernel", ["fa2-tile16", "fa2-tile32", "fa2-tile64"])
def test_every_tile_gives_the_right_output(build, kernel):
    batch = MlaBatch(Shape(query_lens=(3, 1), kv_lens=(37, 5), page_size=16))
    batch.assert_correct(build.attend(kernel, batch).out)


def test_no_stale_kernel(build, stock):
    assert_no_stale_kernel(build, stock, lambda each: each.module(MlaBatch, "fa2"))


def test_fixes_are_logged_once(build):
    assert_fixes_logged_once(build, MlaBatch, ["fa2"])
