from types import SimpleNamespace

import pytest
import torch

from backpatch_kernels.shims.vllm_dcp_graphs import ContextLengths, warn_if_dcp_is_captured


@pytest.mark.parametrize(
    ("world_size", "full_graphs", "warnings"), [(2, True, 1), (2, False, 0), (1, True, 0)]
)
def test_warns_once_and_only_for_dcp_in_full_graphs(caplog, world_size, full_graphs, warnings):
    warn_if_dcp_is_captured.cache_clear()
    for _ in range(2):
        warn_if_dcp_is_captured(world_size, full_graphs)
    assert [record.levelname for record in caplog.records] == ["WARNING"] * warnings
    assert caplog.text.count("PIECEWISE") == warnings


def context_lengths(ranks, *, full_graphs):
    graphs = SimpleNamespace(has_full_cudagraphs=lambda: full_graphs)
    config = SimpleNamespace(
        compilation_config=SimpleNamespace(cudagraph_mode=graphs, max_cudagraph_capture_size=4),
        parallel_config=SimpleNamespace(decode_context_parallel_size=ranks),
        scheduler_config=SimpleNamespace(max_num_seqs=3),
    )
    return ContextLengths(config, torch.device("cpu"))


def test_a_graph_sees_a_later_step_and_zeros_for_its_padding():
    lengths = context_lengths(2, full_graphs=True)
    captured = lengths.hold(torch.tensor([1, 1, 1, 1]))
    assert lengths.hold(torch.tensor([7, 9])).tolist() == [7, 9]
    assert captured.tolist() == [7, 9, 0, 0]
    for step in ([2, 3, 4], [5], [6], [], [8, 8]):
        lengths.hold(torch.tensor(step))
        assert captured.tolist() == [*step, 0, 0, 0, 0][:4]


@pytest.mark.parametrize(("ranks", "full_graphs"), [(1, True), (2, False)])
def test_without_captured_dcp_nothing_is_copied(ranks, full_graphs):
    step = torch.tensor([7, 9])
    assert context_lengths(ranks, full_graphs=full_graphs).hold(step) is step
