"""Times builds in turn, for differences that are smaller than the host's drift."""

from __future__ import annotations

import random
import statistics
from collections.abc import Callable, Sequence


def compare(timers: Sequence[Callable[[], float]], rounds: int) -> tuple[float, list[float]]:
    """The first one's median time, and the median over rounds of each other's ratio to it.

    Each round has its own order, as a run is a little faster after one that is like it.
    """
    shuffler = random.Random(0)
    results = []
    for _ in range(rounds):
        order = shuffler.sample(range(len(timers)), len(timers))
        results.append({index: timers[index]() for index in order})
    ratios = [
        statistics.median(times[index] / times[0] for times in results)
        for index in range(1, len(timers))
    ]
    return statistics.median(times[0] for times in results), ratios
