"""`backpatch status`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import click

from .. import options
from ..output import console, plan_report
from ..output.tables import print_table

if TYPE_CHECKING:
    from ...planning.plan import Step
    from ...releases.selection import Release


@click.command("status")
@options.releases_argument
@options.fix_option
@options.platform_option
@options.workspace_option
@options.offline_option
@options.json_option
def command(names: tuple[str, ...], fix_ids: tuple[str, ...], as_json: bool) -> int:
    """Show which fix applies to which release.

    RELEASE is a specifier, a wheel or an sdist. With none, every locked release is shown. Each
    release's smallest file is downloaded once. Exits 1 if a fix that a release needs cannot go in.

    \b
    Example:
      backpatch status 'vllm>=0.26'
    """
    from ...releases.selection import select_releases
    from ...status import release_status

    releases = select_releases(options.current_workspace(), names, fix_ids, allow_unknown=True)
    supply = options.current_stock_files()
    rows = {
        release: release_status(release, supply, release.fix_ids(fix_ids)) for release in releases
    }
    if as_json:
        cells = [_as_json(release, step) for release, steps in rows.items() for step in steps]
        console.print_json({"cells": cells, "retirable": _retirable(rows)})
    else:
        print_status(rows)
    return int(any(step.state.is_finding for steps in rows.values() for step in steps))


def print_status(rows: Mapping[Release, Sequence[Step]]) -> None:
    from ...planning.plan import FixState

    for number, project in enumerate(dict.fromkeys(release.project for release in rows)):
        own = {release: steps for release, steps in rows.items() if release.project is project}
        if number:
            console.say()
        print_table(
            [project.name, *(step.fix.id for step in next(iter(own.values())))],
            ([str(r.version), *(step.state.value for step in steps)] for r, steps in own.items()),
        )
    remarks = []
    for release, steps in rows.items():
        if not release.is_covered:
            remarks.append(f"{release} is not locked. `backpatch lock` adds it to a workspace.")
        for step in steps:
            if step.detail and step.state is not FixState.UNKNOWN:
                remarks.append(f"{release}: {step.fix.id}: {step.state.value}: {step.detail}")
    remarks += [
        f"Every locked release has {fix_id} upstream. `backpatch drop {fix_id}` retires it."
        for fix_id in _retirable(rows)
    ]
    if remarks:
        console.say("\n" + "\n".join(remarks))


def _retirable(rows: Mapping[Release, Sequence[Step]]) -> list[str]:
    """The fixes that no locked release needs any more."""
    from ...planning.plan import FixState

    states = {
        (release.project, step.fix.id, release.version): step.state
        for release, steps in rows.items()
        for step in steps
    }
    retirable = []
    for project, fix_id in dict.fromkeys(key[:2] for key in states):
        found = {states.get((project, fix_id, version)) for version in project.lock}
        if FixState.UPSTREAM in found and found <= {FixState.UPSTREAM, FixState.UNAFFECTED}:
            retirable.append(fix_id)
    return retirable


def _as_json(release: Release, step: Step) -> dict[str, object]:
    return {
        "project": release.project.name,
        "release": str(release.version),
        **plan_report.step_as_json(step),
    }
