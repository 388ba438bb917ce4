import pytest

from backpatch_kernels.shims.vllm_dcp_graphs import warn_if_dcp_is_captured


@pytest.mark.parametrize(
    ("world_size", "full_graphs", "warnings"), [(2, True, 1), (2, False, 0), (1, True, 0)]
)
def test_warns_once_and_only_for_dcp_in_full_graphs(caplog, world_size, full_graphs, warnings):
    warn_if_dcp_is_captured.cache_clear()
    for _ in range(2):
        warn_if_dcp_is_captured(world_size, full_graphs)
    assert [record.levelname for record in caplog.records] == ["WARNING"] * warnings
    assert caplog.text.count("PIECEWISE") == warnings
