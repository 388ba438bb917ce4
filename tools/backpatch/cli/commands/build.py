"""`backpatch build`."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..._util import digests
from ..._util.redaction import redact
from .. import options
from ..output import console

if TYPE_CHECKING:
    from ...publishing.building import ReleaseBuild
    from ...releases.selection import Release
    from ...targets.wheel.building import Build


@click.command("build")
@click.argument("names", metavar="RELEASE...", nargs=-1, required=True)
@options.output_option("Where the wheels go. By default dist/.")
@click.option(
    "--index",
    metavar="DIR",
    type=options.FOLDER,
    help="Add the wheels to a static package index in this folder, in place of dist/.",
)
@click.option("--from-source", is_flag=True, help="Patch and build the sdist, not the wheel.")
@options.fix_option
@options.skip_option
@options.platform_option
@options.common
def command(names: tuple[str, ...], output: Path | None, as_json: bool, **flags: Any) -> int:
    """Write a patched wheel for each release.

    RELEASE is a specifier, a wheel or an sdist. A release that needs no patch is skipped with a
    note. The wheels' paths go to standard output.

    \b
    Examples:
      backpatch build vllm==0.28.0
      backpatch build 'vllm>=0.26' --platform manylinux_2_28_aarch64 -o wheels
      backpatch build vllm==0.28.0 --skip dcp-filter --index /srv/simple
    """
    from ...publishing.building import build_releases
    from ...releases.selection import select_releases

    builds = build_releases(
        select_releases(options.current_workspace(), names, flags["fix_ids"]),
        options.current_stock_files(),
        output or (None if flags["index"] else Path("dist")),
        **flags,
    )
    results, status = [], 0
    for each in builds:
        if each.build:
            _describe(each.release, each.build, each.skipped)
        if each.error:
            console.say_error(each.error)
            status = max(status, each.error.exit_code)
        if as_json:
            results.append(_as_json(each))
        elif each.build and each.build.wheel:
            console.say(each.build.wheel)
    if as_json:
        console.print_json({"builds": results})
    return status


def _describe(release: Release, build: Build, skipped: Sequence[str]) -> None:
    from ...planning.plan import FixState

    steps = [step for step in build.plan.steps if step.state is not FixState.UNAFFECTED]
    console.note(f"{release}: {'patched' if build.wheel else 'skipped, as no patch applies to it'}")
    for step in steps:
        state = "applied" if step.state is FixState.APPLIES else step.state.value
        console.note(f"  {step.fix.id}: {state}" + (f" ({step.detail})" if step.detail else ""))
        if step.left_out:
            console.note(f"    left out, as they are not shipped: {', '.join(step.left_out)}")
    for line in (*(f"{fix_id}: skipped" for fix_id in skipped), *build.warnings):
        console.note(f"  {line}")
    if build.wheel and build.stock and not build.stock.locked:
        console.note(f"  {build.stock.path.name} is not in the lock. The SBOM records its SHA-256.")
    if build.tools and not release.project.series.build_requires:
        pins = ", ".join(f'"{tool}"' for tool in build.tools)
        console.note(
            f"  For the same bytes elsewhere, put in series.toml: build-requires = [{pins}]"
        )


def _as_json(result: ReleaseBuild) -> dict[str, object]:
    build, release = result.build, result.release
    named = {"project": release.project.name, "release": str(release.version)}
    if build is None:
        return {**named, "wheel": None, "error": redact(str(result.error))}
    return {
        **named,
        "wheel": build.wheel and str(build.wheel),
        "sha256": build.wheel and digests.of_file(build.wheel),
        "stock": build.stock and {"name": build.stock.path.name, "sha256": build.stock.sha256},
        "fixes": [step.to_json() for step in build.plan.steps],
        "skipped": result.skipped,
        "warnings": build.warnings,
    }
