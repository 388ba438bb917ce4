"""The FA3 kernel must compile with no diagnostic hidden, and then work."""

from flashinfer_harness.batches import MlaBatch, Shape
from flashinfer_harness.jit_checks import assert_fixes_logged_once, assert_no_stale_kernel


def test_fa3_compiles_where_cuda_headers_are_not_system_headers(build):
    build.compile_strictly(build.module(MlaBatch, "fa3"))


def test_fa3_gives_the_right_output(build):
    """Stock passes too, compiled as torch compiles it with a toolkit in the usual layout."""
    batch = MlaBatch(Shape(query_lens=(3, 1), kv_lens=(37, 5), page_size=16))
    batch.assert_correct(build.attend("fa3", batch).out)


def test_no_stale_kernel(build, stock):
    assert_no_stale_kernel(build, stock, lambda each: each.module(MlaBatch, "fa3"))


def test_fixes_are_logged_once(build):
    assert_fixes_logged_once(build, MlaBatch, ["fa2", "fa3"])
