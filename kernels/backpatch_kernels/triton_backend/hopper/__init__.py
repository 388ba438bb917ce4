"""Attention tuned for Hopper GPUs, in Gluon. Only ``choice`` imports it, where it can compile.

Each program is one multiprocessor's worth of warp groups with different roles, which hand tiles to
each other through shared memory. Keys arrive by masked asynchronous copies. Those fill with zeros,
so what a request does not own never reaches the tensor cores, whatever the page size.

A wait on the barrier that the copies signal is all that precedes a product, as in FlashAttention 3.
A proxy fence is used only after ordinary stores.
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

_entry, _join_entry = make_entries(gluon.jit)
_JOIN = Kernel(_join_entry, hopper_join, {"num_warps": 8, "launch_pdl": True})

# Of the 227 KB of shared memory, what tiles may take.
_TILE_BYTES = 224 * 1024
# Three warp groups share 64K registers. Each then asks for what its role needs.
_OPTIONS = {"num_warps": 4, "maxnreg": 168}


def choose_kernels(problem: Spec, rows: int, uneven: bool) -> Choice:
    """For requests of about ``rows`` query rows on each KV head."""
    if problem.MLA:
        spec = problem._replace(
            ROWS=64,
            KEYS=64,
            STAGES=3,
            STARTUP=1,
            WIDTH=LATENT_DIM,
            TAIL=ROPE_DIM,
            VALUE_WIDTH=LATENT_DIM,
        )
        return Choice(spec, 1, Kernel(_entry, mla_attention, _OPTIONS), _JOIN)

    width, value_width = (max(64, padded(dim)) for dim in (problem.DIM, problem.VALUE_DIM))
    # An uneven batch with tokens to spare may well hold a chunk of a prefill.
    block_rows = 128 if rows > 64 or (uneven and rows > 4 * problem.GROUP) else 64
    keys = 128 if max(width, value_width) <= 128 else 64
    stages = (_TILE_BYTES - 2 * block_rows * width) // (2 * keys * (width + value_width))
    spec = problem._replace(
        ROWS=block_rows,
        KEYS=keys,
        STAGES=min(stages, 4),
        STARTUP=1,
        WIDTH=width,
        VALUE_WIDTH=value_width,
    )
    return Choice(spec, 1, Kernel(_entry, grouped_attention, _OPTIONS), _JOIN)
