"""The native operators that a step reaches. They record their arguments and really compute."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from math import ceil
from typing import Any

import torch
from torch import Tensor

import backpatch_kernels as kernels

from .planning import Problem
from .spans import Span, attend_in_splits, slots_of

# vLLM's wrappers pass everything by position. Later releases append arguments.
_SCHEDULER = (
    "batch max_query_len max_kv_len heads kv_heads dim value_dim dtype kv_lens query_starts "
    "kv_starts _ _ _ page_size _ causal window_left window_right _ num_splits"
)
_FORWARD_3 = (
    "q k v _ _ q_latent out query_starts kv_starts _ _ kv_lens max_query_len max_kv_len table "
    "_ _ _ _ _ _ _ _ scale causal window_left window_right _ _ plan num_splits"
)
_FORWARD_2 = (
    "q k v out query_starts kv_starts kv_lens _ table _ max_query_len max_kv_len _ scale _ "
    "causal window_left window_right _ _ num_splits"
)


class WorkspaceOverrun(Exception):
    """A GPU would reach past the kernel's partial results: an illegal memory access."""


class PlanRejected(Exception):
    """FlashAttention's own check of the scheduler metadata's shape fails."""


@dataclass(frozen=True)
class Call:
    operator: str
    num_splits: int
    arguments: tuple[object, ...]  # Comparable: index tensors by value, the others by shape.


class _Log(threading.local):
    def __init__(self) -> None:
        self.calls: list[Call] = []


_log = _Log()


def take_calls() -> list[Call]:
    """Return and forget the calls that this thread has made."""
    calls, _log.calls = _log.calls, []
    return calls


def install() -> None:
    operators: Any = torch.ops
    operators._vllm_fa3_C.get_scheduler_metadata = _schedule
    operators._vllm_fa3_C.fwd = _forward_3
    operators._vllm_fa2_C.varlen_fwd = _forward_2
    operators._C.merge_attn_states = _merge
    operators._C_cache_ops.reshape_and_cache_flash = _write_cache


def _comparable(value: object) -> object:
    if not isinstance(value, Tensor):
        return value
    return (value.shape, value.dtype) if value.is_floating_point() else value.tolist()


def _record(operator: str, names: str, values: Sequence[object]) -> dict[str, Any]:
    args: dict[str, Any] = dict(zip(names.split(), values))
    _log.calls.append(Call(operator, args["num_splits"] or 0, tuple(map(_comparable, values))))
    return args


def _problem(args: dict[str, Any], heads: int, kv_heads: int, value_dim: int) -> Problem:
    kv_lens = args["kv_starts"].diff() if args["kv_lens"] is None else args["kv_lens"]
    return Problem(
        query_lens=args["query_starts"].diff().tolist(),
        kv_lens=kv_lens.tolist(),
        max_query_len=args["max_query_len"],
        max_kv_len=args["max_kv_len"],
        heads=heads,
        kv_heads=kv_heads,
        value_dim=value_dim,
        window=args["window_left"] if args["window_left"] >= 0 else None,
    )


def _kernel_problem(args: dict[str, Any]) -> Problem:
    return _problem(args, args["q"].shape[1], *args["v"].shape[-2:])


def _schedule(*values: object) -> Tensor:
    """Return a semaphore, and then each request's splits unless splitting is off."""
    args = _record("scheduler", _SCHEDULER, values)
    problem = _problem(args, args["heads"], args["kv_heads"], args["value_dim"])
    plan = [] if args["num_splits"] == 1 else problem.plan(args["num_splits"])
    return torch.tensor([0, *plan], dtype=torch.int32)


