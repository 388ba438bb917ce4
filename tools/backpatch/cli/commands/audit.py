"""`backpatch audit`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from .. import options
from ..options import project_option, python_option
from ..output import console
from ..output.tables import print_table

if TYPE_CHECKING:
    from ...audit.remedies import Remedies


@click.command("audit")
@click.argument("target", required=False, type=click.Path(exists=True, path_type=Path))
@python_option
@project_option
@options.fix_option
@options.json_option
@options.workspace_option
def command(
    target: Path | None,
    python: str | None,
    project: str | None,
    fix_ids: tuple[str, ...],
    as_json: bool,
) -> int:
    """Show which fixes an environment, a folder or a wheel has and lacks.

    With no TARGET, the environment that backpatch runs in. Nothing is imported, downloaded or
    written. Exits 0 only when every fix asked about is patched, upstream or unaffected.

    \b
    Examples:
      backpatch audit --python /opt/venv/bin/python
      backpatch audit dist/vllm-0.28.0+*.whl --fix dcp-lse
    """
    from ...audit.remedies import Remedies
    from ...audit.subjects import open_subjects
    from ...audit.verdicts import audit
    from ...releases.selection import check_fix_ids

    if target and python:
        raise click.UsageError("Name a TARGET, or an environment with --python, but not both.")
    python = python or sys.executable
    with open_subjects(options.current_workspace(), target, python, project) as subjects:
        check_fix_ids([subject.project for subject in subjects], fix_ids)
        shares = ((subject, subject.project.series.own_fix_ids(fix_ids)) for subject in subjects)
        audits = [audit(subject, ids) for subject, ids in shares if ids != []]
    results = [Remedies(one, options.chosen_folder(), None if target else python) for one in audits]
    passes = all(one.passes for one in audits)
    if as_json:
        console.print_json({"passes": passes, "audits": [_as_json(result) for result in results]})
    else:
        for number, result in enumerate(results):
            if number:
                console.say()
            _print(result)
    return int(not passes)


def _print(remedies: Remedies) -> None:
    audit, subject = remedies.audit, remedies.audit.subject
    title = f"{subject.project.name} {subject.version}"
    if audit.release.public != subject.version.public:
        title += f", a build of {audit.release},"
    console.say(f"{title} in {subject.location}\n")
    print_table(["fix", "answer"], ([v.fix.id, v.answer.value] for v in audit.verdicts))
    for verdict in audit.verdicts:
        symptom = "" if verdict.answer.passes else verdict.fix.symptom
        lines = {"found": verdict.detail, "symptom": symptom, "to mend": remedies.of(verdict)}
        if any(lines.values()):
            console.say(f"\n{verdict.fix.id}: {verdict.answer.value}")
            console.say("\n".join(f"  {f'{k}:':8} {text}" for k, text in lines.items() if text))


def _as_json(remedies: Remedies) -> dict[str, object]:
    audit = remedies.audit
    return {
        "project": audit.subject.project.name,
        "version": str(audit.subject.version),
        "release": str(audit.release),
        "location": str(audit.subject.location),
        "fixes": [
            {
                "fix": verdict.fix.id,
                "state": verdict.answer.value,
                "passes": verdict.answer.passes,
                "detail": verdict.detail,
                "symptom": verdict.fix.symptom,
                "links": verdict.fix.links,
                "mend": remedies.of(verdict) or None,
            }
            for verdict in audit.verdicts
        ],
    }
