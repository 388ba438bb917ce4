"""Merging the reports of a matrix's shards and tiers."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from .._util import digests
from ..errors import BackpatchError
from .results import Cell, FixNote, MatrixReport, Tier


def merge_reports(paths: Sequence[Path]) -> MatrixReport:
    """One report of one CPU run and any GPU runs. A missing shard could hide a failure."""
    runs: dict[str, list[tuple[Path, MatrixReport]]] = {}
    for path in paths:
        report = _read(path)
        only_gpu = report.fixes and all(note.tier is Tier.GPU for note in report.fixes)
        runs.setdefault(_gpu_run(report) if only_gpu else "", []).append((path, report))
    # The CPU's first, as it has every fix in order.
    whole = [_merge_shards(runs[name]) for name in sorted(runs, key=bool)]
    notes: dict[tuple[str, str, Tier], FixNote] = {}
    for note in (note for report in whole for note in report.fixes):
        notes.setdefault((note.project, note.id, note.tier), note)
    cells = [cell for report in whole for cell in report.cells]
    cells.sort(key=lambda cell: (cell.project, Version(cell.release)))
    _check_agreement(cells)
    names = sorted(report.matrix for report in whole)
    matrix = names[0] if len(names) == 1 else digests.of_data(names)[:16]
    return MatrixReport(tuple(notes.values()), tuple(cells), matrix)


def _gpu_run(report: MatrixReport) -> str:
    """One matrix may run whole on several cards, and its shards on any mix of them."""
    cards = {cell.machine.card for cell in report.cells if cell.machine}
    return " ".join([report.matrix, *(sorted(cards) if report.shard[1] == 1 else ())])


def _merge_shards(shards: Sequence[tuple[Path, MatrixReport]]) -> MatrixReport:
    first_path, first = shards[0]
    count = first.shard[1]
    for path, report in shards:
        if (report.matrix, report.shard[1]) != (first.matrix, count):
            raise BackpatchError(
                f"{path} and {first_path} are not shards of one run: their releases, fixes, "
                "patches or numbers of shards differ."
            )
    found = [report.shard[0] for _, report in shards]
    for index in range(1, count + 1):
        if found.count(index) != 1:
            problem = "is given twice" if index in found else "is missing"
            raise BackpatchError(f"The report of shard {index}/{count} {problem}.")
    cells = tuple(cell for _, report in shards for cell in report.cells)
    return MatrixReport(first.fixes, cells, first.matrix)


def _check_agreement(cells: Sequence[Cell]) -> None:
    seen = set()
    patches: dict[tuple[str, str, str], str] = {}
    for cell in cells:
        name = f"{cell.fix} on {cell.project} {cell.release}"
        if cell.machine and (name, cell.machine.card) in seen:
            raise BackpatchError(f"Two reports have {name} from the {cell.machine.card}. Give one.")
        seen.add((name, cell.machine.card if cell.machine else ""))
        place = (cell.project, Version(cell.release).public, cell.fix)
        if patches.setdefault(place, cell.patch) != cell.patch:
            raise BackpatchError(
                f"The reports tested different patches for {name}. Run the older test again."
            )


def _read(path: Path) -> MatrixReport:
    try:
        return MatrixReport.from_json(json.loads(path.read_bytes()))
    except (LookupError, TypeError):
        problem = "it is other JSON"
    except ValueError as error:
        problem = str(error) if path.stat().st_size else "it is empty, so that run did not finish"
    raise BackpatchError(f"{path} is not the output of `backpatch test --json`: {problem}.")
