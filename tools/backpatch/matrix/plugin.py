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

_PROPERTIES = ("covers", "stood_in", "measured")


def _record(**event: object) -> None:
    with open(os.environ["BACKPATCH_EVENTS"], "a", encoding="utf-8") as events:
        events.write(json.dumps(event, default=str) + "\n")


def _name(item: Any) -> str:
    return str(item.nodeid.partition("::")[2])


def _skip_reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        return f"it is marked xfail, which proves nothing: {report.wasxfail}".removesuffix(": ")
    return str(report.longrepr[2]).removeprefix("Skipped: ")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None, Any, None]:
    _record(kind="started", test=_name(item), log_size=os.fstat(1).st_size)
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    event: dict[str, object] = {"test": _name(item)}
    for wanted in _PROPERTIES:
        event[wanted] = [str(value) for name, value in item.user_properties if name == wanted]
    if report.skipped:
        prefix = f"{_name(item)}: " if hasattr(report, "wasxfail") else ""
        _record(kind="skipped", message=prefix + _skip_reason(report), **event)
    elif report.failed:
        error = call.excinfo
        _record(
            kind="failed" if call.when == "call" else "error",
            message=f"{error.typename}: {error.value}" if error else str(report.longrepr),
            asserted=bool(error and error.errisinstance((AssertionError, pytest.fail.Exception))),
            **event,
        )
    elif call.when == "call":
        _record(kind="passed", **event)


def pytest_collectreport(report: Any) -> None:
    if report.skipped:
        _record(kind="skipped", test=report.nodeid, message=_skip_reason(report))
    elif report.failed:
        last_line = report.longreprtext.strip().splitlines()[-1]
        _record(kind="error", test=report.nodeid, message=last_line.removeprefix("E").strip())


def pytest_collection_finish(session: Any) -> None:
    if not session.config.getoption("maxfail"):  # then not every test is meant to run
        _record(kind="collected", tests=[_name(item) for item in session.items])


def pytest_keyboard_interrupt(excinfo: Any) -> None:
    """Also called for `pytest.exit`, which can choose any exit status."""
    _record(kind="interrupted", message=f"{excinfo.typename}: {excinfo.value}")


def pytest_sessionfinish() -> None:
    module = sys.modules.get(os.environ["BACKPATCH_PACKAGE"])
    _record(kind="finished", origin=getattr(module, "__file__", None))
