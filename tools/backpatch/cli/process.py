"""Running as a process: signals, a reader that goes away, and any terminal's encoding."""

from __future__ import annotations

import codecs
import io
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

CLOSED_PIPE = 141  # what a shell reports of any program that loses its reader


class Terminated(BaseException):
    """Like KeyboardInterrupt, for the signals that CI, `docker stop` and a closed terminal send."""

    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """Turn them into Terminated, so that probes are stopped and half-written files removed."""

    def unwind(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_DFL)  # a second one ends the process at once
        raise Terminated(number)

    may_handle = threading.current_thread() is threading.main_thread()
    numbers = [getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)]
    handled = [n for n in numbers if may_handle and signal.getsignal(n) is signal.SIG_DFL]
    for number in handled:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in handled:
            signal.signal(number, signal.SIG_DFL)


def tolerate_any_text() -> None:
    """Print a file name as the bytes that it is, and escape other text that the locale lacks."""

    def replace(error: UnicodeError) -> tuple[str | bytes, int]:
        assert isinstance(error, UnicodeEncodeError)
        try:
            return codecs.lookup_error("surrogateescape")(error)
        except UnicodeError:
            return codecs.backslashreplace_errors(error)

    codecs.register_error("backpatch", replace)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backpatch")


def discard_output() -> None:
    """Python would otherwise complain at exit of what is still buffered."""
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for stream in (sys.stdout, sys.stderr):
        os.dup2(nowhere, stream.fileno())
