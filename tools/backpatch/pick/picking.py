"""`backpatch pick`: lock, import, port, prove and build. Nothing is written unless it all holds."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from .._util.cache import scratch_folder
from .._util.journal import undo_interrupted
from ..errors import BackpatchError
from ..maintain.draft import SeriesDraft
from ..maintain.editor import SeriesEditor
from ..maintain.init import start_project
from ..maintain.range_edits import is_pin
from ..releases.selection import parse_specifier
from ..releases.stock_files import StockFiles
from ..workspace import load_workspace
from ..workspace.advisories import parse_advisory
from ..workspace.series_file import FIX_ID
from .clone import open_clone, repository_address
from .commits import read_commits
from .prover import ProofSettings
from .results import PickResult
from .session import PickChoices, PickSession


def pick_commits(
    pin: str,
    revisions: Sequence[str],
    clone: str | Path,
    *,
    root: Path = Path(),
    output: Path = Path("dist"),
    advisories: Sequence[str] = (),
    fix_id: str | None = None,
    prerequisites: bool = False,
    proof: ProofSettings | None = ProofSettings(),  # noqa: B008 (it is frozen)
    stock_files: StockFiles | None = None,
) -> PickResult:
    """Carry commits of `clone` to the release `pin`, in the workspace `root`, which may be new.

    With `proof=None` no test is run. A conflict is stored for `backpatch edit`, and a failed test
    leaves the workspace as it was.
    """
    name, specifier = _parse_pin(pin)
    if fix_id and not FIX_ID.fullmatch(fix_id):
        raise BackpatchError(f"{fix_id!r}: an id may hold only letters, digits, '.', '_' and '-'.")
    for requirement in proof.requires if proof else ():
        try:
            Requirement(requirement)
        except InvalidRequirement:
            problem = f"--with takes a requirement such as 'trustme>=1', not {requirement!r}."
            raise BackpatchError(problem) from None
    ids = tuple(dict.fromkeys(map(parse_advisory, advisories)))
    choices = PickChoices(output, ids, fix_id, prerequisites, proof)
    with ExitStack() as stack:
        files = stock_files or stack.enter_context(closing(StockFiles()))
        repository = stack.enter_context(
            open_clone(str(clone), revisions, files.note, offline=files.offline)
        )
        commits = read_commits(repository, revisions)
        editor = stack.enter_context(closing(SeriesEditor(_open_draft(root, name), files)))
        version = min(editor.select(specifier))
        address = repository_address(str(clone), repository, editor.draft.series.repository)
        scratch = stack.enter_context(scratch_folder())
        return PickSession(editor, version, commits, address, choices, scratch).run()


def _parse_pin(pin: str) -> tuple[str, SpecifierSet]:
    requirement = parse_specifier(pin)
    if not is_pin(requirement.specifier):
        raise BackpatchError(
            f"'{pin}' is not one release. Name the one that you run: {requirement.name}==VERSION."
        )
    return canonicalize_name(requirement.name), requirement.specifier


def _open_draft(root: Path, name: str) -> SeriesDraft:
    undo_interrupted(root)
    if (root / "patches" / name / "series.toml").exists():
        return SeriesDraft(load_workspace(root).project(name))
    return start_project(root, name, SpecifierSet(), with_fixes=False)
