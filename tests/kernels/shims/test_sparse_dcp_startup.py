from types import SimpleNamespace

import pytest

from backpatch_kernels.shims.sparse_dcp_startup import admit, refuse_unmerged


def config(ranks, comm="ag_rs", pcp=1):
    return SimpleNamespace(
        decode_context_parallel_size=ranks, dcp_comm_backend=comm, prefill_context_parallel_size=pcp
    )


def test_without_dcp_nothing_is_refused_or_logged():
    warnings = []
    admit(config(1, comm="ring", pcp=2), 256, warnings.append)
    refuse_unmerged(config(1), "Fused")
    assert warnings == []


@pytest.mark.parametrize("comm", ["ag_rs", "a2a"])
@pytest.mark.parametrize(("ranks", "heads"), [(2, 8), (2, 64), (8, 16)])
def test_a_supported_configuration_starts_with_a_warning(ranks, heads, comm):
    warnings = []
    admit(config(ranks, comm), heads, warnings.append)
    (warning,) = warnings
    assert "have not run on a GPU" in warning


@pytest.mark.parametrize(
    ("settings", "heads", "reason"),
    [
        (config(2), 65, "2 ranks of 65 heads gather 130, and FlashMLA takes at most 128"),
        (config(3), 16, "power of two, not 3"),
        (config(2, comm="ring"), 16, "'ring' was not checked"),
        (config(2, pcp=2), 16, "--prefill-context-parallel-size"),
        (config(4, comm="ring"), 64, "at most 128.*'ring' was not checked"),
    ],
)
def test_a_refusal_gives_every_reason(settings, heads, reason):
    with pytest.raises(NotImplementedError, match=reason):
        admit(settings, heads, pytest.fail)


def test_a_layer_that_does_not_merge_is_refused_by_name():
    with pytest.raises(NotImplementedError, match="Fused does not merge"):
        refuse_unmerged(config(2), "Fused")
