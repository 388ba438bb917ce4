"""The checks on stale memory that both tiers make."""

from __future__ import annotations

import functools
import math
from dataclasses import replace

import torch

from .batches import MlaBatch, PrefillBatch, Shape
from .build import Build, Result, release_is

MLA_BACKENDS = ["fa2", "fa3"] if release_is(">=0.2.2") else ["fa2"]

MLA_SHAPES = {
    "decode": Shape(query_lens=(1, 1), kv_lens=(37, 5), page_size=16),
    # Two blocks share each request's queries, and take the requests one after the other.
    "prefill": Shape(query_lens=(7, 3), kv_lens=(53, 19), page_size=24),
    # No page has an unused tail, so the bug cannot show.
    "page-size-1": Shape(query_lens=(1, 1), kv_lens=(21, 5), page_size=1),
}
if release_is(">=0.2.1.post2"):  # earlier planners never split a request
    _part = 256 if release_is(">=0.2.2.post1") else 512  # where the planner cuts
    MLA_SHAPES["split-kv"] = Shape(query_lens=(1,), kv_lens=(_part + 5,), page_size=64)
if release_is(">=0.2.2"):  # earlier releases give no result for an empty request
    MLA_SHAPES["padding"] = Shape(query_lens=(1, 1), kv_lens=(5, 0), page_size=16)


@functools.cache
def clean_mla(build: Build, kernel: str, shape: Shape) -> Result:
    return build.attend(kernel, MlaBatch(shape, device=build.device))


def assert_clean_mla_is_right(build: Build, kernel: str, shape: Shape) -> None:
    result = clean_mla(build, kernel, shape)
    assert result.was_split or shape != MLA_SHAPES.get("split-kv"), "the planner did not split it"
    MlaBatch(shape, device=build.device).assert_correct(result.out)


def assert_stale_nan_changes_no_mla(build: Build, kernel: str, shape: Shape) -> None:
    out = build.attend(kernel, MlaBatch(shape, stale=math.nan, device=build.device)).out
    assert_no_nan(out, "memory that no request owns")
    assert torch.equal(out, clean_mla(build, kernel, shape).out), "stale memory changed the output"
    assert_clean_mla_is_right(build, kernel, shape)


def assert_nan_stays_in_its_request(build: Build, shape: Shape) -> None:
    """Put requests whose values are NaN before those of `shape`, one for each multiprocessor.

    The planner deals out the longest first, so every block has had one by the time it gets ours.
    """
    count, length = build.multiprocessors, max(shape.kv_lens) + 192
    query_lens, kv_lens = (1,) * count + shape.query_lens, (length,) * count + shape.kv_lens
    shape = replace(shape, query_lens=query_lens, kv_lens=kv_lens)
    batch = PrefillBatch(shape, device=build.device)
    for request in range(count):
        batch.cache[(*batch.slots_of(request), 1)] = math.nan
    out = build.attend("fa3", batch).out
    assert out[:count].isnan().all(), "the overflowed requests did not run"
    assert_no_nan(out[count:], "another request")
    batch.assert_correct(out, first_token=count)


def assert_no_nan(out: torch.Tensor, source: str) -> None:
    poisoned = int(out.isnan().sum())
    assert not poisoned, f"NaN from {source} reached {poisoned} of {out.numel()} outputs"
