"""A release's stock and patched builds, unpacked when a probe first needs them."""

from __future__ import annotations

import shutil
import threading
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from .._util import digests
from ..distributions.archives import WheelTree, read_sdist, unpack
from ..errors import BackpatchError
from ..planning.shipped_files import matches
from ..releases.stock_files import Stock, StockFiles
from ..targets.wheel.building import build_wheel
from .probing import ProbeSubject
from .results import Tier
from .targets import Target


@dataclass(frozen=True)
class Unpacked:
    folder: Path
    file: str
    sha256: str


class _Once:
    """Does its work for the first thread that asks, and gives every thread the same answer."""

    def __init__(self, work: Callable[[], Unpacked | None]) -> None:
        self._work = work
        self._lock = threading.Lock()
        self._answers: list[Unpacked | BackpatchError | None] = []

    def __call__(self) -> Unpacked | None:
        with self._lock:
            if not self._answers:
                try:
                    self._answers.append(self._work())
                except BackpatchError as error:
                    self._answers.append(error)
        if isinstance(answer := self._answers[0], BackpatchError):
            raise answer
        return answer


class UnpackedBuilds:
    def __init__(
        self, target: Target, supply: StockFiles, folder: Path, keep_wheels: Path | None = None
    ) -> None:
        self.target = target
        self.offline = supply.offline
        self._supply = supply
        self._folder = folder
        self._keep_wheels = keep_wheels
        self._stock = _Once(self._unpack_stock)
        self.patched = _Once(self._unpack_patched)

    def stock(self) -> Unpacked:
        stock = self._stock()
        assert stock
        return stock

    def subject(self, build: Unpacked) -> ProbeSubject:
        scratch = self._folder / "scratch"
        scratch.mkdir(exist_ok=True)
        return ProbeSubject(self.target.release, build.folder, self.stock().folder, scratch)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _unpack_stock(self) -> Unpacked:
        release, supply = self.target.release, self._supply
        stock = supply.stock(release) if release.file else supply.fetch(release, self.target.source)
        wheel = stock.path if stock.is_wheel else self._build_stock(stock)
        return Unpacked(self._unpack(wheel, "stock"), stock.path.name, stock.sha256)

    def _build_stock(self, sdist: Stock) -> Path:
        from ..targets.wheel.from_source import build_from_source

        release = self.target.release
        return build_from_source(
            read_sdist(sdist.path),
            {},
            f"Stock {release}",
            release.project.series.build_requires,
            self._folder / "stock-build",
            offline=self._supply.offline,
        ).wheel

    def _unpack_patched(self) -> Unpacked | None:
        target = self.target
        if given := target.wheel:
            return Unpacked(self._unpack(given.path, "patched"), given.path.name, given.sha256)
        wheel = build_wheel(
            target.release,
            self._supply,
            self._keep_wheels or self._folder,
            [fix.id for fix in target.patched_with],
            from_source=target.from_source,
        ).wheel
        if wheel is None:
            return None
        unpacked = Unpacked(self._unpack(wheel, "patched"), wheel.name, digests.of_file(wheel))
        if not self._keep_wheels:
            wheel.unlink()
        return unpacked

    def _unpack(self, path: Path, name: str) -> Path:
        series = self.target.release.project.series
        omitted = series.probe_omit if self.target.tier is Tier.CPU else ()
        with WheelTree(path) as wheel:
            unpack(wheel, self._folder / name, lambda member: not matches(member, omitted))
        return self._folder / name
