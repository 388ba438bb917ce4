"""The pytest plugin that records a probe's results, one JSON object a line.

It is copied next to the probe's process and may run under another Python, so it imports nothing
of backpatch.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest


def _record(**event: object) -> None:
    with open(os.environ["BACKPATCH_EVENTS"], "a", encoding="utf-8") as events:
        events.write(json.dumps(event, default=str) + "\n")


def _skip_reason(report: Any) -> str:
    return str(report.longrepr[2]).removeprefix("Skipped: ")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    covers = [value for name, value in item.user_properties if name == "covers"]
    event = {"test": item.nodeid.partition("::")[2], "covers": covers}
    if report.skipped and not hasattr(report, "wasxfail"):
        _record(kind="skipped", message=_skip_reason(report), **event)
    elif report.failed:
        error = call.excinfo
        _record(
            kind="failed" if call.when == "call" else "error",
            message=f"{error.typename}: {error.value}" if error else str(report.longrepr),
            asserted=bool(error and error.errisinstance((AssertionError, pytest.fail.Exception))),
            **event,
        )
    elif report.passed and call.when == "call":
        _record(kind="passed", **event)


def pytest_collectreport(report: Any) -> None:
    if report.skipped:
        _record(kind="skipped", test=report.nodeid, message=_skip_reason(report))
    elif report.failed:
        last_line = report.longreprtext.strip().splitlines()[-1]
        _record(kind="error", test=report.nodeid, message=last_line.removeprefix("E").strip())


def pytest_sessionfinish() -> None:
    module = sys.modules.get(os.environ["BACKPATCH_PACKAGE"])
    _record(kind="finished", origin=getattr(module, "__file__", None))
