"""Which of the CPU probes' wrong fixes for DCP does the GPU probe catch?

usage: python benchmarks/gpu_wrong_fixes.py [RELEASE]

Run it with the Python in which the release loads. RELEASE is a specifier or a stock wheel.
"""

from __future__ import annotations

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomlkit

from backpatch._util.cache import scratch_folder
from backpatch.matrix.builds import UnpackedBuilds
from backpatch.matrix.interpreter import Interpreter
from backpatch.matrix.probing import Prober, ProbeSubject
from backpatch.matrix.results import RunOutcome, Tier
from backpatch.matrix.targets import make_target
from backpatch.releases.selection import select_releases
from backpatch.releases.stock_files import StockFiles
from backpatch.workspace import load_workspace

ROOT = Path(__file__).resolve().parents[1]
# By a word of the CPU case that catches a wrong fix, the one server that is nearest to it.
SERVERS = {
    "speculative": "speculative",
    "interleave": "interleaved",
    "never_merges": "fused",
    "gathered_rows": "profile_sees and bf16-2x16 and not nccl",
    "4x24": "4x24",
    "separate": "unsharded_answer and fp8_separate and ag_rs",
    "mixed": "unsharded_answer and fp8_mixed_batch-2x16-ag_rs",
    "": "unsharded_answer and bf16-2x16-ag_rs and not graphs and not interleaved",
}


def wrong_fixes() -> list[dict[str, Any]]:
    by_name = {}
    for fix in ("dcp-filter", "dcp-lse"):
        listed = tomlkit.parse((ROOT / f"tests/releases/wrong_fixes/{fix}.toml").read_text())
        by_name.update({wrong["name"]: wrong for wrong in listed.unwrap()["wrong"]})
    return list(by_name.values())


def is_used(file: Path, build: Path) -> bool:
    """Every shim is bundled, also those for other releases."""
    own_files = (path for path in build.rglob("*.py") if "_backpatch" not in path.parts)
    return file.parent.name != "shims" or any(file.stem in p.read_text("utf-8") for p in own_files)


def try_wrong_fix(prober: Prober, right: ProbeSubject, number: int, wrong: dict[str, Any]) -> str:
    build = right.build.with_name(f"wrong-{number}")
    shutil.copytree(right.build, build, copy_function=os.link)
    for edit in wrong["edit"]:
        path = build / edit["file"]
        text = path.read_text() if path.exists() else ""
        if edit["old"] not in text or not is_used(path, right.build):
            return "does not apply to this release"
        path.unlink()  # it is a link to the right build's file
        path.write_text(text.replace(edit["old"], edit["new"]))
    probe = right.release.project.series.fix("dcp-lse").gpu_probe
    assert probe
    server = next(SERVERS[word] for word in SERVERS if word in wrong.get("select", ""))
    run = prober.run(probe, replace(right, build=build), build.with_suffix(".log"), ["-k", server])
    if run.outcome is RunOutcome.RED:
        return f"caught: {run.failures[0].message.splitlines()[0]}"
    return f"missed: {' '.join(run.measured)}" if run.outcome is RunOutcome.GREEN else run.summary


def main(name: str = "vllm==0.28.0") -> None:
    (release,) = select_releases(load_workspace(ROOT), [name])
    prober = Prober(Interpreter.survey(), tier=Tier.GPU)
    with (
        closing(StockFiles()) as supply,
        scratch_folder() as scratch,
        ThreadPoolExecutor(os.cpu_count()) as pool,
    ):
        builds = UnpackedBuilds(make_target(release, supply, tier=Tier.GPU), supply, scratch)
        patched = builds.patched()
        assert patched
        right = builds.subject(patched)
        if error := prober.import_error(["vllm.entrypoints.llm"], right):
            sys.exit(f"{release} does not load: {error}")
        results = {
            pool.submit(try_wrong_fix, prober, right, number, wrong): wrong["name"]
            for number, wrong in enumerate(wrong_fixes())
        }
        for done in as_completed(results):
            print(f"{results[done]}: {done.result()}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
