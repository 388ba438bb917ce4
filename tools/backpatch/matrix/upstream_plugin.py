"""The pytest plugin that picks upstream's tests, and guards the run against what they may do.

Like plugin.py, which records their results, it is copied next to them.
"""

from __future__ import annotations

import errno
import json
import os
import signal
import socket
import traceback
from collections.abc import Generator
from typing import Any

import pytest

with open(os.environ["BACKPATCH_TESTS"], encoding="utf-8") as _file:
    _ORDER = json.load(_file)
_NO_CONNECTION = ("ProxyError", "ConnectTimeout", "ConnectTimeoutError")
_UNREACHABLE = (errno.ENETUNREACH, errno.EHOSTUNREACH)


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


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: Any) -> Generator[None, Any, None]:
    """Many fixes are for a hang, which must count as that test's failure."""
    if hasattr(signal, "SIGALRM"):
        signal.signal(signal.SIGALRM, _stop_test)
        signal.alarm(_ORDER["seconds"])
    yield
    if hasattr(signal, "SIGALRM"):
        signal.alarm(0)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> None:
    # pytest's own formatting breaks while a test has, say, os.name replaced.
    item.repr_failure = _plain_traceback
    if _needs_network(call.excinfo and call.excinfo.value):
        item.user_properties.append(("needs_network", True))
