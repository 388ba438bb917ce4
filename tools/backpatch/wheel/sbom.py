"""The CycloneDX record of what went into a wheel, kept where PEP 770 says."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from packaging.version import Version

from .. import __version__, digests
from ..archives import WheelTree
from ..errors import BackpatchError
from ..plan import Plan, Step
from ..supply import Stock
from ..tree import File, Tree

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

    @property
    def compiled(self) -> list[str]:
        """The fixes of which some part is in the wheel only in built form."""
        return [
            i for i, paths in self.fixes.items() if any(p.startswith(COMPILED_IN) for p in paths)
        ]


def format_sbom(
    plan: Plan, stock: Stock, version: Version, shipped: Mapping[str, str], tools: Sequence[str]
) -> bytes:
    """`shipped` maps the plan's paths to the wheel's. `tools` built it, as name==version."""
    name = plan.project.name
    stock_component = {
        **_package(name, plan.version),
        "hashes": _hashes(stock.sha256),
        "properties": _properties([("file", stock.path.name)]),
    }
    files = [
        _file(shipped[path], file, _fixes_behind(plan, path))
        for path, file in plan.changes.items()
        if path in shipped
    ]
    used = [f"backpatch=={__version__}", *tools]
    document = {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "metadata": {
            "tools": {"components": [_tool(*tool.split("==")) for tool in used]},
            "component": {
                **_package(name, version),
                "pedigree": {
                    "ancestors": [stock_component],
                    "patches": [_backport(step) for step in plan.applied],
                },
                "properties": _properties([("revision", str(plan.project.series.revision))]),
            },
        },
        "components": files,
    }
    return json.dumps(document, indent=2).encode() + b"\n"


def read_provenance(tree: Tree, dist_info: str) -> Provenance | None:
    """None unless backpatch built the wheel, or the wheel that this was installed from."""
    file = tree.read(f"{dist_info}/{SBOM_PATH}")
    if file is None:
        return None
    try:
        document = json.loads(file.data)
        component, files = document["metadata"]["component"], document["components"]
        stock = component["pedigree"]["ancestors"][0]
        ids = [patch["resolves"][0]["id"] for patch in component["pedigree"]["patches"]]
        return Provenance(
            stock_name=_values(stock, "file")[0],
            stock_sha256=stock["hashes"][0]["content"],
            revision=int(_values(component, "revision")[0]),
            fixes={i: tuple(f["name"] for f in files if i in _values(f, "fix")) for i in ids},
            files={f["name"]: f["hashes"][0]["content"] if "hashes" in f else None for f in files},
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


def _fixes_behind(plan: Plan, path: str) -> list[str]:
    return [
        step.fix.id
        for step in plan.applied
        if path in step.changes or (path in plan.bundle and step.fix.bundles)
    ]


def _backport(step: Step) -> dict[str, Any]:
    fix = step.fix
    defect = {"id": fix.id, "name": fix.title, "description": fix.symptom, "references": fix.links}
    return {"type": "backport", "resolves": [{"type": "defect", **defect}]}


def _file(path: str, file: File | None, fix_ids: list[str]) -> dict[str, Any]:
    change = ("change", "written" if file else "deleted")
    return {
        "type": "file",
        "name": path,
        **({"hashes": _hashes(digests.of_bytes(file.data))} if file else {}),
        "properties": _properties([change, *(("fix", fix_id) for fix_id in fix_ids)]),
    }


def _package(name: str, version: Version) -> dict[str, str]:
    purl = f"pkg:pypi/{name}@{quote(str(version))}"
    return {"type": "library", "bom-ref": purl, "name": name, "version": str(version), "purl": purl}


def _tool(name: str, version: str) -> dict[str, str]:
    return {"type": "application", "name": name, "version": version}


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]


def _properties(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": f"backpatch:{name}", "value": value} for name, value in pairs]


def _values(component: Mapping[str, Any], name: str) -> list[str]:
    return [p["value"] for p in component["properties"] if p["name"] == f"backpatch:{name}"]
