"""Running a commit's tests on the stock and the patched wheel, with the packages they need."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from importlib.metadata import distributions
from itertools import count
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from .._util import digests
from .._util.cache import cache_dir
from ..distributions.archives import unpack
from ..errors import BackpatchError
from ..matrix.interpreter import Interpreter
from ..matrix.probing import DEFAULT_TIME_LIMIT, Prober
from ..matrix.upstream_tests import RUN_FOLDER, Results, environment_for, run_tests
from ..releases.selection import Release
from ..releases.stock_files import StockFiles
from ..tree import MemoryTree
from .proof import Proof, result_of
from .suite import Suite
from .suite_requirements import DeclaredRequirements, imported_modules, lacks_plugin, missing_module

_MOST_ROUNDS = 6


@dataclass(frozen=True)
class ProofSettings:
    requires: Sequence[str] = ()  # more packages for the tests
    python: str | None = None  # an interpreter that has everything, in place of a new environment
    keyword: str | None = None  # pytest's -k
    time_limit: float = DEFAULT_TIME_LIMIT


class Prover:
    def __init__(
        self, release: Release, settings: ProofSettings, scratch: Path, stock_files: StockFiles
    ) -> None:
        self._release = release
        self._settings = settings
        self._scratch = scratch
        self._note = stock_files.note
        self._stock_files = stock_files
        self._found: list[str] = []  # what upstream declares, and its tests turned out to need
        self._python = Interpreter.survey(settings.python) if settings.python else None
        self._numbers = count()
        self.logs = cache_dir("results") / digests.of_data(str(scratch))[:24]

    def compare(self, suite: Suite, stock: Path, patched: Path) -> Proof:
        """Run the tests that the commit changes on both builds."""
        self._add(sorted(_dependencies(patched) - _dependencies(stock)))
        after = self._run_installing(suite, patched)
        if _may_be_drift(after):
            after = self._run_as_of_then(suite, patched, after)
        before = self.run(suite, suite.changed, stock, "stock")
        requires = (*self._settings.requires, *self._found)
        return replace(Proof.of(suite, before, after), requires=requires)

    def with_regressions(self, proof: Proof, stock: Path, patched: Path) -> Proof:
        """Run the rest of the same modules, for tests that the patch turns red."""
        suite = proof.suite
        self._note(f"Running the rest of {', '.join(suite.functions)} on the patched wheel.")
        try:
            whole = self._run_installing(suite, patched, list(suite.functions), "patched-modules")
        except BackpatchError as error:
            return replace(proof, rest=f"the modules' other tests did not all run: {error}")
        red = [test for test, result in whole.items() if result.is_red and not result.needs_network]
        suspects = [test for test in red if test not in proof.still_red]
        before = self.run(suite, suspects, stock, "stock-modules")
        suspects = [
            t for t in suspects if (was := result_of(t, before)) and was.outcome == "passed"
        ]
        # Once more, alone as on stock, since a test may fail by chance or after another.
        again = self.run(suite, suspects, patched, "patched-again")
        broken = {test: result for test, result in again.items() if result.is_red}
        passed = _passed(whole) - len(proof.evidence)
        rest = f"{passed} more of these modules' tests pass on the patched wheel"
        if unexplained := len(set(red) - set(proof.still_red) - set(suspects)):
            rest += f", and {unexplained} fail on stock too"
        return replace(proof, regressions={**proof.regressions, **broken}, rest=rest)

    def now_passes(self, proof: Proof, patched: Path) -> bool:
        """Whether another build passes the tests that made `proof` fail."""
        is_loaded = all("::" in test for test in proof.failing)
        wanted = list(proof.failing) if is_loaded else proof.suite.changed
        results = self.run(proof.suite, wanted, patched, "search")
        return {result.outcome for result in results.values()} - {"skipped"} == {"passed"}

    def require_packages(self, proof: Proof) -> None:
        """Raise if the tests show nothing because something is not installed."""
        if proof.evidence:
            return
        for test, result in {**proof.still_red, **proof.not_run}.items():
            module = missing_module(result.message)
            if module == self._release.project.series.package:
                continue
            if module or lacks_plugin(result.message):
                what = f"the module {module}" if module else "a pytest plugin"
                python = self._settings.python
                how = f"Install it for {python}" if python else "Add its package with --with PKG"
                raise BackpatchError(
                    f"The tests of {proof.suite.commit.short_id} need {what}, so nothing was "
                    f"added.\n  {test}: {result.headline}\n{how}, or go on with --no-probes."
                )

    def run(self, suite: Suite, wanted: Sequence[str], build: Path, log_name: str) -> Results:
        if not wanted:
            return {}
        folder = self._scratch / f"tests-{next(self._numbers)}"
        unpack(MemoryTree(suite.files), folder)
        prober = Prober(self._interpreter(), self._settings.time_limit)
        options = ["-k", self._settings.keyword] if self._settings.keyword else []
        log = self.logs / f"{suite.commit.short_id}-{log_name}.log"
        log.parent.mkdir(parents=True, exist_ok=True)
        package = self._release.project.series.package
        return run_tests(prober, folder, wanted, build, package, log, options)

    def _run_installing(
        self, suite: Suite, build: Path, wanted: Sequence[str] = (), log_name: str = "patched"
    ) -> Results:
        """Add what the repository declares, for as long as the tests stop for lack of it."""
        declared = DeclaredRequirements(suite.tree, suite.layout, self._release.project.name)
        modules = imported_modules(suite.loaded_sources())
        needed = (each for module in modules for each in declared.for_module(module))
        brought = set(map(_name, _dependencies(build)))
        self._add(each for each in needed if _name(each) not in brought)
        for _ in range(_MOST_ROUNDS):
            results = self.run(suite, wanted or suite.changed, build, log_name)
            # A skipped test of the commit's would be lost as evidence. Any other may stay skipped.
            messages = (each.message for each in results.values() if each.is_red or not wanted)
            if not self._add(each for text in messages for each in declared.for_failure(text)):
                break
        return results

    def _run_as_of_then(self, suite: Suite, build: Path, latest: Results) -> Results:
        """Try the packages of the commit's day, and keep them if fewer tests fail with them."""
        if self._settings.python or self._stock_files.offline:
            return latest
        given = set(map(_name, self._settings.requires))
        stated = {
            _name(each): each for each in ("pytest", *sorted(_dependencies(build)), *self._found)
        }
        index, day = self._stock_files.index("the tests' packages"), suite.commit.committed.date()
        limited = [
            _up_to(text, index.newest_on(name, day))
            for name, text in stated.items()
            if name not in given
        ]
        if set(limited) <= set(stated.values()):
            return latest
        before = self._found, self._python
        with suppress(BackpatchError):
            self._found, self._python = limited, self._install(limited)
            results = self._run_installing(suite, build)
            if _passed(results) > _passed(latest):
                return results
        self._found, self._python = before
        return latest

    def _add(self, requirements: Iterable[str]) -> bool:
        if self._settings.python:
            return False
        known = {_name(each) for each in (*self._settings.requires, *self._found)}
        new = {_name(each): each for each in requirements if _name(each) not in known}
        if new:
            self._found += new.values()
            self._python = None
        return bool(new)

    def _interpreter(self) -> Interpreter:
        if self._python is None:
            try:
                self._python = self._install(self._found)
            except BackpatchError:
                loose = [re.split(r"[<>=!~]", each)[0] for each in self._found]
                if loose == self._found:
                    raise
                # The pins of that day may not install on this Python, or beside this release.
                self._found, self._python = loose, self._install(loose)
        return self._python

    def _install(self, found: Sequence[str]) -> Interpreter:
        requires = [*self._settings.requires, *found]
        more = "".join(f", {each}" for each in requires if _name(each) != "pytest")
        self._note(f"Preparing the tests' environment: {self._release}, pytest{more}.")
        return environment_for(self._release, requires, offline=self._stock_files.offline)


def _may_be_drift(results: Results) -> bool:
    """Whether a package that is newer than the tests could be why one of them fails."""
    red = (each for each in results.values() if each.is_red and not each.needs_network)
    build = f"{os.sep}{RUN_FOLDER}{os.sep}"  # a failed import from it is the release's doing
    return any(build not in each.message for each in red)


def _passed(results: Results) -> int:
    return sum(result.outcome == "passed" for result in results.values())


def _up_to(text: str, newest: Version | None) -> str:
    requirement = Requirement(text)
    is_pinned = any(each.operator == "==" for each in requirement.specifier)
    if newest is None or is_pinned or newest not in requirement.specifier:
        return text
    requirement.specifier &= f"<={newest}"
    return str(requirement)


def _dependencies(build: Path) -> set[str]:
    """What is installed with the release itself, at versions that suit it."""
    stated = (each for found in distributions(path=[str(build)]) for each in found.requires or ())
    return {each for each in stated if "extra" not in each.partition(";")[2]}


def _name(requirement: str) -> str:
    return canonicalize_name(re.split(r"[^\w.-]", requirement)[0])
