"""What the SBOM of a wheel that backpatch built says of it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..errors import BackpatchError
from ..tree import Tree
from .archives import WheelTree

SBOM_PATH = "sboms/backpatch.cdx.json"
COMPILED_IN = "sdist:"  # before a source file that the wheel runs only in built form


@dataclass(frozen=True)
class Provenance:
    """What a wheel's SBOM says of it."""

    stock_name: str
    stock_sha256: str
    revision: int
    fixes: Mapping[str, tuple[str, ...]]  # id -> the files that it changed or bundled
    files: Mapping[str, str | None]  # path -> SHA-256, or None where it was deleted
    advisories: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # by fix

    @property
    def compiled(self) -> list[str]:
        """The fixes of which some part is in the wheel only in built form."""
        return [
            i for i, paths in self.fixes.items() if any(p.startswith(COMPILED_IN) for p in paths)
        ]


def read_provenance(tree: Tree, dist_info: str) -> Provenance | None:
    """None unless backpatch built the wheel, or the wheel that this was installed from."""
    file = tree.read(f"{dist_info}/{SBOM_PATH}")
    if file is None:
        return None
    try:
        document = json.loads(file.data)
        component, files = document["metadata"]["component"], document["components"]
        stock = component["pedigree"]["ancestors"][0]
        issues = (patch["resolves"] for patch in component["pedigree"]["patches"])
        ids = {fix["id"]: tuple(each["id"] for each in rest) for fix, *rest in issues}
        return Provenance(
            stock_name=_values(stock, "file")[0],
            stock_sha256=stock["hashes"][0]["content"],
            revision=int(_values(component, "revision")[0]),
            fixes={i: tuple(f["name"] for f in files if i in _values(f, "fix")) for i in ids},
            files={f["name"]: f["hashes"][0]["content"] if "hashes" in f else None for f in files},
            advisories=ids,
        )
    except (ValueError, LookupError, TypeError) as error:
        raise BackpatchError(f"{dist_info}/{SBOM_PATH} is damaged: {error!r}.") from None


def require_stock(archive: Tree) -> None:
    """Refuse a wheel that backpatch built, whose fixes would pass for upstream's."""
    if isinstance(archive, WheelTree) and (origin := read_provenance(archive, archive.dist_info)):
        raise BackpatchError(
            f"{archive.path} is already patched. Start from the stock {origin.stock_name}, or see "
            "what this one has with `backpatch audit`."
        )


def _values(component: Mapping[str, Any], name: str) -> list[str]:
    return [p["value"] for p in component["properties"] if p["name"] == f"backpatch:{name}"]