def _forward_3(*values: object) -> tuple[Tensor, Tensor, None, None]:
    args = _record("kernel", _FORWARD_3, values)
    problem, num_splits, metadata = _kernel_problem(args), args["num_splits"], args["plan"]
    requests = len(problem.kv_lens)
    if metadata is not None and len(metadata) != (1 if num_splits == 1 else 1 + requests):
        raise PlanRejected(
            f"scheduler_metadata must have shape (metadata_size): it is {len(metadata)} long, "
            f"for {requests} requests and num_splits={num_splits}"
        )
    allocated = problem.split_limit(num_splits)
    if allocated == 1:  # The kernel that does not split ignores the plan's counts.
        plan = [1] * requests
    else:
        plan = problem.plan(num_splits) if metadata is None else metadata[1:].tolist()
    # The kernel writes, and the combine step reads, one part of the workspace per planned split.
    if max(plan) > allocated:
        raise WorkspaceOverrun(
            f"the plan has {max(plan)} splits, but the kernel got num_splits={num_splits} "
            f"and allocated {allocated}"
        )
    return *_attention(args, problem, plan), None, None


def _forward_2(*values: object) -> tuple[Tensor, Tensor]:
    if values[6] is not None:  # With lengths, the wrapper's key offsets are uninitialised memory.
        values = (*values[:5], None, *values[6:])
    args = _record("kernel", _FORWARD_2, values)
    problem = _kernel_problem(args)
    return _attention(args, problem, [1] * len(problem.kv_lens))


def _attention(args: dict[str, Any], problem: Problem, plan: list[int]) -> tuple[Tensor, Tensor]:
    q, caches, slots = _operands(args, problem)
    splits = [_spans(problem, plan, split, causal=args["causal"]) for split in range(max(plan))]
    out, lse = attend_in_splits(q, caches, slots, splits, args["scale"])
    out = out.to(q.dtype) if args["out"] is None else args["out"].copy_(out)
    return out, lse.T.clone(memory_format=torch.contiguous_format)


def _operands(args: dict[str, Any], problem: Problem) -> tuple[Tensor, list[Tensor], list[Tensor]]:
    q, k, v, table = args["q"], args["k"], args["v"], args["table"]
    if table is None:
        return q, [k, v], list(torch.arange(len(k)).split_with_sizes(problem.kv_lens))
    slots = [slots_of(pages, k.shape[1], n) for pages, n in zip(table, problem.kv_lens)]
    k, v = k.flatten(0, 1), v.flatten(0, 1)
    if args.get("q_latent") is None:
        return q, [k, v], slots
    return torch.cat([args["q_latent"], q], -1), [torch.cat([v, k], -1).squeeze(1)], slots


def _spans(problem: Problem, plan: list[int], split: int, *, causal: bool) -> list[Span]:
    """What each query sees of one split, which is a run of whole blocks of keys."""
    block, spans = problem.tile[1], []
    reach = problem.max_kv_len if problem.window is None else problem.window
    for request, (queries, keys) in enumerate(zip(problem.query_lens, problem.kv_lens)):
        first = max(keys - queries - reach, 0) // block * block
        size = ceil((keys - first) / (block * plan[request])) * block
        start, stop = first + split * size, min(first + (split + 1) * size, keys)
        spans += [
            Span(request, max(start, at - reach), min(stop, at + 1) if causal else stop)
            for at in range(keys - queries, keys)
        ]
    return spans


def _merge(
    out: Tensor,
    _lse: None,
    first: Tensor,
    first_lse: Tensor,
    second: Tensor,
    second_lse: Tensor,
    *_: object,
) -> None:
    lses = torch.stack([first_lse.T, second_lse.T])
    out.copy_(kernels.merge_states(torch.stack([first, second]), lses)[0])


def _write_cache(
    k: Tensor, v: Tensor, k_cache: Tensor, v_cache: Tensor, slots: Tensor, *_: object
) -> None:
    owned = slots >= 0
    k_cache.flatten(0, 1)[slots[owned]] = k[owned]
    v_cache.flatten(0, 1)[slots[owned]] = v[owned]


def correct_shard(
    out: Tensor, lses: Tensor, rank: int, *_: object, **__: object
) -> tuple[Tensor, Tensor]:
    """vLLM's Triton kernel that weights one DCP rank's output, so that the ranks' sum is right."""
    outs = out.new_zeros(len(lses), *out.shape)
    outs[rank] = out
    return kernels.merge_states(outs, lses)
