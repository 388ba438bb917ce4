"""Wraps a few lines of PTX into a kernel, and runs it."""

import numpy as np

from flashinfer_harness.ptx import Buffer, Launch, execute, parse_kernel

ADDRESS = 0x7F00_0000_0000

MODULE = """
.version 8.0
.extern .shared .align 16 .b8 smem[];
.visible .entry snippet(
    .param .align 8 .b8 arguments[8]
)
.maxntid 256, 1, 1
{
    .local .align 8 .b8 depot[8];
    .reg .pred %p<9>;
    .reg .b32 %r<99>, %f<99>, %thread, %shared;
    .reg .b64 %rd<9>, %data, %row;
    ld.param.u64 %data, [arguments];
    mad.lo.s32 %thread, %ctaid.x, %ntid.x, %tid.x;  // across the grid
    mul.wide.u32 %row, %thread, ROW_BYTES;
    add.s64 %row, %data, %row;
    mul.lo.s32 %shared, %tid.x, ROW_BYTES;
    add.s32 %shared, smem, %shared;
    BODY
    ret;
}
"""


def run(body, data, *, blocks=1, shared_fill=0):
    """One thread for each row of `data`: %row points at it, and %shared at as many shared bytes."""
    data = np.array(data)
    text = MODULE.replace("BODY", body).replace("ROW_BYTES", str(data[0].nbytes))
    launch = Launch(
        grid=(blocks, 1, 1),
        block=(len(data) // blocks, 1, 1),
        parameter=ADDRESS.to_bytes(8, "little"),
        shared_bytes=data.nbytes // blocks,
        shared_fill=shared_fill,
    )
    buffer = Buffer(ADDRESS, data.reshape(-1).view(np.uint8))
    execute(parse_kernel(text, "snippet"), launch, [buffer], max_turns=500)
    return data


def words(threads, each=1):
    return np.zeros((threads, each), np.uint32)
