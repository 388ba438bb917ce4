"""`backpatch vex`."""

from __future__ import annotations

import click

from .. import options
from ..output import console


@click.command("vex")
@options.releases_argument
@click.option("--author", metavar="NAME", help="Who makes the statements, such as your team.")
@options.fix_option
@options.skip_option
@options.platform_option
@options.workspace_option
@options.offline_option
@click.option("--json", is_flag=True, hidden=True, expose_value=False)
def command(
    names: tuple[str, ...], author: str | None, fix_ids: tuple[str, ...], skipped: tuple[str, ...]
) -> int:
    """Print OpenVEX statements for the advisories that the fixes close.

    Each says "fixed" of the patched wheel's package URL. RELEASE is a specifier, which stands for
    the wheel that `build` gives, or the path of a patched wheel. With none, every locked release.

    \b
    Example:
      backpatch vex --author 'Platform team' > backports.vex.json
    """
    from ...publishing.vex import vex_document
    from ...releases.selection import select_releases

    releases = select_releases(options.current_workspace(), names, fix_ids)
    stock_files = options.current_stock_files()
    document = vex_document(releases, stock_files, author=author, fix_ids=fix_ids, skipped=skipped)
    console.print_json(document)
    return 0
