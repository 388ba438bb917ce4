"""`backpatch cache`."""

from __future__ import annotations

import click

from ..._util.cache import CACHE_KINDS, cache_root, cache_size, clear_cache
from .. import options
from ..output import console


@click.command("cache")
@click.argument("kinds", metavar="[KIND]...", nargs=-1, type=click.Choice(list(CACHE_KINDS)))
@click.option("--clear", is_flag=True, help="Delete these kinds of file, or with none, all.")
@options.json_option
def command(kinds: tuple[str, ...], clear: bool, as_json: bool) -> int:
    """Show or free the cache's disk space.

    The cache is in BACKPATCH_CACHE, or else the user's cache folder. Everything in it can be made
    again. KIND is downloads, excerpts, build-envs, clones, results or scratch.

    \b
    Example:
      backpatch cache --clear downloads
    """
    sizes = {kind: cache_size(kind) for kind in kinds or CACHE_KINDS}
    if clear:
        for kind in sizes:
            clear_cache(kind)
    if as_json:
        console.print_json({"folder": str(cache_root()), "bytes": sizes, "cleared": clear})
        return 0
    rows = [[kind, _megabytes(size), CACHE_KINDS[kind]] for kind, size in sizes.items()]
    total = ["total", _megabytes(sum(sizes.values())), f"in {cache_root()}"]
    console.print_table(["kind", f"{'freed' if clear else 'size':>11}", ""], [*rows, total])
    return 0


def _megabytes(size: int) -> str:
    return f"{size / 1e6:8,.1f} MB"
