"""Attention tuned for Hopper GPUs, in Gluon. Only ``choice`` imports it, where it can compile.

Keys arrive in shared memory by masked asynchronous copies. Those fill with zeros, so what a request
does not own never reaches the tensor cores, whatever the page size.

A wait for the copies is all that precedes a product, as in FlashAttention 3. A proxy fence is used
only after ordinary stores.
"""

from __future__ import annotations

from triton.experimental import gluon

from ...mla_rows import LATENT_DIM, ROPE_DIM
from ..arguments import Spec
from ..choice import Choice, Kernel
from ..entry import make_entries
from ..target import padded
from .grouped import grouped_attention
from .join import hopper_join
from .mla import mla_attention
from .narrow import narrow_attention

_entry, _join_entry = make_entries(gluon.jit)
_JOIN = Kernel(_join_entry, hopper_join, {"num_warps": 8, "maxnreg": 64, "launch_pdl": True})

# Of the 227 KB of shared memory, what tiles may take.
_TILE_BYTES = 224 * 1024


def choose_kernels(problem: Spec, rows: int, uneven: bool) -> Choice:
    """For requests of about ``rows`` query rows on each KV head."""
    problem = problem._replace(PTX=True)
    if not problem.MLA:
        return _choose_grouped(problem, rows, uneven)
    spec = problem._replace(KEYS=64, WIDTH=LATENT_DIM, TAIL=ROPE_DIM, VALUE_WIDTH=LATENT_DIM)
    if problem.SPARSE and rows <= 32 and not problem.PEAKS:
        # Two programs on a multiprocessor: one gathers while the other works.
        spec = spec._replace(ROWS=padded(rows), STAGES=1)
        return Choice(spec, 2, Kernel(_entry, narrow_attention, {"num_warps": 4}), _JOIN)
    # Under a plan, the rows may be those of any number of tokens.
    if not problem.SPARSE and rows <= 16 and not uneven and not problem.PLANNED:
        spec = spec._replace(ROWS=16, STAGES=2)
        return Choice(spec, 1, Kernel(_entry, narrow_attention, {"num_warps": 4}), _JOIN)
    spec = spec._replace(ROWS=64, STAGES=3, SPANS=2)
    return Choice(spec, 1, _with_roles(mla_attention, 3), _JOIN)


def _choose_grouped(problem: Spec, rows: int, uneven: bool) -> Choice:
    width, value_width = (max(64, padded(dim)) for dim in (problem.DIM, problem.VALUE_DIM))
    if rows > 256 and width == value_width == 64:
        groups = 3  # The products are so short that two softmaxes leave the tensor cores idle.
    elif rows > 64 or (uneven and rows > 4 * problem.GROUP):
        groups = 2  # An uneven batch with tokens to spare may well hold a chunk of a prefill.
    else:
        groups = 1
    keys = 128 if max(width, value_width) <= 128 else 64
    stages = (_TILE_BYTES - 2 * 64 * groups * width) // (2 * keys * (width + value_width))
    spec = problem._replace(
        ROWS=64 * groups,
        KEYS=keys,
        STAGES=min(stages, 4),
        STARTUP=groups,
        WIDTH=width,
        VALUE_WIDTH=value_width,
    )
    return Choice(spec, 1, _with_roles(grouped_attention, max(groups + 1, 3)), _JOIN)


def _with_roles(body: object, warp_groups: int) -> Kernel:
    """The groups start with equal shares of the registers. Each then asks for what it needs."""
    return Kernel(_entry, body, {"num_warps": 4, "maxnreg": 512 // warp_groups // 8 * 8})
