"""pip's requirements files, read with each pin's place in the text, so that it can be changed."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from .._util.redaction import redact
from .._util.text import read_text
from ..distributions.naming import SUFFIXES, parse_filename, version_or_none
from ..errors import BackpatchError
from .pins import Pin, local_place

_IGNORED = re.compile(r"(?<!\S)#[^\r\n]*|\\(\r\n?|\n)")  # comments, and breaks in a continued line
_OPTION = re.compile(r"(-[a-z]|--[a-z-]+)[\s=]*(.*)")
_HASH = re.compile(r"--hash[\s=]+(\w+):(\w+)")
_NAME = re.compile(r"[\w.-]+\s*(\[[^\]]*\])?")
_VARIABLE_VERSION = re.compile(r"([\w.-]+)[^@;]*\$\{\w+\}")
_FORMATS = re.compile(r"""--(no|only)-binary[\s=]+['"]?([^\s'"]+)""")
_INCLUDES = ("-r", "--requirement", "-c", "--constraint")
_SOURCES = ("-f", "--find-links", "-i", "--index-url", "--extra-index-url")


def read_requirements(path: Path) -> list[Pin]:
    """An option holds for every pin, even from a later line or an included file."""
    reader = _RequirementsReader()
    pins, no_binary = list(reader.read(path)), reader.no_binary
    return [
        replace(
            pin,
            places=(*pin.places, *reader.places),
            no_binary=no_binary.get(pin.name, no_binary.get(":all:", "")),
        )
        for pin in pins
    ]


def repinned(text: str, changes: Iterable[tuple[Pin, Version, Sequence[str]]]) -> str:
    """`text` with each pin's new version and, if the pin has hashes, its new SHA-256s."""
    for pin, version, hashes in sorted(changes, key=lambda change: -change[0].version_span[0]):
        if pin.hashes_span:
            start, end = pin.hashes_span
            gap = text[len(text[:start].rstrip(" \t\r\n\\")) : start]
            text = text[:start] + gap.join(f"--hash=sha256:{each}" for each in hashes) + text[end:]
        start, end = pin.version_span
        text = f"{text[:start]}{pin.prefix}{version}{text[end:]}"
    return text


class _RequirementsReader:
    def __init__(self) -> None:
        self.places: list[Path] = []
        self.no_binary: dict[str, str] = {}  # by name, the option's place. Empty: --only-binary
        self._seen: set[Path] = set()

    def read(self, path: Path) -> Iterator[Pin]:
        if path.resolve() in self._seen:
            return
        self._seen.add(path.resolve())
        data, text = path.read_bytes(), read_text(path)
        # Blanked rather than removed, so that offsets still hold in the real text.
        plain = _IGNORED.sub(lambda found: " " * len(found[0]), text)
        number, counted = 1, 0
        for line in re.finditer(r"\S[^\r\n]*", plain):
            number, counted = number + text.count("\n", counted, line.start()), line.start()
            here, option = Pin("", None, path, data, number), _OPTION.fullmatch(line[0].rstrip())
            if option is None:
                yield from _requirement(line[0], line.start(), here)
            elif option[1] in ("-e", "--editable") and "egg=" in option[2]:
                yield from _requirement(option[2], line.start() + option.start(2), here)
            elif option[1] in _INCLUDES:
                place = local_place(option[2].strip("'\""), path)
                if not (place and place.is_file()):
                    raise BackpatchError(
                        f"{here.location} includes {redact(option[2])}, which is not a file here."
                    )
                yield from self.read(place)
            else:
                if option[1] in _SOURCES and (place := local_place(option[2].strip("'\""), path)):
                    self.places.append(place)
                for kind, names in _FORMATS.findall(line[0]):
                    self._limit_formats(names, here.location if kind == "no" else "")

    def _limit_formats(self, names: str, place: str) -> None:
        """As pip does: :all: overrides what came before, and :none: empties its option's list."""
        for name in names.split(","):
            if name == ":all:":
                self.no_binary = {name: place}
            elif name == ":none:":
                self.no_binary = {n: p for n, p in self.no_binary.items() if bool(p) != bool(place)}
            else:
                self.no_binary[canonicalize_name(name)] = place


def _requirement(line: str, offset: int, here: Pin) -> Iterator[Pin]:
    hashes = list(_HASH.finditer(line))
    stated = re.split(r"\s-", line)[0].rstrip()
    name, version, address, span, prefix = _parsed(stated, here.location)
    if name:
        place = local_place(address, here.file) if address else None
        yield replace(
            here,
            name=name,
            version=version,
            hashes=frozenset(found[2].lower() for found in hashes if found[1] == "sha256"),
            places=(place,) if place else (),
            is_source=bool(address) and not version,
            version_span=(offset + span[0], offset + span[1]),
            prefix=prefix,
            hashes_span=(offset + hashes[0].start(), offset + hashes[-1].end()) if hashes else None,
            marker=re.sub(r"""[\s'"]""", "", stated.partition(";")[2]),
        )


def _parsed(stated: str, place: str) -> tuple[str, Version | None, str, tuple[int, int], str]:
    """The name, the version, the file's address, and the span and prefix for a new version."""
    first = re.split(r"[\s;]", stated)[0]
    is_address = re.match(r"[\w+]+:|[./$~]|[^@]*[/\\]", first) or first.endswith(SUFFIXES)
    if is_address and not re.match(r"[\w.\[\],-]+@", first):
        name, version = _named_file(first)
        return name, version, first, (0, len(first)), f"{name}=="
    if variable := _VARIABLE_VERSION.match(stated):
        stated = variable[1]  # pip fills it in as it installs, so the file pins no release
    try:
        requirement = Requirement(stated)
    except InvalidRequirement as error:
        reason = str(error).partition("\n")[0]
        raise BackpatchError(f"{place}: {redact(stated)!r} is no requirement: {reason}.") from None
    name, named = canonicalize_name(requirement.name), _NAME.match(stated)
    assert named
    if requirement.url:
        span = len(named[0].rstrip()), stated.index(requirement.url) + len(requirement.url)
        return name, _named_file(requirement.url)[1], requirement.url, span, "=="
    exact = re.compile(r"===?\s*([^\s,;)]+)").search(stated.partition(";")[0], named.end())
    if exact is None:
        return name, None, "", (0, 0), ""
    return name, version_or_none(exact[1]), "", exact.span(1), ""


def _named_file(address: str) -> tuple[str, Version | None]:
    """What a wheel's or an sdist's address says. A folder's or a clone's has at most a name."""
    file = unquote(re.split(r"[#?\[]", re.split(r"[/\\]", address)[-1])[0])
    try:
        return parse_filename(file)
    except BackpatchError:
        egg = re.search(r"[#&]egg=([\w.-]+)", address)
        return canonicalize_name(egg[1]) if egg else "", None
