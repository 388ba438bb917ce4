"""The Python API. Like the commands, each method imports what it needs when it is called."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Union

from ._util.words import silent

if TYPE_CHECKING:
    from .audit.targets import AuditResult
    from .matrix.results import MatrixReport
    from .pick.results import PickResult
    from .planning.plan import Plan
    from .releases.selection import Release
    from .releases.stock_files import StockFiles
    from .targets.wheel.building import Build
    from .workspace import Workspace

StrPath = Union[str, "os.PathLike[str]"]


def open_workspace(
    path: StrPath | None = None,
    *,
    create: bool = False,
    offline: bool = False,
    platform: str | None = None,
    log: Callable[[str], None] | None = None,
) -> OpenWorkspace:
    """The workspace at `path`, else the current folder's, else the built-in one.

    With `create`, the folder need not be a workspace yet: `pick` starts one there. `log` gets each
    line of progress.
    """
    from .releases.stock_files import StockFiles
    from .workspace import find_root, load_workspace

    root = None if path is None else Path(path)
    root = (root or find_root(Path.cwd()) or Path()) if create else load_workspace(root).root
    return OpenWorkspace(root.absolute(), StockFiles(offline, platform, log or silent))


class OpenWorkspace:
    """A workspace and its connection to the index. Each call reads the workspace's files afresh.

    A release is a specifier, or the path of a wheel or an sdist. `fixes` chooses fixes by id, along
    with those that they need. By default all are taken.
    """

    def __init__(self, root: Path, stock_files: StockFiles) -> None:
        self.root = root
        self._stock_files = stock_files

    def __enter__(self) -> OpenWorkspace:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        self._stock_files.close()

    def releases(self, *specifiers: str) -> list[str]:
        """The locked releases that match, or all of them, each as `name==version`."""
        return [f"{each.project.name}=={each.version}" for each in self._select(specifiers, ())]

    def plan(self, release: StrPath, *, fixes: Collection[str] = ()) -> Plan:
        """What `build` would do to one release. A conflict is a step of the plan, not an error."""
        from .status import plan_build

        chosen = self._select_one(release, fixes)
        return plan_build(chosen, self._stock_files, chosen.fix_ids(_listed(fixes)))

    def build(
        self,
        release: StrPath,
        output: StrPath = "dist",
        *,
        fixes: Collection[str] = (),
        skip: Collection[str] = (),
        index: StrPath | None = None,
        from_source: bool = False,
    ) -> Build:
        """Write one release's patched wheel. Raises a Finding if a fix cannot go in."""
        from .publishing.building import build_releases

        (result,) = build_releases(
            [self._select_one(release, fixes)],
            self._stock_files,
            Path(output),
            index=None if index is None else Path(index),
            fix_ids=_listed(fixes),
            skipped=_listed(skip),
            from_source=from_source,
        )
        if result.error:
            raise result.error
        assert result.build
        return result.build

    def test(
        self,
        *releases: StrPath,
        fixes: Collection[str] = (),
        gpu: bool = False,
        python: StrPath | None = None,
    ) -> MatrixReport:
        """Run the probes on stock and patched builds. A failure is a cell of the report."""
        from .matrix.runner import run_matrix

        chosen, files = self._select(releases, fixes), self._stock_files
        return run_matrix(chosen, files, fix_ids=_listed(fixes), gpu=gpu, python=_text(python))

    def audit(
        self,
        target: StrPath | None = None,
        *,
        fixes: Collection[str] = (),
        python: StrPath | None = None,
        project: str | None = None,
    ) -> AuditResult:
        """Which fixes a wheel, an sdist, a folder, a lock file or an environment has and lacks."""
        from .audit.targets import audit_target

        return audit_target(
            self._load(),
            None if target is None else Path(target),
            self._stock_files,
            python=_text(python),
            project=project,
            fix_ids=_listed(fixes),
        )

    def pick(
        self,
        pin: str,
        *commits: str,
        clone: StrPath,
        output: StrPath = "dist",
        advisories: Collection[str] = (),
        prerequisites: bool = False,
        requires: Collection[str] = (),
        python: StrPath | None = None,
    ) -> PickResult:
        """Port upstream's commits to the release `pin`, prove them and build its wheel."""
        from .pick.picking import pick_commits
        from .pick.prover import ProofSettings

        return pick_commits(
            pin,
            commits,
            os.fspath(clone),
            root=self.root,
            output=Path(output),
            advisories=_listed(advisories),
            prerequisites=prerequisites,
            proof=ProofSettings(_listed(requires), _text(python)),
            stock_files=self._stock_files,
        )

    def _load(self) -> Workspace:
        from .workspace import load_workspace

        return load_workspace(self.root)

    def _select(self, names: Sequence[StrPath], fixes: Collection[str]) -> list[Release]:
        from .releases.selection import select_releases

        return select_releases(self._load(), [os.fspath(name) for name in names], _listed(fixes))

    def _select_one(self, name: StrPath, fixes: Collection[str]) -> Release:
        from .releases.selection import select_one

        return select_one(self._load(), os.fspath(name), _listed(fixes))


def _text(path: StrPath | None) -> str | None:
    return None if path is None else os.fspath(path)


def _listed(values: Collection[str]) -> list[str]:
    """One string is one value, not a list of its letters."""
    return [values] if isinstance(values, str) else list(values)
