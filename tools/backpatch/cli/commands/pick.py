"""`backpatch pick`."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from .. import options
from ..output import console


@click.command("pick")
@click.argument("pin")
@click.argument("revisions", metavar="COMMIT...", nargs=-1, required=True)
@click.option(
    "--clone",
    metavar="DIR",
    required=True,
    help="Upstream's repository: a work tree, a bare repository or a git URL.",
)
@options.advisory_option
@click.option("--id", "fix_id", metavar="ID", help="The fix's id. Several commits become one fix.")
@click.option(
    "--prerequisites", is_flag=True, help="Also take the earlier commits that it cannot do without."
)
@options.repeatable("--with", "requires", "PKG", "A package that the tests need.")
@options.probe_python_option
@click.option("-k", "keyword", metavar="EXPR", help="Only the tests that match, as for pytest.")
@click.option("--no-probes", is_flag=True, help="Run none of the commit's tests.")
@options.output_option("Where the wheel goes. By default dist/.", "dist")
@options.common
def command(
    requires: tuple[str, ...],
    python: str | None,
    keyword: str | None,
    no_probes: bool,
    as_json: bool,
    **arguments: Any,
) -> int:
    """Carry upstream commits to a release, prove them, and build the wheel.

    PIN is one release. The commit's own tests run on the stock and the patched wheel, so pick only
    from a repository that you trust. The current folder becomes a workspace if it is in none.
    Exits 1 on a conflict or a failed test.

    \b
    Example:
      backpatch pick jinja2==3.1.2 7dd3680e --advisory CVE-2024-22195 \\
          --clone https://github.com/pallets/jinja
    """
    from ...pick.picking import pick_commits
    from ...pick.prover import ProofSettings
    from ...workspace import find_root
    from ..output.pick_report import pick_as_json, print_pick

    if requires and python:
        raise click.UsageError("--python's packages are used as they are. Leave out --with.")
    result = pick_commits(
        root=options.chosen_folder() or find_root(Path.cwd()) or Path.cwd(),
        proof=None if no_probes else ProofSettings(requires, python, keyword),
        stock_files=options.current_stock_files(),
        **arguments,
    )
    if as_json:
        console.print_json(pick_as_json(result))
    else:
        print_pick(result, searched=arguments["prerequisites"])
    return int(result.is_finding)
