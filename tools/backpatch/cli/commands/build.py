"""`backpatch build`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from ..._util import digests
from ..._util.redaction import redact
from ...errors import BackpatchError
from .. import options
from ..output import console, plan_report

if TYPE_CHECKING:
    from ...releases.selection import Release
    from ...targets.wheel.building import Build


@click.command("build")
@click.argument("names", metavar="RELEASE...", nargs=-1, required=True)
@options.output_option("Where the wheels go. By default dist/.", "dist")
@click.option("--from-source", is_flag=True, help="Patch and build the sdist, not the wheel.")
@options.fix_option
@options.platform_option
@options.workspace_option
@options.offline_option
@options.json_option
def command(
    names: tuple[str, ...], output: Path, from_source: bool, fix_ids: tuple[str, ...], as_json: bool
) -> int:
    """Write a patched wheel for each release.

    RELEASE is a specifier, a wheel or an sdist. A release that needs no patch is skipped with a
    note. The wheels' paths go to standard output.

    \b
    Examples:
      backpatch build vllm==0.28.0
      backpatch build 'vllm>=0.26' --platform manylinux_2_28_aarch64 -o wheels
    """
    from ...releases.selection import select_releases
    from ...targets.wheel.building import build_wheel

    releases = select_releases(options.current_workspace(), names, fix_ids)
    supply = options.current_stock_files()
    results, status = [], 0
    for release in releases:
        result: dict[str, object] = {
            "project": release.project.name,
            "release": str(release.version),
        }
        try:
            chosen = release.fix_ids(fix_ids)
            build = build_wheel(release, supply, output, chosen, from_source=from_source)
        except BackpatchError as error:
            console.say_error(error)
            status = max(status, error.exit_code)
            results.append({**result, "wheel": None, "error": redact(str(error))})
            continue
        _describe(release, build)
        if as_json:
            results.append({**result, **_as_json(build)})
        elif build.wheel:
            console.say(build.wheel)
    if as_json:
        console.print_json({"builds": results})
    return status


def _describe(release: Release, build: Build) -> None:
    from ...planning.plan import FixState

    steps = [step for step in build.plan.steps if step.state is not FixState.UNAFFECTED]
    console.note(f"{release}: {'patched' if build.wheel else 'skipped, as no patch applies to it'}")
    for step in steps:
        state = "applied" if step.state is FixState.APPLIES else step.state.value
        console.note(f"  {step.fix.id}: {state}" + (f" ({step.detail})" if step.detail else ""))
        if step.left_out:
            console.note(f"    left out, as they are not shipped: {', '.join(step.left_out)}")
    if build.wheel and build.stock and not build.stock.locked:
        console.note(f"  {build.stock.path.name} is not in the lock. The SBOM records its SHA-256.")
    if build.tools and not release.project.series.build_requires:
        pins = ", ".join(f'"{tool}"' for tool in build.tools)
        console.note(
            f"  For the same bytes elsewhere, put in series.toml: build-requires = [{pins}]"
        )


def _as_json(build: Build) -> dict[str, object]:
    return {
        "wheel": build.wheel and str(build.wheel),
        "sha256": build.wheel and digests.of_file(build.wheel),
        "stock": build.stock and {"name": build.stock.path.name, "sha256": build.stock.sha256},
        "fixes": [plan_report.step_as_json(step) for step in build.plan.steps],
    }
