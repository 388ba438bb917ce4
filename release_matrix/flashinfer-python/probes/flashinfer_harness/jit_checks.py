"""What every fix must leave true of a build's JIT. A stock build meets both trivially."""

from __future__ import annotations

import json

from .build import Build
from .toolchain import fingerprint


def assert_no_stale_kernel(build: Build, stock: Build, backend: str) -> None:
    """Torch may reuse what is in a module's directory, so only equal headers may share one."""
    directory = build.module(backend).directory
    if directory == stock.module(backend).directory:
        same_headers = fingerprint(build.headers) == fingerprint(stock.headers)
        assert same_headers, f"a kernel compiled from stock headers can be reused: {directory.name}"


def assert_fixes_logged_once(build: Build, backends: list[str]) -> None:
    for backend in backends:
        build.module(backend)
    for manifest in build.headers.rglob("applied.json"):
        for fix in json.loads(manifest.read_bytes())["fixes"]:
            times = build.log().count(fix)
            assert times == 1, f"the log names {fix} {times} times"
