"""Changes to one project of a workspace, held in memory until they are known to be sound."""

from __future__ import annotations

import codecs
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from .._util import digests
from .._util.cache import cache_dir
from ..diff import Patch, parse_patch, strip_paths
from ..errors import BackpatchError
from ..releases.selection import Release
from ..tree import CopyKind
from ..workspace import Fix, Lock, PatchFile, Project, Series
from ..workspace.lock import format_lock
from ..workspace.project import load_project
from ..workspace.series_file import read_series
from .series_text import SeriesText
from .transaction import current_bytes, write_all

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


class SeriesDraft:
    """Edit `text`, `lock` and `files`, read the result from `project`, then `commit`."""

    def __init__(self, project: Project, text: str | None = None) -> None:
        """`text` is the series of a project that is not on disk yet."""
        self._original = project
        self.root = project.patches_folder.parents[1]
        _refuse_installed(self.root)
        self._seen = {
            path: current_bytes(path) for path in (project.series_file, project.lock_file)
        }
        data = self._seen[project.series_file] or b""
        self._is_new = text is not None
        self._mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
        self._encoding = _MARKS.get(self._mark, "utf-8")
        source = text or data[len(self._mark) :].decode(self._encoding)
        self.text = SeriesText(source, str(project.series_file))
        self.lock: Lock = project.lock
        self.files: dict[Path, bytes | None] = {}
        self._parsed = source, project.series

    @classmethod
    def start(cls, patches: Path, matrix: Path, text: str) -> SeriesDraft:
        return cls(Project(patches, matrix, _parse(text, patches / "series.toml"), {}), text)

    @property
    def series(self) -> Series:
        text = str(self.text)
        if self._parsed[0] != text:
            self._parsed = text, _parse(text, self._original.series_file)
        return self._parsed[1]

    @property
    def project(self) -> Project:
        return replace(self._original, series=self.series, lock=dict(sorted(self.lock.items())))

    def release(self, version: Version) -> Release:
        return Release(self.project, version)

    def path_of(self, patch_file: str) -> Path:
        return self._original.patches_folder / patch_file

    def read(self, path: Path) -> bytes | None:
        return self.files[path] if path in self.files else current_bytes(path)

    def patch(self, variant: PatchFile) -> Patch:
        path = self.path_of(variant.file)
        return strip_paths(parse_patch(self.read(path) or b"", variant.file))

    def commit(self, *, dry_run: bool = False) -> list[Path]:
        """Check the result and write it. Returns the files that change."""
        old, new = self._original, self.project
        if not self._is_new:
            for path in _patch_paths(old) - _patch_paths(new):
                self.files[path] = None
            if self._changes_builds():
                self.text.set(self.text.top, "revision", old.series.revision + 1)
        # In this order, a run that is killed halfway leaves a series whose files all exist.
        files = {path: data for path, data in self.files.items() if data is not None}
        if new.lock != old.lock or self._is_new:
            files[new.lock_file] = format_lock(new.name, new.lock).encode()
        files[new.series_file] = self._mark + str(self.text).encode(self._encoding)
        every = {**files, **{path: None for path in self.files if path not in files}}
        changes = {path: data for path, data in every.items() if data != current_bytes(path)}
        self._validate()
        if changes and not dry_run:
            self._write(changes)
        return list(changes)

    def _changes_builds(self) -> bool:
        """Whether the patches differ, or which of them a release that stays locked gets."""
        kept = [version for version in self._original.lock if version in self.lock]

        def essence(fix: Fix) -> object:
            chosen = [fix.variant(version, form) for version in kept for form in CopyKind]
            return fix.id, fix.variants, chosen

        before, after = self._original.series.fixes, self.series.fixes
        return list(map(essence, before)) != list(map(essence, after)) or any(
            self.read(path) != current_bytes(path) for path in _patch_paths(self.project)
        )

    def _validate(self) -> None:
        """Load the result as any command would, with empty files standing in for the real ones."""
        project, problems = self.project, list[str]()
        contents = {
            **{path: b"" for path in _named_paths(project) if self.read(path) is not None},
            project.series_file: str(self.text).encode(),
            project.lock_file: format_lock(project.name, project.lock).encode(),
        }
        with tempfile.TemporaryDirectory() as name:
            for path, data in contents.items():
                stand_in = name / path.relative_to(self.root)
                stand_in.parent.mkdir(parents=True, exist_ok=True)
                stand_in.write_bytes(data)
            load_project(Path(name), project.name, problems)
        if problems:
            raise _unsound(problems, Path(name), self.root)

    def _write(self, changes: dict[Path, bytes | None]) -> None:
        from filelock import FileLock

        name = digests.of_bytes(bytes(self.root.resolve()))[:16]
        cache_dir("scratch").mkdir(parents=True, exist_ok=True)
        with FileLock(cache_dir("scratch") / f"workspace-{name}.lock"):
            for path, data in self._seen.items():
                if current_bytes(path) != data:
                    raise BackpatchError(
                        f"{path} changed while this command ran, so nothing was written. "
                        "Run it again."
                    )
            write_all(changes, self.root)


def _parse(text: str, real: Path) -> Series:
    problems: list[str] = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, real.name)
        path.write_bytes(text.encode())
        series = read_series(path, problems)
    if series is None or problems:
        raise _unsound(problems, path, real)
    return series


def _patch_paths(project: Project) -> set[Path]:
    return {project.patches_folder / v.file for fix in project.series.fixes for v in fix.variants}


def _named_paths(project: Project) -> Iterator[Path]:
    yield from _patch_paths(project)
    yield from (project.matrix_folder / f.probe.file for f in project.series.fixes if f.probe)


def _refuse_installed(root: Path) -> None:
    if Path(__file__).resolve().parents[1] in (root.resolve(), *root.resolve().parents):
        raise BackpatchError(
            f"{root} is inside the installed package, and is never changed. Start a workspace of "
            "your own, in another folder, with `backpatch init PROJECT --builtin`."
        )


def _unsound(problems: list[str], stand_in: Path, real: Path) -> BackpatchError:
    lines = (problem.replace(str(stand_in), str(real)) for problem in problems)
    return BackpatchError(
        "\n  ".join(["Nothing was changed, as the result would be wrong:", *lines])
    )
