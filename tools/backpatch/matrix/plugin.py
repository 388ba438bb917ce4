"""The pytest plugin that records the results of probes and upstream's tests, a JSON object a line.

It is copied next to their process and may run under another Python and an older pytest, so it
imports nothing of backpatch.
"""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Generator
from typing import Any

import pytest

_PROPERTIES = ("covers", "stood_in", "measured", "needs_network")
# Read at once, since a test may empty the environment.
_EVENTS, _PACKAGE = os.environ.get("BACKPATCH_EVENTS", ""), os.environ.get("BACKPATCH_PACKAGE", "")
_IS_PROBE = "BACKPATCH_TESTS" not in os.environ  # which names upstream's tests one by one


def _record(kind: str, node: str = "", **more: object) -> None:
    event = {"kind": kind, "node": node, "test": node.partition("::")[2] or node, **more}
    with open(_EVENTS, "a", encoding="utf-8") as events:
        events.write(json.dumps(event, default=str) + "\n")


def _skip_reason(report: Any) -> str:
    if hasattr(report, "wasxfail"):
        reason = f"it is marked xfail, which proves nothing: {report.wasxfail}".removesuffix(": ")
        return f"{report.nodeid.partition('::')[2]}: {reason}"
    return str(report.longrepr[2]).removeprefix("Skipped: ")


def _message(error: Any) -> str:
    if error.typename == "FixtureLookupError":
        return f"FixtureLookupError: fixture '{error.value.argname}' not found"
    return f"{error.typename}: {error.value}"


def pytest_runtest_logstart(nodeid: str) -> None:
    _record("setup", nodeid)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: Any) -> Generator[None, Any, None]:
    _record("started", item.nodeid, log_size=os.fstat(1).st_size)
    yield


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Generator[None, Any, None]:
    report, error = (yield).get_result(), call.excinfo
    facts: dict[str, object] = {"xfail": hasattr(report, "wasxfail")}
    for wanted in _PROPERTIES:
        facts[wanted] = [str(value) for name, value in item.user_properties if name == wanted]
    if report.skipped:
        _record("skipped", item.nodeid, message=_skip_reason(report), **facts)
    elif report.failed:
        _record(
            "failed" if call.when == "call" else "error",
            item.nodeid,
            message=_message(error) if error else str(report.longrepr),
            asserted=bool(error and error.errisinstance((AssertionError, pytest.fail.Exception))),
            **facts,
        )
    elif call.when == "call":
        _record("passed", item.nodeid, **facts)


def pytest_collectreport(report: Any) -> None:
    if report.skipped:
        _record("skipped", report.nodeid, message=_skip_reason(report))
    elif report.failed:
        lines = report.longreprtext.strip().splitlines()
        raised = [line[1:].strip() for line in lines if line.startswith("E   ")]
        _record("error", report.nodeid, message=(raised or lines)[-1])


def pytest_pycollect_makeitem(collector: Any, name: str, obj: Any) -> None:
    """pytest passes over a class of tests that has a constructor, and only warns."""
    is_own_class = isinstance(obj, type) and obj.__module__ == collector.module.__name__
    if _IS_PROBE and is_own_class and collector.classnamefilter(name) and "__init__" in vars(obj):
        has_tests = any(map(collector.funcnamefilter, vars(obj)))
        if has_tests and not hasattr(obj, "assertEqual"):  # unittest's classes do run
            _record("error", collector.nodeid, message=f"{name} has an __init__, so it never runs")


def pytest_collection_finish(session: Any) -> None:
    if not session.config.getoption("maxfail"):  # then not every test is meant to run
        _record("collected", nodes=[item.nodeid for item in session.items])


def pytest_keyboard_interrupt(excinfo: Any) -> None:
    """Also called for `pytest.exit`, which can choose any exit status."""
    _record("interrupted", message=_message(excinfo))


def pytest_sessionfinish() -> None:
    _record("finished", origin=getattr(sys.modules.get(_PACKAGE), "__file__", None))
