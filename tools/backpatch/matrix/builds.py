"""A release's stock and patched builds, unpacked when a probe first needs them."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from .._util import digests
from .._util.once import once
from ..distributions.archives import WheelTree, unpack
from ..errors import Finding
from ..planning.file_kinds import matches
from ..releases.stock_files import Stock, StockFiles
from ..targets.wheel.building import build_wheel, stock_wheel
from .probing import ProbeSubject
from .results import Tier
from .targets import Target


@dataclass(frozen=True)
class Unpacked:
    folder: Path
    file: str
    sha256: str
    partial: bool = False  # only the members that CPU probes use were downloaded


class UnpackedBuilds:
    def __init__(
        self, target: Target, stock_files: StockFiles, folder: Path, keep_wheels: Path | None = None
    ) -> None:
        self.target = target
        self.offline = stock_files.offline
        self._stock_files = stock_files
        self._folder = folder
        self.keep_wheels = keep_wheels
        self._stock_file = once(self._fetch_stock)
        self._stock = once(self._unpack_stock)
        self.patched = once(self._unpack_patched)

    def stock(self) -> Unpacked:
        return self._stock()

    def subject(self, build: Unpacked) -> ProbeSubject:
        scratch = self._folder / "scratch"
        scratch.mkdir(exist_ok=True)
        return ProbeSubject(self.target.release, build.folder, self.stock().folder, scratch)

    def clear(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _fetch_stock(self) -> Stock:
        target, release = self.target, self.target.release
        if release.file:
            return self._stock_files.stock(release, from_source=target.from_source)
        omit = () if self.keep_wheels else self._omitted()
        return self._stock_files.fetch_partial(release, target.source, omit)

    def _omitted(self) -> tuple[str, ...]:
        return self.target.release.project.series.probe_omit if self.target.tier is Tier.CPU else ()

    def _unpack_stock(self) -> Unpacked:
        stock = self._stock_file()
        scratch = self._folder / "stock-build"
        wheel = stock_wheel(self.target.release, stock, scratch, offline=self.offline)
        return Unpacked(self._unpack(wheel, "stock"), stock.path.name, stock.sha256, stock.partial)

    def _unpack_patched(self) -> Unpacked | None:
        target = self.target
        if given := target.wheel:
            return Unpacked(self._unpack(given.path, "patched"), given.path.name, given.sha256)
        stock = self._stock_file()
        try:
            wheel = self._build_patched(stock)
        except Finding:
            if not stock.partial:
                raise
            stock = self._stock_files.stock(target.release)  # a patch may change an omitted file
            wheel = self._build_patched(stock)
        if wheel is None:
            return None
        sha256 = "" if stock.partial else digests.of_file(wheel)
        unpacked = Unpacked(self._unpack(wheel, "patched"), wheel.name, sha256, stock.partial)
        if not self.keep_wheels:
            wheel.unlink()
        return unpacked

    def _build_patched(self, stock: Stock) -> Path | None:
        return build_wheel(
            self.target.release,
            self._stock_files,
            self.keep_wheels or self._folder,
            [fix.id for fix in self.target.patched_with],
            stock=stock,
        ).wheel

    def _unpack(self, path: Path, name: str) -> Path:
        omitted = self._omitted()
        with WheelTree(path) as wheel:
            unpack(wheel, self._folder / name, lambda member: not matches(member, omitted))
        return self._folder / name
