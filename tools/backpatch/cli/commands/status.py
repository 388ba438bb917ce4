"""`backpatch status`."""

from __future__ import annotations

import click

from .. import options
from ..output import console


@click.command("status")
@options.releases_argument
@options.fix_option
@options.platform_option
@options.common
def command(names: tuple[str, ...], fix_ids: tuple[str, ...], as_json: bool) -> int:
    """Show which fix applies to which release.

    RELEASE is a specifier, a wheel or an sdist. With none, every locked release is shown. Only
    what the patches touch is fetched, where the index allows. Exits 1 if a fix that a release
    needs cannot go in.

    \b
    Example:
      backpatch status 'vllm>=0.26'
    """
    from ...releases.selection import select_releases
    from ...status import retirable_fixes, series_status
    from ..output.status_report import print_status

    releases = select_releases(options.current_workspace(), names, fix_ids, allow_unknown=True)
    rows = series_status(releases, options.current_stock_files(), fix_ids)
    if as_json:
        cells = [
            {"project": release.project.name, "release": str(release.version), **step.to_json()}
            for release, steps in rows.items()
            for step in steps
        ]
        console.print_json({"cells": cells, "retirable": retirable_fixes(rows)})
    else:
        print_status(rows)
    return int(any(step.state.is_finding for steps in rows.values() for step in steps))
