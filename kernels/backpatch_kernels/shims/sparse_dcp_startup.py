"""Decides which sharded configurations of sparse FlashMLA may start, in vLLM 0.25 and later.

Up to 0.28, stock refuses them all with one check, which returning an LSE lifts: `admit` takes its
place. Later releases refuse some, and `extends` says where the patches lift that.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol

from .announce import announce_fixes

_MAX_HEADS = 128
_CHECKED_COMM_BACKENDS = ("ag_rs", "a2a")

_WARNING = (
    "Decode context parallelism with FLASHMLA_SPARSE comes from backpatch's fixes dcp-filter and "
    "dcp-lse, which have run on one GPU with some releases and a small random model, but not on "
    "several or with real weights. Before you rely on it, compare its output with "
    "--decode-context-parallel-size 1, as backpatch's docs/fixes/dcp-lse.md shows."
)


class ParallelConfig(Protocol):
    decode_context_parallel_size: int
    prefill_context_parallel_size: int
    dcp_comm_backend: str


def admit(config: ParallelConfig, local_heads: int, warn_once: Callable[[str], object]) -> None:
    """Refuse a sharded configuration that is unsupported, and warn of one that is supported."""
    if config.decode_context_parallel_size == 1:
        return
    problems = list(_problems(config, local_heads))
    if problems:
        raise NotImplementedError(
            f"FLASHMLA_SPARSE cannot use decode context parallelism here. {' '.join(problems)}"
        )
    warn_once(_WARNING)


def extends(impl: Any, checked_class: type, config: Any) -> bool:
    """Whether the patches serve this layer. If not, it works or is refused as in stock.

    A subclass has kernel calls of its own, and HiSparse and ShardQ have their own paths.
    """
    announce_fixes()
    return (
        config.parallel_config.decode_context_parallel_size > 1
        and not any(_problems(config.parallel_config, impl.num_heads))
        and type(impl) is checked_class
        and getattr(config.attention_config, "hisparse_config", None) is None
        and not getattr(impl, "use_shardq", False)
    )


def extends_layers(config: Any, names: Iterable[str]) -> bool:
    """The same for a metadata builder, by what its layers recorded as `dcp_extended`."""
    layers = config.compilation_config.static_forward_context
    impls = [getattr(layers.get(name), "impl", None) for name in names]
    return bool(impls) and all(getattr(impl, "dcp_extended", False) for impl in impls)


def _problems(config: ParallelConfig, local_heads: int) -> Iterator[str]:
    ranks = config.decode_context_parallel_size
    if ranks * local_heads > _MAX_HEADS:
        yield (
            f"{ranks} ranks of {local_heads} heads gather {ranks * local_heads}, and FlashMLA "
            f"takes at most {_MAX_HEADS} heads: lower --decode-context-parallel-size or raise "
            "--tensor-parallel-size."
        )
    if ranks & (ranks - 1):
        yield (
            f"vLLM's default merge needs a number of ranks that is a power of two, not {ranks}: "
            "change --decode-context-parallel-size."
        )
    if config.dcp_comm_backend not in _CHECKED_COMM_BACKENDS:
        yield (
            f"The communication back end {config.dcp_comm_backend!r} was not checked: set "
            f"--dcp-comm-backend to {' or '.join(_CHECKED_COMM_BACKENDS)}."
        )
    if config.prefill_context_parallel_size > 1:
        yield (
            "It was not checked together with prefill context parallelism: set "
            "--prefill-context-parallel-size to 1."
        )


def refuse_unmerged(config: ParallelConfig, layer: str) -> None:
    """For a layer that calls `forward_mqa` itself, and neither gathers heads nor merges ranks."""
    if config.decode_context_parallel_size > 1:
        raise NotImplementedError(
            f"{layer} does not merge attention across ranks, so it cannot use decode context "
            "parallelism. Drop --model-class-overrides to get vLLM's default model class, or set "
            "--decode-context-parallel-size to 1."
        )
