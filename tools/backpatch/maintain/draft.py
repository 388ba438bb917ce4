"""Changes to one project of a workspace, held in memory until they are known to be sound."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from .._util.text import decode_text, encode_like
from .._util.transaction import current_bytes, write_all
from ..diff import Patch
from ..errors import BackpatchError
from ..planning.shipped_files import parse_stored
from ..releases.selection import Release
from ..tree import CopyKind
from ..workspace import Fix, Lock, PatchFile, Project, Series
from ..workspace.fields import Table
from ..workspace.lock import format_lock, read_lock
from ..workspace.project import fix_problems
from ..workspace.series_file import read_fix, read_series
from .series_text import SeriesText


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
        source = text or decode_text(data)
        self.text = SeriesText(source, str(project.series_file))
        self.lock: Lock = project.lock
        self.files: dict[Path, bytes | None] = {}
        self._series = project.series

    @classmethod
    def start(cls, patches: Path, matrix: Path, text: str) -> SeriesDraft:
        return cls(Project(patches, matrix, _parse(text, patches / "series.toml"), {}), text)

    @property
    def series(self) -> Series:
        if edited := self.text.edited:
            # Only the edited fixes are read again, as `port` makes thousands of edits.
            problems: list[str] = []
            same = {fix.id: fix for fix in self._series.fixes if fix.id not in edited}
            fixes = tuple(same.get(i) or self._read_fix(i, problems) for i in self.text.fix_ids())
            if problems or None in edited:
                self._series = _parse(str(self.text), self._original.series_file)
            else:
                self._series = replace(self._series, fixes=fixes)
            edited.clear()
        return self._series

    def _read_fix(self, fix_id: str, problems: list[str]) -> Fix:
        table = Table(self.text.fix(fix_id).unwrap(), "", problems)
        fix = read_fix(table)
        table.finish()
        return fix

    @property
    def project(self) -> Project:
        return replace(self._original, series=self.series, lock=dict(sorted(self.lock.items())))

    def set_in_fix(self, fix_id: str, key: str, value: object) -> None:
        self.text.set(self.text.fix(fix_id), key, value)

    def extend_in_fix(self, fix_id: str, key: str, values: Iterable[str]) -> None:
        """Add to one of a fix's lists what it lacks."""
        old = getattr(self.series.fix(fix_id), key)
        if new := [value for value in dict.fromkeys(values) if value not in old]:
            self.set_in_fix(fix_id, key, [*old, *new])

    def release(self, version: Version) -> Release:
        return Release(self.project, version)

    def path_of(self, patch_file: str) -> Path:
        return self._original.patches_folder / patch_file

    def read(self, path: Path) -> bytes | None:
        return self.files[path] if path in self.files else current_bytes(path)

    def patch(self, variant: PatchFile) -> Patch:
        return parse_stored(self.read(self.path_of(variant.file)) or b"", variant.file)

    def commit(self, *, dry_run: bool = False) -> list[Path]:
        """Check the result and write it. Returns the files that change."""
        old, new = self._original, self.project
        if not self._is_new:
            for path in _patch_paths(old) - _patch_paths(new):
                self.files[path] = None
            if self._changes_builds():
                self.text.set(self.text.top, "revision", old.series.revision + 1)
        files = dict(self.files)
        if new.lock != old.lock or self._is_new:
            files[new.lock_file] = format_lock(new.name, new.lock).encode()
        files[new.series_file] = encode_like(str(self.text), self._seen[new.series_file] or b"")
        changes = {path: data for path, data in files.items() if data != current_bytes(path)}
        self._validate()
        if changes and not dry_run:
            write_all(changes, self.root, expected=self._seen)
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
        """Check the result as any command that loads it would."""
        project = replace(self.project, series=_parse(str(self.text), self._original.series_file))
        problems = list(fix_problems(project, lambda path: self.read(path) is not None))
        read_lock(
            project.lock_file, project.name, problems, format_lock(project.name, project.lock)
        )
        if problems:
            raise _unsound(problems)


def _parse(text: str, path: Path) -> Series:
    problems: list[str] = []
    series = read_series(path, problems, text)
    if series is None or problems:
        raise _unsound(problems)
    return series


def _patch_paths(project: Project) -> set[Path]:
    return {project.patches_folder / v.file for fix in project.series.fixes for v in fix.variants}


def _refuse_installed(root: Path) -> None:
    if Path(__file__).resolve().parents[1] in (root.resolve(), *root.resolve().parents):
        raise BackpatchError(
            f"{root} is inside the installed package, and is never changed. Start a workspace of "
            "your own, in another folder, with `backpatch init PROJECT --builtin`."
        )


def _unsound(problems: list[str]) -> BackpatchError:
    return BackpatchError(
        "\n  ".join(["Nothing was changed, as the result would be wrong:", *problems])
    )
