"""The FA3 kernel must compile with no diagnostic suppressed, and then work."""

from flashinfer_harness.batches import Batch, Shape
from flashinfer_harness.build import TARGETS
from flashinfer_harness.jit_checks import assert_fixes_logged_once, assert_no_stale_kernel


def test_fa3_compiles_and_gives_the_right_output(build):
    batch = Batch(Shape(query_lens=(3, 1), kv_lens=(37, 5), page_size=16))
    batch.assert_correct(build.attend(TARGETS["fa3"], batch).out)


def test_no_stale_kernel(build, stock):
    assert_no_stale_kernel(build, stock, "fa3")


def test_fixes_are_logged_once(build):
    assert_fixes_logged_once(build, ["fa2", "fa3"])
