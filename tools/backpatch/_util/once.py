"""Work that several threads need, done by the first that asks."""

from __future__ import annotations

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import TypeVar

_Answer = TypeVar("_Answer")


def once(work: Callable[..., _Answer]) -> Callable[..., _Answer]:
    """Like `functools.cache`, but other threads wait for the answer, and an error is kept too."""
    lock, answers = threading.Lock(), dict[Hashable, "Future[_Answer]"]()

    def ask(*arguments: Hashable) -> _Answer:
        with lock:
            if arguments not in answers:
                answer: Future[_Answer] = Future()
                try:
                    answer.set_result(work(*arguments))
                except Exception as error:
                    answer.set_exception(error)
                answers[arguments] = answer
        return answers[arguments].result()

    return ask
