"""What every fix must leave true of a build's JIT. A stock build meets both trivially."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence

from .batches import Batch
from .cpu_build import CpuBuild
from .toolchain import Module, fingerprint


def assert_no_stale_kernel(
    build: CpuBuild, stock: CpuBuild, module_of: Callable[[CpuBuild], Module]
) -> None:
    """Torch may reuse what is in a module's directory, so only equal headers may share one."""
    directory = module_of(build).directory
    if directory == module_of(stock).directory:
        same_headers = fingerprint(build.headers) == fingerprint(stock.headers)
        assert same_headers, f"a kernel compiled from stock headers can be reused: {directory.name}"


def assert_fixes_logged_once(build: CpuBuild, kind: type[Batch], backends: Sequence[str]) -> None:
    for backend in backends:
        build.module(kind, backend)
    for manifest in build.headers.rglob("applied.json"):
        for fix in json.loads(manifest.read_bytes())["fixes"]:
            times = build.log().count(fix)
            assert times == 1, f"the log names {fix} {times} times"
