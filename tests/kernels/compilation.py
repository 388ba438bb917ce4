"""Compiles what the launchers launch, for a GPU that need not be there, and reads the result.

``python -m tests.kernels.compilation [--all] [TARGET...]`` prints one JSON line for each launch. It
needs a process of its own, as Triton either interprets or compiles. ``--all`` adds the rarer
launches, which take minutes: run it after changing a kernel or its tiles.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from backpatch_kernels import triton_backend
from backpatch_kernels.triton_backend import choice, compiled

# "hopper" takes the tuned kernels, and "sm_90" the portable ones.
TARGETS = {
    "hopper": GPUTarget("cuda", 90, 32),
    "sm_80": GPUTarget("cuda", 80, 32),
    "sm_90": GPUTarget("cuda", 90, 32),
    "sm_100": GPUTarget("cuda", 100, 32),
    "gfx942": GPUTarget("hip", "gfx942", 64),
}
PORTABLE = [name for name in TARGETS if name != "hopper"]
BF16, INT32 = torch.bfloat16, torch.int32
BATCH, PAGES, PAGE, SPLITS, TOP_K = 8, 65536, 64, 16, 2048


class AbsentGpu:
    """Enough of a Triton driver to specialise and compile a launch."""

    def __init__(self, name):
        self.name = name

    def get_current_target(self):
        return TARGETS[self.name]

    def get_current_device(self):
        return self.name

    def get_current_stream(self, device):
        return None


def tensor(*shape, dtype=torch.int32):
    return torch.empty(shape, dtype=dtype, device="meta")


def dense(
    heads,
    kv_heads,
    dim,
    *,
    query_len=1,
    causal=True,
    window=None,
    dtype=BF16,
    index=INT32,
    cache=None,
    splits=None,
    **options,
):
    tokens, mla = BATCH * query_len, dim == 576
    cache = tensor(PAGES, PAGE, kv_heads, dim, dtype=cache or dtype)
    starts = None if query_len == 1 else tensor(BATCH + 1, dtype=index)
    plan = splits and [tokens, heads, 512 if mla else dim, splits, 0]
    q = tensor(tokens, heads, dim, dtype=dtype)
    batch = (tensor(BATCH, 512, dtype=index), tensor(BATCH, dtype=index), starts)
    triton_backend.paged(
        q, cache, None if mla else cache, *batch, 0.1, causal, window, plan, **options
    )


def sparse(heads, *, packed, peaks=False, dtype=BF16, index=INT32):
    cache = tensor(PAGES, PAGE, 656 if packed else 576, dtype=torch.uint8 if packed else dtype)
    q = tensor(BATCH, heads, 576, dtype=dtype)
    triton_backend.sparse(q, cache, tensor(BATCH, TOP_K, dtype=index), 0.1, None, peaks)


def merge(dim=512, dtype=torch.float32):
    outs = tensor(SPLITS, BATCH, 16, dim, dtype=dtype)
    triton_backend.merge(outs, tensor(SPLITS, BATCH, 16, dtype=torch.float32), torch.bfloat16)


def dcp_filter(k=TOP_K, *, compact=True, index=INT32):
    batch = (tensor(BATCH, k, dtype=index), tensor(BATCH), tensor(BATCH, 512))
    triton_backend.dcp_filter(*batch, PAGE, 4, 1, 1, compact)


LAUNCHES = {
    "MLA decode, 16 heads": lambda: dense(16, 1, 576),
    "Sparse MLA, 16 heads": lambda: sparse(16, packed=False),
    "Sparse MLA, fp8, 128 heads": lambda: sparse(128, packed=True),
    "Grouped decode, dim 128": lambda: dense(32, 8, 128),
    "Grouped prefill, dim 128, fp16": lambda: dense(32, 8, 128, query_len=512, dtype=torch.float16),
    "Merge": merge,
    "DCP filter": dcp_filter,
}
WITH_JOIN = "Grouped decode, dim 128"
RARER_LAUNCHES = {
    "Grouped, fp8": lambda: dense(
        32, 8, 128, cache=torch.float8_e4m3fn, k_scale=tensor(dtype=torch.float32)
    ),
    "Grouped, softcap, sinks": lambda: dense(
        32, 8, 128, softcap=30.0, sinks=tensor(32, dtype=BF16)
    ),
    "Grouped, planned": lambda: dense(32, 8, 128, splits=SPLITS),
    "MLA decode, planned": lambda: dense(16, 1, 576, splits=SPLITS),
    "Grouped, not causal, int64": lambda: dense(
        4, 4, 8, query_len=3, causal=False, index=torch.int64
    ),
    "Sparse MLA, peaks, int64": lambda: sparse(1, packed=False, peaks=True, index=torch.int64),
    "Merge, bf16, dim 72": lambda: merge(72, BF16),
    "DCP filter, k 1, int64": lambda: dcp_filter(1, index=torch.int64),
    "DCP filter, no compaction": lambda: dcp_filter(compact=False),
    "MLA decode, 128 heads": lambda: dense(128, 1, 576),
    "Sparse MLA, 32 heads": lambda: sparse(32, packed=False),
    "MLA prefill, 16 heads": lambda: dense(16, 1, 576, query_len=512),
    "Sparse MLA, 128 heads": lambda: sparse(128, packed=False),
    "Sparse MLA, fp8, 16 heads, fp16": lambda: sparse(16, packed=True, dtype=torch.float16),
    **{
        f"Grouped, dim {dim}, {length} tokens, window": (
            lambda dim=dim, length=length: dense(28, 4, dim, query_len=length, window=4096)
        )
        for dim in (64, 72, 128, 192, 256, 512)
        for length in (1, 512)
    },
}


def compile_launches(launch, most):
    """The first kernels that ``launch`` would run, compiled with their real specialisation."""
    kernels = []
    run = triton.JITFunction.run

    def compile_only(kernel, *args, warmup, **options):
        if len(kernels) < most:
            kernels.append(run(kernel, *args, warmup=True, **options))

    with mock.patch.object(triton.JITFunction, "run", compile_only):
        launch()
    return kernels


def inspect_nvidia(kernel):
    cuobjdump = Path(triton.__file__).parent / "backends/nvidia/bin/cuobjdump"
    with tempfile.NamedTemporaryFile(suffix=".cubin") as cubin:
        Path(cubin.name).write_bytes(kernel.asm["cubin"])
        usage = subprocess.check_output([cuobjdump, "-res-usage", cubin.name], text=True)
        disassemble = [cuobjdump.with_name("nvdisasm"), "-c", cubin.name]
        code = ""
        if "griddepcontrol" in kernel.asm["ptx"]:  # Only the tuned kernels' code is read.
            code = subprocess.check_output(disassemble, text=True, stderr=subprocess.DEVNULL)
    figures = {name: int(value) for name, value in re.findall(r"([A-Z]+):(\d+)", usage)}
    ptx = kernel.asm["ptx"]
    return {
        "registers": figures["REG"],
        "spilled": figures["STACK"] + figures["LOCAL"],
        "tuned": bool(code),
        # ptxas waits for each product at once if registers run short, and then nothing overlaps.
        "overlaps": bool(re.search(r"HGMMA(?![^\n]*gsb0)", code)),
        "tensor_cores": bool(re.search(r"mma\.sync|wgmma\.mma_async|tcgen05\.mma", ptx)),
        "vector_loads": bool(re.search(r"ld\.global\S*\.v4\.b32|cp\.async\.cg.* 0x10", ptx)),
        "narrow_loads": len(re.findall(r"ld\.global\S*(?<!\.v[24])\.[bu](?:8|16)\b", ptx)),
    }


def inspect_amd(kernel):
    assembly = kernel.asm["amdgcn"]
    figures = {name: int(value) for name, value in re.findall(r"\.(\w+):\s+(\d+)\n", assembly)}
    return {
        "registers": figures["vgpr_count"],
        "spilled": sum(
            figures[name]
            for name in ("vgpr_spill_count", "sgpr_spill_count", "private_segment_fixed_size")
        ),
        "tensor_cores": "v_mfma" in assembly,
        "vector_loads": bool(re.search(r"(global|buffer)_load_dwordx4", assembly)),
        "narrow_loads": len(re.findall(r"(global|buffer)_load_[us]?(byte|short)", assembly)),
    }


def report(target, launches):
    triton.runtime.driver.set_active(AbsentGpu(target))
    inspect = inspect_amd if TARGETS[target].backend == "hip" else inspect_nvidia
    compiled.prepare.cache_clear()
    tuned = choice.has_tuned_kernels if target == "hopper" else lambda: False
    with mock.patch.object(choice, "has_tuned_kernels", tuned):
        for name, launch in launches.items():
            # One join is much like another.
            for kernel in compile_launches(launch, 2 if name == WITH_JOIN else 1):
                facts = {"kernel": kernel.name, "shared": kernel.metadata.shared, **inspect(kernel)}
                print(json.dumps({"target": target, "launch": name, **facts}), flush=True)


if __name__ == "__main__":
    # Triton 3.3 links AMD code with ROCm's linker. Only the assembly is read, so none is needed.
    os.environ.setdefault("TRITON_HIP_LLD_PATH", shutil.which("true"))
    chosen = {**LAUNCHES, **RARER_LAUNCHES} if "--all" in sys.argv else LAUNCHES
    for target in [name for name in TARGETS if name in sys.argv] or PORTABLE:
        report(target, chosen)
