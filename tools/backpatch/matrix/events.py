"""What the events that a probe's process recorded say of its run."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from .._util.redaction import redact
from ..workspace.series import Probe
from .results import Failure, Run, RunOutcome

_LONGEST_MESSAGE = 600

Event = dict[str, Any]


def interpret(events: list[Event], status: int, log: bytes, probe: Probe, build: Path) -> Run:
    passed, failed, errors, skipped = (
        _of_kind(events, kind) for kind in ("passed", "failed", "error", "skipped")
    )
    if errors:
        return Run(RunOutcome.ERROR, f"{errors[0]['test']}: {shorten(errors[0]['message'])}")
    failures = [
        Failure(
            event["test"],
            shorten(event["message"]),
            is_symptom(probe, event["message"], event["asserted"]),
        )
        for event in failed
    ]
    if crash := _stated_crash(events, status, log, probe):
        failures.append(crash)
    elif problem := _unsound_end(events, status, build):
        return Run(RunOutcome.ERROR, problem)
    if skipped and not failures:
        return Run(RunOutcome.SKIPPED, shorten(skipped[0]["message"]))
    if not passed and not failures:
        return Run(RunOutcome.ERROR, "the probe has no test")
    lacking = _recorded([*failed, *skipped], "covers")
    return Run(
        RunOutcome.RED if failures else RunOutcome.GREEN,
        passed=len(passed),
        failures=tuple(failures),
        covered=tuple(sorted(set(_recorded(passed, "covers")) - set(lacking))),
        stood_in=_recorded(events, "stood_in"),
        measured=_recorded(events, "measured"),
    )


def shorten(message: str) -> str:
    message = redact(message).encode(errors="replace").decode()
    return message if len(message) <= _LONGEST_MESSAGE else message[:_LONGEST_MESSAGE] + "..."


def _of_kind(events: list[Event], *kinds: str) -> list[Event]:
    return [event for event in events if event["kind"] in kinds]


def _recorded(events: list[Event], name: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(shorten(text) for event in events for text in event.get(name, ())))


def is_symptom(probe: Probe, message: str, asserted: bool) -> bool:
    return bool(re.search(probe.fails_with, message) if probe.fails_with else asserted)


def ending(status: int) -> str:
    return f"signal {-status}" if status < 0 else f"exit status {status}"


def _ended(status: int) -> str:
    return f"the probe's process ended with {ending(status)}"


def _stated_crash(events: list[Event], status: int, log: bytes, probe: Probe) -> Failure | None:
    """The process's death, if it came in a test's body and with the words that the fix states."""
    if not (probe.crashes_with and status and events and events[-1]["kind"] == "started"):
        return None
    output = log[events[-1]["log_size"] :].decode(errors="replace")
    for line in (*output.splitlines(), _ended(status)):
        if re.search(probe.crashes_with, line):
            return Failure(events[-1]["test"], shorten(f"Crash: {line.strip()}"), True)
    return None


def _unsound_end(events: list[Event], status: int, build: Path) -> str | None:
    if interrupted := _of_kind(events, "interrupted"):
        return f"the probe stopped before its end: {shorten(interrupted[0]['message'])}"
    finished = _of_kind(events, "finished")
    # pytest exits with 5 when it ran no test.
    if not finished or status not in ((1,) if _of_kind(events, "failed") else (0, 5)):
        return _ended(status)
    answered = {event["node"] for event in _of_kind(events, "passed", "failed", "skipped")}
    collected = [node for event in _of_kind(events, "collected") for node in event["nodes"]]
    if unanswered := [node.partition("::")[2] for node in collected if node not in answered]:
        return f"the probe stopped before its end: {unanswered[0]} did not run"
    if origin := foreign_origin(finished[0], build):
        return f"the probe imported {origin}, not the build under test"
    return None


def foreign_origin(finished: Event, build: Path) -> str | None:
    """Where the package was imported from, if that is outside the build."""
    origin: str | None = finished["origin"]
    return origin if origin and build.resolve() not in (build / origin).resolve().parents else None
