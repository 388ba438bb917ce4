"""A row of an MLA cache, as 576 16-bit values or in DeepSeek's 656-byte ``fp8_ds_mla`` form.

The whole row is the key. Its first 512 values, the latent part, are also the value. The packed
form holds the latent part as e4m3 bytes, then a float32 scale for each 128 of them, then the 64
rotary values in bfloat16.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .checks import FLOATS, expect_tensor

LATENT_DIM = 512
ROPE_DIM = 64
ROW_DIM = LATENT_DIM + ROPE_DIM

SCALE_GROUP = 128
SCALES = LATENT_DIM // SCALE_GROUP
ROPE_OFFSET = LATENT_DIM + 4 * SCALES
PACKED_BYTES = ROPE_OFFSET + 2 * ROPE_DIM


def pack_fp8_rows(rows: Tensor) -> Tensor:
    """Quantise ``[..., 576]`` floats to ``[..., 656]`` uint8."""
    _expect_rows("rows", rows, FLOATS, ROW_DIM)
    groups = rows[..., :LATENT_DIM].float().reshape(*rows.shape[:-1], SCALES, SCALE_GROUP)
    scales = groups.abs().amax(-1) / torch.finfo(torch.float8_e4m3fn).max
    scales = scales.clamp_min(torch.finfo(torch.float32).tiny)
    latent = (groups / scales[..., None]).flatten(-2).to(torch.float8_e4m3fn)
    rope = rows[..., LATENT_DIM:].to(torch.bfloat16)
    return torch.cat([part.contiguous().view(torch.uint8) for part in (latent, scales, rope)], -1)


def unpack_fp8_rows(packed: Tensor, dtype: torch.dtype = torch.bfloat16) -> Tensor:
    """Expand ``[..., 656]`` uint8 to ``[..., 576]`` values of ``dtype``."""
    _expect_rows("packed", packed, (torch.uint8,), PACKED_BYTES)
    expect_aligned("packed", packed)
    latent = packed[..., :LATENT_DIM].view(torch.float8_e4m3fn).float()
    scales = packed[..., LATENT_DIM:ROPE_OFFSET].view(torch.float32)
    latent.view(*packed.shape[:-1], SCALES, SCALE_GROUP).mul_(scales[..., None])
    rows = packed.new_empty((*packed.shape[:-1], ROW_DIM), dtype=dtype)
    rows[..., :LATENT_DIM] = latent
    rows[..., LATENT_DIM:] = packed[..., ROPE_OFFSET:].view(torch.bfloat16)
    return rows


def expect_aligned(name: str, packed: Tensor) -> None:
    """Raise unless the scales of every packed row can be read in place as float32."""
    *outer, inner = packed.stride()
    if inner != 1 or any(step % 4 for step in (*outer, packed.storage_offset())):
        raise ValueError(
            f"{name}: expected rows of adjacent bytes that start at multiples of 4, "
            f"got strides {list(packed.stride())} and offset {packed.storage_offset()}"
        )


def _expect_rows(name: str, rows: Tensor, dtypes: tuple[torch.dtype, ...], width: int) -> None:
    leading = rows.shape[:-1] if isinstance(rows, Tensor) else ()
    axes = {f"axis{number}": None for number in range(len(leading))}
    expect_tensor(name, rows, dtypes, None, **axes, row=width)
