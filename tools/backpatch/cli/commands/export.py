"""`backpatch export`."""

from __future__ import annotations

import re
import shlex
from pathlib import Path

import click

from .. import options
from ..output import console


@click.command("export")
@click.argument("name", metavar="RELEASE")
@options.output_option("Where the patches go. By default dist/PROJECT-VERSION-patches/.")
@click.option(
    "--for",
    "copy",
    type=click.Choice(["sdist", "wheel", "tag"]),
    help="The files to patch: an sdist (the default), a wheel's as installed, or a git tag's.",
)
@options.fix_option
@options.platform_option
@options.common
def command(
    name: str, output: Path | None, copy: str | None, fix_ids: tuple[str, ...], as_json: bool
) -> int:
    """Write a release's fixes as plain patches, for git am or quilt.

    The bundled files come first, as a patch of their own. The patches' paths go to standard output.

    \b
    Example:
      backpatch export vllm==0.28.0 -o /tmp/fixes
      git -C ../vllm am /tmp/fixes/*.patch
    """
    from ...maintain.exporting import export_release
    from ...releases.selection import select_one
    from ...tree import CopyKind

    release = select_one(options.current_workspace(), name, fix_ids)
    project, form = release.project.name, CopyKind(copy) if copy else None
    folder = output or Path("dist", f"{project}-{release.version}-patches")
    export = export_release(release, options.current_stock_files(), folder, fix_ids, form)
    paths = [str(folder / file) for file in export.patches]
    if as_json:
        head = {"project": project, "release": str(release.version), "for": export.form.value}
        console.print_json({**head, "patches": paths, "left_out": export.left_out})
    elif paths:
        console.say("\n".join(paths))
    if not paths:
        console.note(f"{release} needs no patch.")
        return 0
    if export.left_out:
        console.note(f"Left out, as they are not shipped: {', '.join(export.left_out)}")
    texts, place = b"".join(export.patches.values()), shlex.quote(str(folder.absolute()))
    keep = " --keep-cr" if b"\r" in texts else ""
    advice = f"`git am{keep} {place}/*.patch`"
    if re.search(rb"(?m)^GIT binary patch$", texts):
        advice += ". quilt cannot apply their binary files"
    else:
        advice += f" or `QUILT_PATCHES={place} quilt push -a`"
    console.note(f"At the top of the {export.form.value}'s files, run {advice}.")
    return 0
