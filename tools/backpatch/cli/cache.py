"""`backpatch cache`."""

from __future__ import annotations

import click

from ..cache import SHELVES, cache_root, clear_shelf, shelf_size
from . import common
from .tables import print_table


@click.command("cache")
@click.argument("kinds", metavar="[KIND]...", nargs=-1, type=click.Choice(list(SHELVES)))
@click.option("--clear", is_flag=True, help="Delete these kinds of file, or with none, all.")
@common.json_option
def command(kinds: tuple[str, ...], clear: bool, as_json: bool) -> int:
    """Show or free the cache's disk space.

    The cache is in BACKPATCH_CACHE, or else the user's cache folder. Everything in it can be made
    again. KIND is downloads, excerpts, build-envs, results or scratch.

    \b
    Example:
      backpatch cache --clear downloads
    """
    sizes = {kind: shelf_size(kind) for kind in kinds or SHELVES}
    if clear:
        for kind in sizes:
            clear_shelf(kind)
    if as_json:
        common.print_json({"folder": str(cache_root()), "bytes": sizes, "cleared": clear})
        return 0
    rows = [[kind, _megabytes(size), SHELVES[kind]] for kind, size in sizes.items()]
    total = ["total", _megabytes(sum(sizes.values())), f"in {cache_root()}"]
    print_table(["kind", f"{'freed' if clear else 'size':>11}", ""], [*rows, total])
    return 0


def _megabytes(size: int) -> str:
    return f"{size / 1e6:8,.1f} MB"
