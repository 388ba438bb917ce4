"""TRITON_MLA's kernels reach scratch rows and cache pages beyond 2 ** 31 elements.

A 32-bit offset of 2 ** 31 wraps to as far before the buffer. So each buffer lies in the middle of
an arena that holds both places, and a wrapped access is seen and does no harm.
"""

import mmap
from dataclasses import replace

import pytest
import torch

from vllm_harness.comparison import expect_close, expect_stock_bits
from vllm_harness.tier import DEVICE, ON_GPU
from vllm_harness.triton_ops.decode import DIM, PAGE, small_decode
from vllm_harness.triton_ops.release import STOCK

MAP_NORESERVE = 0x4000  # Linux; the mmap module names it from Python 3.13
WRAP = 2**31
MARGIN = PAGE * DIM
either_kernel = pytest.mark.parametrize("heads", [1, 2], ids=["plain", "grouped"])


def arena(dtype):
    """On a CPU it is address space, of which only the touched pages exist."""
    size = 2 * WRAP + MARGIN
    if ON_GPU:
        return torch.empty(size, dtype=dtype, device=DEVICE)
    memory = mmap.mmap(-1, size * dtype.itemsize, mmap.MAP_PRIVATE | MAP_NORESERVE)
    return torch.frombuffer(memory, dtype=dtype)


@either_kernel
def test_a_scratch_row_beyond_32_bits(heads):
    decode = small_decode(heads, [5, 0, 9])
    memory = arena(torch.float32)
    memory[:MARGIN] = 7
    strides = (WRAP // 2, DIM + 1, DIM + 1, 1)
    out = decode.run(scratch=memory.as_strided(decode.scratch_shape(), strides, WRAP))
    intact = bool((memory[:MARGIN] == 7).all())
    assert intact, "an offset wrapped: the kernel wrote outside its scratch"
    expect_close("the output", out[::2], decode.expected()[0][::2])


@either_kernel
def test_a_cache_page_beyond_32_bits(heads):
    decode = small_decode(heads, [9])
    memory = arena(torch.float16)
    memory[:MARGIN] = torch.nan
    cache = memory[WRAP:].view(-1, PAGE, 1, DIM)
    cache[-1] = decode.cache[0]
    out = replace(decode, cache=cache, table=decode.table + len(cache) - 1).run()
    intact = not out.isnan().any()
    assert intact, "an offset wrapped: the kernel read outside the cache"
    expect_close("the output", out, decode.expected()[0])


@either_kernel
def test_small_buffers_give_the_bits_of_stock(heads):
    decode = replace(small_decode(heads, [13]), splits=2)
    expect_stock_bits(decode.run(), decode.run(STOCK))
