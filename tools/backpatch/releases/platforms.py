"""Choosing one of a release's wheels."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import cache

from packaging.tags import Tag, compatible_tags, cpython_tags, mac_platforms, sys_tags
from packaging.utils import parse_wheel_filename

from ..errors import BackpatchError
from ..workspace import LockedFile

_LEGACY_GLIBC = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_LINUX = re.compile(r"(linux|manylinux(?:1|2010|2014)|manylinux_2_(\d+))_(.+)")
_VERSIONED = re.compile(r"(macosx|musllinux)_(\d+)_(\d+)_(.+)")
_PYTHON = re.compile(r"[a-z]{2}(3)(\d+)")


def choose_wheel(wheels: Sequence[LockedFile], platform: str | None) -> LockedFile:
    """The wheel for this machine, or for `platform`: a platform tag or a whole wheel tag."""
    pythons, platforms = _own_tags()
    if platform:
        pythons = _pythons(platform) or pythons
        platforms = _platforms(platform) or platforms

    def fits(tag: Tag) -> bool:
        return tag.platform in platforms if platform is None else _suits(tag, platform)

    def rank(tag: Tag) -> tuple[int, int]:
        if str(tag) == platform:
            return -1, -1
        return _position((tag.interpreter, tag.abi), pythons), _position(tag.platform, platforms)

    ranked = {}
    for wheel in sorted(wheels, key=lambda w: parse_wheel_filename(w.name)[2], reverse=True):
        if tags := [tag for tag in parse_wheel_filename(wheel.name)[3] if fits(tag)]:
            ranked[wheel] = min(map(rank, tags))
    if ranked:
        best = min(ranked, key=lambda wheel: ranked[wheel])
        # A lone wheel for another Python will do: it is only rewritten, not run.
        if ranked[best][0] < len(pythons) or len(ranked) == 1:
            return best
    offered = sorted({str(tag) for wheel in wheels for tag in parse_wheel_filename(wheel.name)[3]})
    raise BackpatchError(
        f"No one wheel of {' '.join(wheels[0].name.split('-')[:2])} fits "
        f"{platform or 'this machine'}. Pick one with --platform: {', '.join(offered)}. "
        "Or build the sdist with --from-source."
    )


def is_for(wheel_name: str, platform: str) -> bool:
    return any(_suits(tag, platform) for tag in parse_wheel_filename(wheel_name)[3])


@cache
def _own_tags() -> tuple[list[tuple[str, str]], list[str]]:
    """This machine's Pythons and platforms, best first."""
    own = list(sys_tags())
    pythons = dict.fromkeys((tag.interpreter, tag.abi) for tag in own)
    return list(pythons), list(dict.fromkeys(tag.platform for tag in own))


def _suits(tag: Tag, platform: str) -> bool:
    if "-" in platform and (tag.interpreter, tag.abi) not in _pythons(platform):
        return False
    machine = platform.rpartition("-")[2]
    return tag.platform in (machine, "any", *_platforms(platform)) or _runs_on(
        tag.platform, machine
    )


@cache
def _pythons(platform: str) -> list[tuple[str, str]]:
    """What the Python of a whole tag can load, best first."""
    if platform.count("-") != 2:
        return []
    interpreter, abi, _ = platform.split("-")
    tags = [Tag(interpreter, abi, "any")]
    if found := _PYTHON.fullmatch(interpreter):
        version = int(found[1]), int(found[2])
        if interpreter.startswith("cp"):
            tags += cpython_tags(version, [abi], ["any"])
        tags += compatible_tags(version, interpreter, ["any"])
    return [*((tag.interpreter, tag.abi) for tag in tags), ("py3", "none")]


@cache
def _platforms(platform: str) -> list[str]:
    """What a macOS or musl machine can run, best first."""
    found = _VERSIONED.fullmatch(platform.rpartition("-")[2])
    if not found:
        return []
    major, minor, architecture = int(found[2]), int(found[3]), found[4]
    if found[1] == "macosx":
        return [found[0], *mac_platforms((major, minor), architecture)]
    return [f"musllinux_{major}_{older}_{architecture}" for older in range(minor, -1, -1)]


def _position(item: object, order: Sequence[object]) -> int:
    return order.index(item) if item in order else len(order)


def _runs_on(wheel_platform: str, machine: str) -> bool:
    """Whether a Linux wheel has the machine's architecture and needs no newer glibc."""
    wheel, wanted = _LINUX.fullmatch(wheel_platform), _LINUX.fullmatch(machine)
    return bool(wheel and wanted and wheel[3] == wanted[3] and _glibc(wheel) <= _glibc(wanted))


def _glibc(match: re.Match[str]) -> float:
    return int(match[2]) if match[2] else _LEGACY_GLIBC.get(match[1], float("inf"))
