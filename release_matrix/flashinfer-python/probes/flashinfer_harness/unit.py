"""Turns a JIT module's sources into one translation unit that is quick to compile.

nvcc parses a unit three times, and most of it is libraries that attention includes and never uses.
Those are replaced by empty files. A use of one would be a compile error, not a different kernel.
"""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

NATIVE = Path(__file__).parent / "native"

_UNUSED_HEADERS = (
    "cuda/pipeline",
    "cute/atom/copy_traits_sm100_tma.hpp",
    "cute/atom/mma_traits_sm100.hpp",
    "cute/atom/mma_traits_sm120.hpp",
    "cute/atom/mma_traits_sm120_sparse.hpp",
    "cutlass/arch/mma_sm50.h",
    "cutlass/arch/mma_sm75.h",
    "cutlass/epilogue/collective/collective_builder.hpp",
    "cutlass/epilogue/collective/default_epilogue.hpp",
    "cutlass/epilogue/thread/linear_combination.h",
    "cutlass/gemm/device/gemm_grouped.h",
    "cutlass/gemm/device/gemm_universal_adapter.h",
    "cutlass/gemm/kernel/default_gemm_grouped.h",
    "cutlass/gemm/kernel/gemm_universal.hpp",
    "cutlass/util/command_line.h",
    "cutlass/util/distribution.h",
    "cutlass/util/host_tensor.h",
    "cutlass/util/reference/device/gemm.h",
    "cutlass/util/reference/device/tensor_compare.h",
    "cutlass/util/reference/device/tensor_fill.h",
    "cutlass/util/tensor_view_io.h",
)
# Of these, only one name or one included file is needed.
_NARROWED_HEADERS = {
    "cute/atom/copy_traits_sm100.hpp": "namespace cute { struct SM100_TMEM_LOAD_32dp32b32x; }",
    "cutlass/gemm/collective/collective_builder.hpp": (
        "#include <cutlass/gemm/collective/builders/sm90_common.inl>"
    ),
}


def write_unit(sources: Sequence[Path], folder: Path) -> tuple[Path, Path]:
    """Returns the unit, and a folder of headers that must come first on the include path."""
    names = [str(source) for source in sources if "_kernel_mask_" not in source.name]
    first = ["paged_prefill.cuh"] if len(names) < len(sources) else []
    names = [*(str(NATIVE / name) for name in (*first, "one_instance.h")), *names]
    lines = ["#define _CG_LIMIT_INCLUDED_DEPENDENCIES", *(f'#include "{name}"' for name in names)]
    _write(folder / "module.cu", "\n".join(lines))
    for name, text in {**dict.fromkeys(_UNUSED_HEADERS, ""), **_NARROWED_HEADERS}.items():
        _write(folder / "include" / name, text)
    return folder / "module.cu", folder / "include"


def _write(path: Path, text: str) -> None:
    """Only once: a newer file would have torch compile it all again."""
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"{text}\n")
