import pytest

from backpatch_kernels.split_count import split_count


@pytest.mark.parametrize(
    ("tokens", "capture_size", "count"),
    [(1, 512, 16), (512, 512, 16), (513, 512, 0), (1, None, 0), (1, 0, 0)],
)
def test_only_a_batch_that_fits_a_full_graph_gets_the_cap(tokens, capture_size, count):
    assert split_count(tokens, cap=16, capture_size=capture_size) == count


@pytest.mark.parametrize("capture_size", [None, 8, 512])
def test_batch_invariant_mode_never_splits(capture_size):
    assert split_count(64, cap=32, capture_size=capture_size, batch_invariant=True) == 1
