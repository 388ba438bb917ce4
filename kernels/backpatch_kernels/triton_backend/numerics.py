# mypy: allow-untyped-decorators
"""Arithmetic that gives the same answer on every GPU and in Triton's interpreter.

The interpreter treats bfloat16 operands as integers, and truncates where a GPU rounds.
"""

import math

import triton
import triton.language as tl

INTERPRETED = tl.constexpr(not isinstance(tl.cdiv, triton.JITFunction))
LN2 = tl.constexpr(math.log(2))


@triton.jit
def widen(x: tl.tensor) -> tl.tensor:
    if INTERPRETED and x.dtype == tl.bfloat16:
        x = (x.to(tl.uint16, bitcast=True).to(tl.uint32) << 16).to(tl.float32, bitcast=True)
    return x.to(tl.float32)


@triton.jit
def narrow(x: tl.tensor, dtype: tl.constexpr) -> tl.tensor:
    """Round float32 to the nearest ``dtype``, ties to even."""
    if INTERPRETED and dtype == tl.bfloat16:
        bits = x.to(tl.uint32, bitcast=True)
        bits = tl.where(x == x, (bits + 0x7FFF + ((bits >> 16) & 1)) >> 16, 0x7FC0)
        x = bits.to(tl.uint16).to(tl.bfloat16, bitcast=True)
    return x.to(dtype)


@triton.jit
def log2(x: tl.tensor, PTX: tl.constexpr) -> tl.tensor:
    """Triton's takes 25 instructions. The one that NVIDIA has is within 2 ** -22."""
    if PTX:
        x = tl.inline_asm_elementwise("lg2.approx.f32 $0, $1;", "=r,r", [x], tl.float32, True, 1)
    else:
        x = tl.log2(x)
    return x


@triton.jit
def dot(a: tl.tensor, b: tl.tensor, acc: tl.tensor) -> tl.tensor:
    if INTERPRETED:
        a = widen(a)
        b = widen(b)
    return tl.dot(a, b, acc)


@triton.jit
def decode_e4m3(codes: tl.tensor, NATIVE: tl.constexpr) -> tl.tensor:
    """Bytes to float32, exactly. Before sm_89, and on AMD, no instruction does it."""
    if NATIVE:
        values = codes.to(tl.float8e4nv, bitcast=True).to(tl.float32)
    else:
        # The same fields within a float16, subnormals included, are too small by 2 ** 8.
        wide = codes.to(tl.uint16)
        magnitude = wide & 0x7F
        half = tl.where(magnitude == 0x7F, 0x7E00, ((wide & 0x80) << 8) | (magnitude << 7))
        values = half.to(tl.uint16).to(tl.float16, bitcast=True).to(tl.float32) * 256.0
    return values
