"""What a commit's tests show, given their results on stock and on the patched wheel."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass

from .._util.words import Word
from ..matrix.upstream_tests import Results, UpstreamResult
from .suite import Suite

# These say that stock lacks a name which the fix brings, and nothing of how it behaves.
_MISSING_NAME = re.compile(
    r"ImportError|ModuleNotFoundError|NameError|AttributeError: (module|type object|<)"
    r"|TypeError: .* unexpected keyword"
)


class PickVerdict(Word):
    """From worst to best."""

    CONFLICT = "conflict"
    FAILED = "failed"
    NO_PROBE = "no probe"
    PROVED = "proved"
    UPSTREAM = "upstream"


@dataclass(frozen=True)
class Proof:
    """Each mapping goes from a test to its result on the build where it did not pass."""

    suite: Suite
    evidence: Mapping[str, UpstreamResult]  # red on stock, and green on the patched wheel
    still_red: Mapping[str, UpstreamResult]
    not_run: Mapping[str, UpstreamResult]  # skipped, or in need of the network
    always_green: tuple[str, ...]
    regressions: Mapping[str, UpstreamResult]
    requires: tuple[str, ...] = ()
    rest: str = ""  # what became of the other tests of the same modules

    @classmethod
    def of(cls, suite: Suite, stock: Results, patched: Results) -> Proof:
        """From the results of the tests that the commit changes."""
        evidence, still_red, not_run, green, regressions = {}, {}, {}, [], {}
        for test, result in patched.items():
            before = result_of(test, stock)
            if result.outcome == "passed" and before and before.is_red and not before.needs_network:
                evidence[test] = before
            elif result.outcome == "passed" and before and before.outcome == "passed":
                green.append(test)
            elif result.outcome == "passed":
                not_run[test] = before or UpstreamResult("skipped", "stock has no such case")
            elif result.is_red and before and before.outcome == "passed":
                regressions[test] = result
            elif result.is_red and not result.needs_network:
                still_red[test] = result
            else:
                not_run[test] = result
        # A module that only the patched wheel cannot load takes all of its tests with it.
        for module in [test for test in still_red if "::" not in test and test not in stock]:
            regressions[module] = still_red.pop(module)
        return cls(suite, evidence, still_red, not_run, tuple(green), regressions)

    @property
    def unfixed(self) -> list[str]:
        """The commit's new tests that still fail an assertion: the bug is there in some form."""
        return [
            t for t, result in self.still_red.items() if result.asserted and self.suite.is_added(t)
        ]

    @property
    def failing(self) -> dict[str, UpstreamResult]:
        """The results that keep it from being proved."""
        red = self.unfixed or (() if self.evidence else self.still_red)
        return {**self.regressions, **{test: self.still_red[test] for test in red}}

    @property
    def verdict(self) -> PickVerdict:
        if self.failing:
            return PickVerdict.FAILED
        return PickVerdict.PROVED if self.evidence else PickVerdict.NO_PROBE

    @property
    def reason(self) -> str:
        if self.regressions:
            return f"the patch breaks {_tests(len(self.regressions))} that stock passes"
        if self.verdict is PickVerdict.FAILED:
            return f"the patched wheel fails {_tests(len(self.still_red))} of the commit"
        if self.evidence:
            return f"{_tests(len(self.evidence))} red on stock and green on the patched wheel"
        if any(result.needs_network for result in self.not_run.values()):
            return "its tests need a host that cannot be reached"
        if self.always_green:
            return "its tests pass on stock too, so they do not show the bug on this release"
        return "its tests were skipped" if self.not_run else "none of its tests was selected"

    @property
    def is_strong(self) -> bool:
        """Whether it is proved, by more than stock's lack of a name."""
        kinds = set(map(kind_of_failure, self.evidence.values()))
        return self.verdict is PickVerdict.PROVED and kinds != {"missing name"}

    @property
    def probe_tests(self) -> list[str]:
        """The evidence, by function wherever all of its cases pass, as their ids may vary."""
        partly = {test.partition("[")[0] for test in (*self.still_red, *self.not_run)}
        names = ((test, test.partition("[")[0]) for test in self.evidence)
        return list(dict.fromkeys(test if name in partly else name for test, name in names))

    @property
    def fails_with(self) -> str:
        """A pattern for the exceptions that were seen on stock."""
        kinds = {re.split(r"\W", result.message.strip())[0] for result in self.evidence.values()}
        return f"^({'|'.join(sorted(kinds))})"


def result_of(test: str, results: Results) -> UpstreamResult | None:
    """A test shares the fate of a module that could not be loaded."""
    return results.get(test) or results.get(test.partition("::")[0])


def kind_of_failure(result: UpstreamResult) -> str:
    if result.asserted:
        return "failed assertion"
    return "missing name" if _MISSING_NAME.match(result.message) else "exception"


def _tests(count: int) -> str:
    return "1 test" if count == 1 else f"{count} tests"
