"""Merging the reports of a matrix's shards."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path

from packaging.version import Version

from ..errors import BackpatchError
from .results import MatrixReport


def merge_reports(paths: Sequence[Path]) -> MatrixReport:
    """One report of the whole matrix. A missing shard is an error, so it cannot hide a failure."""
    reports = [_read(path) for path in paths]
    first = reports[0]
    count = first.shard[1]
    for path, report in zip(paths, reports):
        if (report.matrix, report.shard[1]) != (first.matrix, count):
            raise BackpatchError(
                f"{path} and {paths[0]} are not shards of one run: their releases, fixes, patches "
                "or numbers of shards differ."
            )
    found = [report.shard[0] for report in reports]
    for index in range(1, count + 1):
        if found.count(index) != 1:
            problem = "is given twice" if index in found else "is missing"
            raise BackpatchError(f"The report of shard {index}/{count} {problem}.")
    cells = [cell for report in reports for cell in report.cells]
    cells.sort(key=lambda cell: (cell.project, Version(cell.release)))
    return MatrixReport(first.fixes, tuple(cells), first.matrix)


def _read(path: Path) -> MatrixReport:
    try:
        return MatrixReport.from_json(json.loads(path.read_bytes()))
    except (LookupError, TypeError):
        problem = "it is other JSON"
    except ValueError as error:
        problem = str(error) if path.stat().st_size else "it is empty, so that run did not finish"
    raise BackpatchError(f"{path} is not the output of `backpatch test --json`: {problem}.")
