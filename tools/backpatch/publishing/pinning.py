"""`backpatch pin`: pointing a user's lock file at patched wheels."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from .._util import digests
from .._util.journal import undo_interrupted
from .._util.text import decode_text, encode_like
from .._util.transaction import write_all
from ..distributions.archives import WheelTree
from ..distributions.naming import is_patched, stock_version
from ..errors import BackpatchError
from ..lockfiles import Pin, read_lock_file
from ..lockfiles.built_wheels import find_built_wheels
from ..lockfiles.requirements import repinned
from ..lockfiles.toml_locks import repinned_pylock


@dataclass(frozen=True)
class Repin:
    """A pin, and the patched wheels that take its place: one for each platform."""

    pin: Pin
    version: Version
    wheels: Mapping[Path, str]  # with their SHA-256

    @property
    def is_portable(self) -> bool:
        return any(wheel.name.endswith("-any.whl") for wheel in self.wheels)

    @property
    def is_done(self) -> bool:
        same_files = not self.pin.hashes or self.pin.hashes == set(self.wheels.values())
        return self.pin.version == self.version and same_files


@dataclass(frozen=True)
class PinResult:
    tool: str  # "pip", "pylock", "uv" or "poetry"
    repins: tuple[Repin, ...]
    changed: tuple[Path, ...] = ()
    # For a lock that only its own tool may write: what to put in pyproject.toml, and what to run.
    settings: str = ""
    commands: tuple[str, ...] = ()


def pin_lock_file(
    path: Path, wheels: Sequence[Path] = (Path("dist"),), *, dry_run: bool = False
) -> PinResult:
    """`wheels` are patched wheels or their folders. A release's highest build is taken."""
    undo_interrupted(path.parent)
    (tool, pins), built = read_lock_file(path), find_built_wheels(wheels)
    repins = {pin: repin for pin in pins if (repin := _repin(pin, built))}
    if not repins:
        raise _nothing_to_pin(path, pins, wheels)
    for repin in repins.values():
        is_named = any(wheel in wheels for wheel in repin.wheels)
        if repin.pin.version and _rank(repin.version) < _rank(repin.pin.version) and not is_named:
            raise BackpatchError(
                f"{repin.pin.location} pins {repin.pin.version}, which outranks the best build in "
                f"{', '.join(map(str, wheels))}. To go back to {repin.version}, name that wheel."
            )
    pending = {pin: repin for pin, repin in repins.items() if not repin.is_done}
    if pending and tool in ("uv", "poetry"):
        steps = (_uv_steps if tool == "uv" else _poetry_steps)(path.parent, list(repins.values()))
        return PinResult(tool, tuple(repins.values()), (), *steps)
    old = {pin.file: pin.file_data for pin in pending}
    new = {}
    for file, data in old.items():
        own = {at: pending[p] for at, p in enumerate(pins) if p in pending and p.file == file}
        new[file] = encode_like(_rewritten(tool, decode_text(data), own), data)
    if new and not dry_run:
        write_all(new, path.parent, old)
    return PinResult(tool, tuple(repins.values()), tuple(new))


def _rank(version: Version) -> Version:
    """Without a build's digest, whose order means nothing."""
    return Version(str(version).rpartition(".")[0]) if is_patched(version) else version


def _repin(pin: Pin, built: Mapping[tuple[str, Version], list[Path]]) -> Repin | None:
    release = pin.version and stock_version(pin.version)
    versions = sorted(v for name, v in built if name == pin.name and stock_version(v) == release)
    if not versions:
        return None
    if len(rivals := [v for v in versions if _rank(v) == _rank(versions[-1])]) > 1:
        names = ", ".join(str(built[pin.name, version][0]) for version in rivals)
        raise BackpatchError(f"These are different builds of one revision: {names}. Name one.")
    paths = built[pin.name, versions[-1]]
    for wheel in paths:
        with WheelTree(wheel):  # a damaged or renamed file must not be vouched for by its hash
            pass
    repin = Repin(pin, versions[-1], {wheel: digests.of_file(wheel) for wheel in paths})
    if pin.no_binary and not (repin.is_done and pin.prefix):  # pip does take a wheel by address
        raise BackpatchError(
            f"{pin.no_binary}: --no-binary forbids wheels of {pin.name}, so its patched one could "
            f"not be installed. Add a line `--only-binary {pin.name}` below that one."
        )
    return repin


def _nothing_to_pin(path: Path, pins: Sequence[Pin], wheels: Sequence[Path]) -> BackpatchError:
    built = dict.fromkeys(
        (name, stock_version(version)) for name, version in find_built_wheels(wheels)
    )
    where = ", ".join(map(str, wheels))
    if not built:
        return BackpatchError(
            f"There is no patched wheel in {where}. Build one with `backpatch build` or `backpatch "
            "pick`, or name its folder after the lock file."
        )
    have = ", ".join(f"{name} {version}" for name, version in built)
    for pin in (pin for pin in pins if pin.name in (name for name, _ in built)):
        if pin.version is None:
            return BackpatchError(
                f"{pin.location} does not pin {pin.name} to one release. Pin it with ==. "
                f"There are wheels for {have}."
            )
        release = stock_version(pin.version)
        advice = f"Run `backpatch build {pin.name}=={release}` first."
        if local := [v for name, v in built if name == pin.name and v.public == str(release)]:
            advice = f"If you install the {local[0]} build, pin that. Or: {advice}"
        return BackpatchError(
            f"{pin.location} pins {pin.name} {release}, and {where} has only {have}. {advice}"
        )
    return BackpatchError(f"{path} pins none of the patched releases in {where}: {have}.")


def _rewritten(tool: str, text: str, repins: Mapping[int, Repin]) -> str:
    """`repins` go by their pin's position in the lock."""
    if tool == "pip":
        changes = (
            (each.pin, each.version, sorted(each.wheels.values())) for each in repins.values()
        )
        return repinned(text, changes)
    return repinned_pylock(text, {at: (r.version, _pylock_wheels(r)) for at, r in repins.items()})


def _pylock_wheels(repin: Repin) -> dict[str, str]:
    return {_relative(wheel, repin.pin.file.parent): sha for wheel, sha in repin.wheels.items()}


def _uv_steps(folder: Path, repins: Sequence[Repin]) -> tuple[str, tuple[str, ...]]:
    """A constraint also reaches a package that only a dependency asks for."""
    links = dict.fromkeys(
        _relative(wheel.parent, folder) for each in repins for wheel in each.wheels
    )
    pins = dict.fromkeys(f"{each.pin.name}=={each.version}" for each in repins)
    lists = {"find-links": links, "constraint-dependencies": pins}
    lines = (
        f"{key} = {json.dumps(list(values), ensure_ascii=False)}" for key, values in lists.items()
    )
    return "\n".join(["[tool.uv]", *lines]), ("uv lock",)


def _poetry_steps(folder: Path, repins: Sequence[Repin]) -> tuple[str, tuple[str, ...]]:
    """Poetry locks all groups together, so one more group redirects a package for each of them."""
    lines, commands = ["[tool.poetry.group.backports.dependencies]"], ["poetry lock"]
    for repin in repins:
        first, *others = repin.wheels
        if others:  # a path names one wheel
            source = f'version = "{repin.version}", source = "patched"'
            commands = [
                "poetry source add --priority=explicit patched URL_OF_BUILD_INDEX",
                "poetry lock",
            ]
        else:
            source = f"path = {json.dumps(_relative(first, folder), ensure_ascii=False)}"
        lines.append(f"{repin.pin.name} = {{ {source} }}")
    return "\n".join(dict.fromkeys(lines)), tuple(commands)


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()
