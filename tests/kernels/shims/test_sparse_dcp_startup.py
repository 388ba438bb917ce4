from types import SimpleNamespace

import pytest

from backpatch_kernels.shims.sparse_dcp_startup import (
    admit,
    extends,
    extends_layers,
    refuse_unmerged,
)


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
    assert "Before you rely on it" in warning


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


class Impl:
    num_heads = 32


class ImplWithSinks(Impl):
    pass


class ShardedQueries(Impl):
    use_shardq = True


def whole(parallel, hisparse=None):
    attention = SimpleNamespace(hisparse_config=hisparse)
    return SimpleNamespace(parallel_config=parallel, attention_config=attention)


@pytest.mark.parametrize(
    ("impl", "checked", "settings", "expected"),
    [
        (Impl(), Impl, whole(config(4, "a2a")), True),
        (Impl(), Impl, whole(config(1)), False),
        (Impl(), Impl, whole(config(8)), False),
        (Impl(), Impl, whole(config(2, pcp=2)), False),
        (Impl(), Impl, whole(config(2), hisparse=object()), False),
        (ImplWithSinks(), Impl, whole(config(2)), False),
        (ShardedQueries(), ShardedQueries, whole(config(2)), False),
    ],
)
def test_only_checked_configurations_lose_stocks_refusals(impl, checked, settings, expected):
    assert extends(impl, checked, settings) == expected


def test_a_builder_is_extended_only_if_all_of_its_layers_are():
    layers = {
        "ours": SimpleNamespace(impl=SimpleNamespace(dcp_extended=True)),
        "other": SimpleNamespace(impl=Impl()),
    }
    settings = SimpleNamespace(compilation_config=SimpleNamespace(static_forward_context=layers))
    assert extends_layers(settings, ["ours"])
    for names in (["ours", "other"], ["ours", "unknown"], []):
        assert not extends_layers(settings, names)
