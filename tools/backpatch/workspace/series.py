"""A project's fixes in order, as values."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum

from packaging.version import Version

from ..errors import BackpatchError
from ..tree import CopyKind
from .ranges import Range


class BugStatus(Enum):
    """What the series says of a fix on a stock release."""

    AFFECTED = "affected"
    PARTIAL = "partial"
    UPSTREAM = "upstream"
    UNAFFECTED = "unaffected"


@dataclass(frozen=True)
class PatchFile:
    """One form of a fix: a patch file and the releases that it is for."""

    file: str
    releases: Range
    base: Version | None = None
    only: str = ""  # "tag" or "published"

    def fits(self, version: Version, form: CopyKind) -> bool:
        copy = "tag" if form is CopyKind.TAG else "published"
        return version in self.releases and self.only in ("", copy)


@dataclass(frozen=True)
class Partial:
    releases: Range
    has: tuple[str, ...]

    @property
    def detail(self) -> str:
        return f"the release has only: {', '.join(self.has)}"


@dataclass(frozen=True)
class Probe:
    file: str
    releases: Range
    fails_with: str
    device: str
    real: str
    stood_in: str
    requires: tuple[str, ...]
    tools: tuple[str, ...]
    folder: str = ""  # a copy of upstream's tests
    tests: tuple[str, ...] = ()  # those of them that show the bug
    crashes_with: str = ""  # what a process prints as it dies of the bug
    # Modules that must import on stock, or the cell is skipped.
    loads: tuple[str, ...] | None = None


@dataclass(frozen=True)
class Origin:
    """An upstream commit that a fix was taken from."""

    commit: str
    repository: str = ""
    author: str = ""


@dataclass(frozen=True)
class Fix:
    id: str
    title: str
    symptom: str
    links: tuple[str, ...]
    affects: Range
    upstream: Range
    upstream_in_tags: Range  # releases whose git tag has the fix and whose published files lack it
    partials: tuple[Partial, ...]
    needs: tuple[str, ...]
    bundles: tuple[str, ...]
    probe: Probe | None
    variants: tuple[PatchFile, ...]
    advisories: tuple[str, ...] = ()
    origins: tuple[Origin, ...] = ()
    gpu_probe: Probe | None = None
    verify_upstream: bool = False  # `upstream` is presumed: where the patch applies, it is wrong

    @property
    def probes(self) -> tuple[Probe, ...]:
        return tuple(probe for probe in (self.probe, self.gpu_probe) if probe)

    def bug_status(self, version: Version, form: CopyKind = CopyKind.WHEEL) -> BugStatus:
        if self.partial(version):
            return BugStatus.PARTIAL
        if version in self.upstream or (form is CopyKind.TAG and version in self.upstream_in_tags):
            return BugStatus.UPSTREAM
        is_affected = version in self.affects.with_candidates
        return BugStatus.AFFECTED if is_affected else BugStatus.UNAFFECTED

    def wants_patch(self, version: Version) -> bool:
        """Whether the release has the bug, or has part of the fix and a patch for the rest."""
        return self.bug_status(version) is BugStatus.AFFECTED or self.variant(version) is not None

    def partial(self, version: Version) -> Partial | None:
        return next((partial for partial in self.partials if version in partial.releases), None)

    def variant(self, version: Version, form: CopyKind = CopyKind.WHEEL) -> PatchFile | None:
        """The patch for this release, if it needs one and has one."""
        if self.bug_status(version, form) in (BugStatus.UPSTREAM, BugStatus.UNAFFECTED):
            return None
        return next((variant for variant in self.variants if variant.fits(version, form)), None)


@dataclass(frozen=True)
class Bundle:
    """Files that are copied into a patched build, from a package or a folder of the series."""

    name: str
    package: str
    folder: str
    subfolder: str
    include: tuple[str, ...]
    into: str
    manifest: str


@dataclass(frozen=True)
class Series:
    project: str
    revision: int
    tag: str
    repository: str
    package: str
    compiled: tuple[str, ...]
    precompiled: tuple[str, ...]
    probe_omit: tuple[str, ...]
    build_requires: tuple[str, ...]
    layout: tuple[tuple[str, str], ...]
    bundles: tuple[Bundle, ...]
    fixes: tuple[Fix, ...]
    probe_preload: tuple[str, ...] = ()
    subdirectory: str = ""  # where the repository keeps the project

    def fix(self, fix_id: str) -> Fix:
        for fix in self.fixes:
            if fix.id == fix_id:
                return fix
        known = ", ".join(fix.id for fix in self.fixes) or "none"
        raise BackpatchError(f"{self.project} has no fix '{fix_id}'. Its fixes are: {known}.")

    def choose(self, fix_ids: Collection[str] | None) -> tuple[Fix, ...]:
        """Those fixes and all that they need, in series order. None chooses every fix."""
        if fix_ids is None:
            return self.fixes
        chosen = {self.fix(fix_id).id for fix_id in fix_ids}
        for fix in reversed(self.fixes):
            if fix.id in chosen:
                chosen.update(fix.needs)
        return tuple(fix for fix in self.fixes if fix.id in chosen)

    def own_fix_ids(self, chosen: Collection[str]) -> list[str] | None:
        """Those of the chosen fixes that are this series'. With none chosen, None for all."""
        return [fix.id for fix in self.fixes if fix.id in chosen] if chosen else None

    def select(
        self, version: Version, chosen: Collection[str] = (), skipped: Collection[str] = ()
    ) -> list[str] | None:
        """Like `own_fix_ids`, less the skipped fixes that this release needs, and their users."""
        gone: set[str] = set()
        for fix in self.fixes:
            # Even a user that the release has no need of goes, or `choose` would follow its needs.
            if (fix.id in skipped and fix.wants_patch(version)) or gone.intersection(fix.needs):
                gone.add(fix.id)
        if not gone:
            return self.own_fix_ids(chosen)
        return [fix.id for fix in self.choose(self.own_fix_ids(chosen)) if fix.id not in gone]

    def bundles_of(self, fixes: Collection[Fix]) -> tuple[Bundle, ...]:
        used = {name for fix in fixes for name in fix.bundles}
        return tuple(bundle for bundle in self.bundles if bundle.name in used)

    def tag_of(self, version: Version) -> str:
        return self.tag.replace("{version}", version.public)

    def path_in(self, form: CopyKind, source_path: str) -> str:
        """Where that copy of a release keeps a file of the source tree."""
        if form is CopyKind.TAG and self.subdirectory:
            return f"{self.subdirectory}/{source_path}"
        if form is CopyKind.WHEEL:
            for source, installed in sorted(self.layout, key=lambda pair: -len(pair[0])):
                if source_path.startswith(source):
                    return installed + source_path[len(source) :]
        return source_path
