"""An audit's answers, for a person and as JSON."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...audit.pins import PinAudit
from ...audit.remedies import Remedies
from ...audit.verdicts import AuditVerdict
from ...distributions.versions import is_patched, stock_version
from ...planning.plan import FixState
from . import console
from .hints import command_hint
from .tables import print_table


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
    def of_copy(cls, remedies: Remedies) -> AuditReport:
        audit, subject = remedies.audit, remedies.audit.subject
        versions = str(subject.version), str(audit.release)
        return cls(
            subject.project.name, *versions, str(subject.location), audit.verdicts, remedies.of
        )

    @classmethod
    def of_pin(cls, audit: PinAudit) -> AuditReport:
        pin = audit.pin
        versions = (str(pin.version), str(stock_version(pin.version))) if pin.version else ("", "")
        return cls(
            pin.name, *versions, pin.location, audit.verdicts, lambda v: _pin_remedy(audit, v)
        )

    def show(self) -> None:
        title = f"{self.project} {self.version}".strip()
        if self.release.partition("+")[0] != self.version.partition("+")[0]:
            title += f", a build of {self.release},"
        console.say(f"{title} in {self.location}\n")
        rows = [[v.fix.id, v.answer.value, ", ".join(v.fix.advisories)] for v in self.verdicts]
        columns = 3 if any(verdict.fix.advisories for verdict in self.verdicts) else 2
        print_table(["fix", "answer", "advisory"][:columns], (row[:columns] for row in rows))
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


def _pin_remedy(audit: PinAudit, verdict: AuditVerdict) -> str:
    pin, fix = audit.pin, verdict.fix
    if verdict.answer.passes:
        return ""
    if pin.version is None or (verdict.answer is FixState.UNKNOWN and not is_patched(pin.version)):
        return f"pin {pin.name} to a final release with =="
    release = f"{pin.name}=={stock_version(pin.version)}"
    if not fix.variant(pin.version):
        port = f"port it: {command_hint('port', fix.id, release).strip('`')}"
        return (
            f"move to {fix.upstream}, which has the fix; or {port}" if fix.upstream.parts else port
        )
    return " && ".join(
        command_hint(*words).strip("`") for words in (("build", release), ("pin", pin.file))
    )
