"""The pytest plugin that picks and records upstream's tests, one JSON object a line.

It is copied next to the tests and may run under another Python and an older pytest, so it imports
nothing of backpatch.
"""

from __future__ import annotations

import errno
import json
import os
import signal
import socket
import sys
import traceback
from collections.abc import Generator
from typing import Any

import pytest

with open(os.environ["BACKPATCH_TESTS"], encoding="utf-8") as _file:
    _ORDER = json.load(_file)
_NO_CONNECTION = ("ProxyError", "ConnectTimeout", "ConnectTimeoutError")
_UNREACHABLE = (errno.ENETUNREACH, errno.EHOSTUNREACH)


def _record(test: str, outcome: str, **more: object) -> None:
    with open(_ORDER["events"], "a", encoding="utf-8") as events:
        events.write(json.dumps({"test": test, "outcome": outcome, **more}) + "\n")


def _is_wanted(test: str) -> bool:
    """A wanted name is a module, a test, one of its cases, or `module::*::function`."""
    module, _, rest = test.partition("::")
    plain = rest.partition("[")[0]
    names = {test, module, f"{module}::{plain}", f"{module}::*::{plain.rpartition('::')[2]}"}
    return test not in _ORDER["done"] and not names.isdisjoint(_ORDER["wanted"])


def _needs_network(error: BaseException | None, depth: int = 0) -> bool:
    if error is None or depth > 20:
        return False
    if isinstance(error, socket.gaierror) or getattr(error, "errno", None) in _UNREACHABLE:
        return True
    if type(error).__name__ in _NO_CONNECTION:
        return True
    return _needs_network(error.__cause__ or error.__context__, depth + 1)


def _stop_test(*_: object) -> None:
    pytest.fail(f"it was still running after {_ORDER['seconds']} s")


def _plain_traceback(error: Any, style: object = None) -> str:
    return "".join(traceback.format_exception(error.type, error.value, error.tb, limit=-6))


def pytest_collection_modifyitems(items: list[Any]) -> None:
    items[:] = [item for item in items if _is_wanted(item.nodeid)]


def pytest_collectreport(report: Any) -> None:
    if report.skipped:
        _record(report.nodeid, "skipped", message=str(report.longrepr[2]))
    elif report.failed:
        lines = report.longreprtext.strip().splitlines()
        raised = [line[1:].strip() for line in lines if line.startswith("E   ")]
        _record(report.nodeid, "error", message=(raised or lines)[-1])


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any) -> Generator[None, Any, None]:
    """Many fixes are for a hang, which must count as that test's failure."""
    _record(item.nodeid, "started")
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, _stop_test)
        signal.alarm(_ORDER["seconds"])
    yield
    if hasattr(signal, "SIGALRM"):
        signal.alarm(0)


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Generator[None, Any, None]:
    # pytest's own formatting breaks while a test has, say, os.name replaced.
    item.repr_failure = _plain_traceback
    report = (yield).get_result()
    if hasattr(report, "wasxfail"):
        _record(item.nodeid, "skipped", message="it is marked as expected to fail")
    elif report.skipped:
        _record(item.nodeid, "skipped", message=str(report.longrepr[2]))
    elif report.failed:
        error = call.excinfo
        asserted = error and error.errisinstance((AssertionError, pytest.fail.Exception))
        message = f"{error.typename}: {error.value}" if error else str(report.longrepr)
        if error and error.typename == "FixtureLookupError":
            message = f"FixtureLookupError: fixture '{error.value.argname}' not found"
        _record(
            item.nodeid,
            "failed" if call.when == "call" else "error",
            message=message,
            asserted=bool(asserted),
            needs_network=not asserted and _needs_network(error and error.value),
        )
    elif call.when == "call":
        _record(item.nodeid, "passed")


def pytest_sessionfinish() -> None:
    module = sys.modules.get(_ORDER["package"])
    _record("", "finished", origin=getattr(module, "__file__", None))
