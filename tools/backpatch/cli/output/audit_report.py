"""An audit's answers, for a person and as JSON."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ...audit.pins import PinAudit
from ...audit.remedies import Remedies, pin_remedy
from ...audit.verdicts import Audit, AuditVerdict
from ...distributions.naming import stock_version
from . import console


@dataclass(frozen=True)
class AuditReport:
    """Of one project in one place: a copy of it, or its pin in a lock file."""

    project: str
    version: str
    release: str
    location: str
    verdicts: Sequence[AuditVerdict]
    remedy_of: Callable[[AuditVerdict], str]

    @classmethod
    def of(cls, audit: Audit | PinAudit, workspace: Path | None, python: str | None) -> AuditReport:
        """The remedies name the `workspace` and the `python` that the user did."""
        if isinstance(audit, Audit):
            name, location = audit.subject.project.name, str(audit.subject.location)
            version, release = str(audit.subject.version), str(audit.release)
            remedy_of = Remedies(audit, workspace, python).of
            return cls(name, version, release, location, audit.verdicts, remedy_of)
        pin, for_pin = audit.pin, partial(pin_remedy, audit, workspace)
        version = str(pin.version or "")
        release = str(stock_version(pin.version)) if pin.version else ""
        return cls(pin.name, version, release, pin.location, audit.verdicts, for_pin)

    def show(self) -> None:
        title = f"{self.project} {self.version}".strip()
        if self.release.partition("+")[0] != self.version.partition("+")[0]:
            title += f", a build of {self.release},"
        console.say(f"{title} in {self.location}\n")
        rows = [[v.fix.id, v.answer.value, ", ".join(v.fix.advisories)] for v in self.verdicts]
        columns = 3 if any(verdict.fix.advisories for verdict in self.verdicts) else 2
        console.print_table(
            ["fix", "answer", "advisory"][:columns], (row[:columns] for row in rows)
        )
        for verdict in self.verdicts:
            symptom = "" if verdict.answer.passes else verdict.fix.symptom
            lines = {
                "found": verdict.detail,
                "symptom": symptom,
                "to mend": self.remedy_of(verdict),
            }
            if any(lines.values()):
                console.say(f"\n{verdict.fix.id}: {verdict.answer.value}")
                console.say("\n".join(f"  {f'{k}:':8} {text}" for k, text in lines.items() if text))

    def as_json(self) -> dict[str, object]:
        return {
            "project": self.project,
            "version": self.version or None,
            "release": self.release or None,
            "location": self.location,
            "fixes": [
                {
                    "fix": verdict.fix.id,
                    "state": verdict.answer.value,
                    "passes": verdict.answer.passes,
                    "detail": verdict.detail,
                    "symptom": verdict.fix.symptom,
                    "links": verdict.fix.links,
                    "advisories": verdict.fix.advisories,
                    "mend": self.remedy_of(verdict) or None,
                }
                for verdict in self.verdicts
            ],
        }
