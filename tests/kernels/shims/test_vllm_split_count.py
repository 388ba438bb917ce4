from types import SimpleNamespace

import pytest

from backpatch_kernels.shims.vllm_split_count import batch_split_count


@pytest.mark.parametrize(
    ("tokens", "planned", "count"), [(512, True, 16), (513, True, 0), (512, False, 0)]
)
def test_full_graphs(tokens, planned, count):
    builder = SimpleNamespace(use_full_cuda_graph=True, max_num_splits=16, max_cudagraph_size=512)
    assert batch_split_count(builder, tokens, planned=planned) == count


@pytest.mark.parametrize(
    ("full_graphs", "planned"), [(False, True), (True, False)], ids=["piecewise", "fa2"]
)
def test_a_builder_that_never_sets_its_capture_size(full_graphs, planned):
    builder = SimpleNamespace(use_full_cuda_graph=full_graphs, max_num_splits=0)
    assert batch_split_count(builder, 1, planned=planned) == 0
