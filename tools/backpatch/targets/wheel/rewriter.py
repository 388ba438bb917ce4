"""Copying a wheel with some files changed and a new version."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from zipfile import BadZipFile, ZipInfo

from packaging.version import Version

from ..._util.atomic import replacing
from ..._util.bytecode import source_of
from ...distributions.archives import WheelTree, is_executable
from ...distributions.naming import VERSION_FIELD
from ...distributions.record import format_record, parse_record, record_entry
from ...distributions.zipwriter import Stamp, ZipWriter
from ...errors import BackpatchError
from ...tree import Changes, File, Overlay, Tree

# Written anew, or signatures of the old one.
_RECORDS = ("RECORD", "RECORD.jws", "RECORD.p7s")


def rewrite_wheel(
    wheel: WheelTree,
    folder: Path,
    version: Version,
    changes: Changes,
    added_metadata: Mapping[str, bytes],
    *,
    normalise: bool = False,
) -> Path:
    """Write the new wheel into `folder`.

    `added_metadata` goes into .dist-info. `normalise` drops the order, times and umask that a
    build left in the archive.
    """
    name, _, *tags = wheel.path.name.split("-")
    target = folder / "-".join([name, str(version), *tags])
    old_stem, new_stem = wheel.dist_info.removesuffix(".dist-info"), f"{name}-{version}"
    pending = {
        **{p: None for p in wheel.members if p.endswith(".pyc") and source_of(p) in changes},
        **changes,
        f"{wheel.dist_info}/METADATA": _metadata(Overlay(wheel, changes), wheel.dist_info, version),
        **{f"{wheel.dist_info}/{path}": File(data) for path, data in added_metadata.items()},
        **{f"{wheel.dist_info}/{record}": None for record in _RECORDS},
    }
    members = {member.filename: member for member in wheel.zip.infolist()}
    files = {wheel.members[p].filename if p in wheel.members else p: f for p, f in pending.items()}
    names = list({**members, **files})
    if normalise:
        names = sorted(name for name in names if not name.endswith("/"))
    # Installers that stream a wheel expect its metadata last.
    names.sort(key=lambda name: name.startswith(f"{wheel.dist_info}/"))
    old_record = wheel.read(f"{wheel.dist_info}/RECORD")
    known = parse_record(old_record.data) if old_record else {}
    record = {}

    def renamed(name: str) -> str:
        moves = name.startswith((f"{old_stem}.dist-info/", f"{old_stem}.data/"))
        return new_stem + name[len(old_stem) :] if moves else name

    try:
        with replacing(target) as out, wheel.path.open("rb") as source:
            writer = ZipWriter(out)
            for old_name in names:
                new_name, member = renamed(old_name), members.get(old_name)
                if file := files.get(old_name):
                    writer.add(new_name, file.data, _stamp(member, file.executable, normalise))
                    record[new_name] = record_entry(file.data)
                elif member and old_name not in files:
                    writer.copy(new_name, member, source, _stamp(member, None, normalise))
                    if not member.is_dir():
                        record[new_name] = _entry(wheel, member, known.get(old_name))
            record_name = f"{new_stem}.dist-info/RECORD"
            writer.add(record_name, format_record({**record, record_name: ("", "")}), Stamp.plain())
            writer.finish()
    except BadZipFile as error:
        raise BackpatchError(
            f"{wheel.path} is damaged: {error}. Download or build it again."
        ) from None
    return target


def _stamp(member: ZipInfo | None, executable: bool | None, normalise: bool) -> Stamp:
    """The member's own stamp, unless it is new, its run bit changes or it is to be dropped."""
    had_run_bit = bool(member and is_executable(member))
    if member and not normalise and executable in (None, had_run_bit):
        return Stamp.of(member)
    return Stamp.plain(had_run_bit if executable is None else executable)


def _entry(wheel: WheelTree, member: ZipInfo, known: tuple[str, str] | None) -> tuple[str, str]:
    """Hashing every member would take most of the time, so a plausible stock entry is kept."""
    if known and known[0].startswith("sha") and known[1] == str(member.file_size):
        return known
    with wheel.open(member) as stream:
        return record_entry(stream.read())


def _metadata(wheel: Tree, dist_info: str, version: Version) -> File:
    file = wheel.read(f"{dist_info}/METADATA")
    field = file and VERSION_FIELD.search(file.data)
    if not (file and field):
        raise BackpatchError(f"A patch takes the version out of {dist_info}/METADATA.")
    data = file.data[: field.start(1)] + str(version).encode() + file.data[field.end(1) :]
    return File(data, file.executable)
