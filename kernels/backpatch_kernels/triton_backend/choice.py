"""Picks the kernel and its tiling, by device, Triton version and shape."""

from __future__ import annotations

from importlib import import_module
from typing import Any, NamedTuple

import triton

from . import target
from .arguments import Spec
from .entry import make_entries
from .portable import portable_attention, portable_join
from .target import MIN_TILE, attention_tiles, padded

# Gluon's interface changes between releases. The tests compile the Hopper kernels with each.
TUNED_TRITON_VERSIONS = ("3.6", "3.7")

_attention_entry, _join_entry = make_entries(triton.jit)


class Kernel(NamedTuple):
    entry: Any
    body: Any
    options: dict[str, int]  # For the compiler.


class Choice(NamedTuple):
    spec: Spec
    programs_per_processor: int
    attention: Kernel
    join: Kernel


def has_tuned_kernels() -> bool:
    version = ".".join(map(str, target.TRITON_VERSION))
    return target.cuda_capability() == 90 and version in TUNED_TRITON_VERSIONS


def choose_kernels(problem: Spec, query_len: int, uneven: bool, plain: bool) -> Choice:
    """For requests of about ``query_len`` tokens, which differ if ``uneven``.

    ``plain`` says that the tensors start at multiples of 16 bytes, that the scale is positive, and
    that the cache is not float8.
    """
    rows = query_len * problem.GROUP
    if plain and has_tuned_kernels() and _has_vector_rows(problem):
        choice: Choice = import_module("..hopper", __name__).choose_kernels(problem, rows, uneven)
    else:
        choice = _choose_portable(problem, rows)
    spec = choice.spec
    part_rows = spec.ROWS if spec.RAGGED else min(spec.ROWS, padded(spec.GROUP))
    team = _team_size(spec, rows, uneven)
    startup = 0 if spec.SPARSE else spec.STARTUP  # Jobs of one size need no charge for starting.
    return choice._replace(spec=spec._replace(PART_ROWS=part_rows, TEAM=team, STARTUP=startup))


def _has_vector_rows(spec: Spec) -> bool:
    """Whether every row is a whole number of aligned 16-byte vectors, and fits a Hopper tile."""
    strides = (spec.K_PAGE, spec.K_SLOT, spec.K_HEAD, spec.V_PAGE, spec.V_SLOT, spec.V_HEAD)
    return (
        spec.K_COLUMN == spec.V_COLUMN == spec.Q_COLUMN == spec.OUT_COLUMN == 1
        and all(stride % (16 if spec.PACKED else 8) == 0 for stride in strides)
        and all(size % 8 == 0 for size in (spec.Q_UNIT, spec.OUT_UNIT, spec.DIM, spec.VALUE_DIM))
        and (spec.MLA or max(spec.DIM, spec.VALUE_DIM) <= 256)
    )


def _choose_portable(problem: Spec, rows: int) -> Choice:
    widest = max(problem.DIM, problem.VALUE_DIM)
    tiles = attention_tiles(rows, widest, packed=problem.PACKED)
    # Keys go in two parts whose widths are powers of two: 576 is 512 + 64, and 96 is 64 + 32.
    width = max(MIN_TILE, 1 << (problem.DIM.bit_length() - 1))
    spec = problem._replace(
        ROWS=tiles.rows,
        KEYS=tiles.keys,
        STARTUP=2,
        WIDTH=width,
        TAIL=padded(problem.DIM - width) if width < problem.DIM else 0,
        VALUE_WIDTH=padded(problem.VALUE_DIM),
        NATIVE_FP8=target.has_native_fp8(),
    )
    options = {"num_warps": tiles.warps, "num_stages": tiles.stages}
    attention = Kernel(_attention_entry, portable_attention, options)
    join = Kernel(_join_entry, portable_join, {"num_warps": 8, "num_stages": 1})
    # As many programs as stay on a multiprocessor together. A second, thinner wave is slower.
    return Choice(spec, 3 if tiles.rows * widest <= 16 * 128 else 2, attention, join)


def _team_size(spec: Spec, rows: int, uneven: bool) -> int:
    """A small team that a request's jobs keep busy."""
    if spec.PLANNED:
        return 1
    blocks = -(-rows // spec.ROWS)
    if blocks >= 16:
        return 4
    if uneven:
        blocks = -(-spec.GROUP // spec.ROWS)
    return next((size for size in (4, 3, 2, 5, 7) if blocks * spec.KV_HEADS % size == 0), 1)
