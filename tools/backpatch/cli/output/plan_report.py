"""A plan's steps as JSON."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ...planning.plan import Step


def step_as_json(step: Step) -> dict[str, object]:
    return {
        "fix": step.fix.id,
        "state": step.state.value,
        "detail": step.detail,
        "patch": step.variant and step.variant.file,
        "files": sorted(step.changes),
        "left_out": step.left_out,
    }
