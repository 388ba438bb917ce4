"""What every change to a series works with: its draft, and the releases' files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .._util.words import Note, Word
from ..distributions.archives import WheelTree, read_sdist
from ..errors import BackpatchError
from ..planning.platform_files import wheel_per_platform
from ..planning.states import FixState
from ..releases.file_cache import open_locked
from ..releases.selection import Release
from ..releases.stock_files import StockFiles
from ..tree import CopyKind, Tree
from ..workspace import LockedFile, Project
from .draft import SeriesDraft
from .range_edits import is_pin
from .source import ReleaseSource, holds_package, main_package, package_parent

_SOURCES_KEPT = 4  # an sdist is held in memory


class SeriesChange(Word):
    """What a command did about a fix. Where it did nothing, the fix's FixState says why."""

    ADDED = "added"
    NEW_VARIANT = "new variant"
    WIDENED = "widened"
    MERGED = "merged"
    PORTED = "ported"
    UPDATED = "updated"
    UNCHANGED = "unchanged"
    SKIPPED = "skipped"
    WAITING = "waiting"


@dataclass(frozen=True)
class FixOutcome:
    """What became of one fix on one release."""

    fix: str
    release: str
    result: SeriesChange | FixState
    detail: str = ""
    patch: str | None = None
    remarks: tuple[str, ...] = ()

    @property
    def needs_person(self) -> bool:
        return self.result in (FixState.CONFLICT, FixState.BLOCKED)


@dataclass(frozen=True)
class SeriesUpdate:
    """What a command did to a series."""

    draft: SeriesDraft
    outcomes: Sequence[FixOutcome]
    changed: Sequence[Path]
    versions: Sequence[Version] = ()  # those that were newly locked, or ported to
    dropped: Sequence[str] = ()  # fixes, or releases
    idle: Sequence[str] = ()  # the fixes that no locked release needs now


class SeriesEditor:
    def __init__(
        self, draft: SeriesDraft, stock_files: StockFiles, note: Note | None = None
    ) -> None:
        self.draft = draft
        self.stock_files = stock_files
        self.note = note or stock_files.note
        self._sources: dict[Version, ReleaseSource] = {}
        self._wheels = ExitStack()

    def close(self) -> None:
        self._wheels.close()

    def restart(self) -> None:
        """Go on with a fresh draft, once the last one is written."""
        self.draft = SeriesDraft(self.draft.project)

    @property
    def name(self) -> str:
        return self.draft.series.project

    def lock(self, specifier: SpecifierSet) -> list[Version]:
        """Lock the matching releases, and return them. A locked file's hash never changes."""
        found = self.stock_files.index(f"{self.name}{specifier}").lock(self.name, specifier)
        lock = dict(self.draft.lock)
        for version, files in found.items():
            known = {file.name: file for file in lock.get(version, ())}
            for file in files:
                if known.setdefault(file.name, file).sha256 != file.sha256:
                    raise BackpatchError(
                        f"The index's {file.name} has SHA-256 {file.sha256}, and the lock has "
                        f"{known[file.name].sha256}. If you trust the new file, run `backpatch "
                        f"drop {self.name}=={version}` and lock it again."
                    )
            lock[version] = tuple(known.values())
        self.draft.lock = dict(sorted(lock.items()))
        return list(found)

    def select(self, specifier: SpecifierSet) -> list[Version]:
        """The locked releases that match. If none does, a single release is locked now."""
        if versions := list(specifier.filter(self.draft.lock, prereleases=True)):
            return versions
        if not is_pin(specifier):
            raise BackpatchError(
                f"No locked release matches {self.name}{specifier}. Name one release, or run "
                f"`backpatch lock '{self.name}{specifier}'` first."
            )
        versions = self.lock(specifier)
        self.note(f"Locking {self.name} {', '.join(map(str, versions))}.")
        return versions

    def select_all(self, specifiers: Sequence[SpecifierSet]) -> list[Version]:
        """What `select` gives for any of them. With none, every locked release."""
        return sorted({v for each in specifiers or [SpecifierSet()] for v in self.select(each)})

    def source(self, version: Version) -> ReleaseSource:
        source = self._sources.pop(version, None) or self._open(version)
        self._sources[version] = source
        source.series = self.draft.series
        if len(self._sources) > _SOURCES_KEPT:
            del self._sources[next(iter(self._sources))]
        return source

    def _open(self, version: Version) -> ReleaseSource:
        release, stock_files = Release(self._locking(version), version), self.stock_files
        files = sorted(release.locked_files, key=lambda file: file.size or 0)
        sdists, wheels = ([f for f in files if f.is_wheel is kind] for kind in (False, True))

        def is_available(file: LockedFile) -> bool:
            return not stock_files.offline or stock_files.is_cached(file)

        @cache
        def wheel() -> Tree | None:
            if not wheels or (sdists and not any(map(is_available, wheels))):
                return None
            chosen = next(filter(stock_files.is_cached, wheels), wheels[0])
            return self._wheels.enter_context(WheelTree(stock_files.fetch(release, chosen).path))

        @cache
        def platform_wheels() -> list[Tree]:
            """These download only what is read from them."""
            chosen = wheel_per_platform(list(filter(is_available, wheels)))
            opened = (open_locked(release, file, stock_files) for file in chosen)
            return [self._wheels.enter_context(each)[0] for each in opened]

        sdist = None
        if sdists and (is_available(sdists[0]) or not wheels):
            sdist = read_sdist(stock_files.fetch(release, sdists[0]).path)
        self._learn_layout(sdist, wheel)
        return ReleaseSource(self.draft.series, sdist, wheel, platform_wheels)

    def _locking(self, version: Version) -> Project:
        """The project with `version` in its lock. A patch's base may have been dropped."""
        project = self.draft.project
        if version in project.lock:
            return project
        index = self.stock_files.index(f"{self.name} {version}")
        return replace(project, lock=index.lock(self.name, SpecifierSet(f"=={version}")))

    def _learn_layout(self, sdist: Tree | None, wheel: Callable[[], Tree | None]) -> None:
        draft, text = self.draft, self.draft.text
        if sdist and holds_package(draft.series, sdist, CopyKind.SDIST):
            return
        built = wheel()
        copy, form = (built, CopyKind.WHEEL) if built else (sdist, CopyKind.SDIST)
        package = main_package(draft.series, copy, form) if copy else None
        if package and text.top.get("package") is None:
            text.set(text.top, "package", package)
            self.note(f"{self.name} is imported as {package}: that goes into series.toml.")
        if sdist and not holds_package(draft.series, sdist, CopyKind.SDIST):
            parent = package_parent(draft.series, sdist)
            if parent and parent not in dict(draft.series.layout):
                text.map_folder(parent, "")
                self.note(f"{self.name} keeps its code in {parent}: that goes into [layout].")
