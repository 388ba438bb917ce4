"""The CycloneDX record of what went into a wheel, kept where PEP 770 says."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from packaging.version import Version

from ... import __version__
from ..._util import digests
from ...planning.plan import Plan, Step
from ...releases.stock_files import Stock
from ...tree import File
from ...workspace.advisories import advisory_link
from ...workspace.series import Origin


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
    commits = [_commit(origin) for step in plan.applied for origin in step.fix.origins]
    revision = ("revision", str(plan.project.series.revision))
    left_out = [("left-out", fix.id) for fix in plan.omitted]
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
                    **({"commits": commits} if commits else {}),
                    "patches": [_backport(step) for step in plan.applied],
                },
                "properties": _properties([revision, *left_out]),
            },
        },
        "components": files,
    }
    return json.dumps(document, indent=2).encode() + b"\n"


def package_url(name: str, version: Version) -> str:
    return f"pkg:pypi/{name}@{quote(str(version))}"


def _fixes_behind(plan: Plan, path: str) -> list[str]:
    return [
        step.fix.id
        for step in plan.applied
        if path in step.changes or (path in plan.bundle and step.fix.bundles)
    ]


def _backport(step: Step) -> dict[str, Any]:
    fix = step.fix
    defect = {"id": fix.id, "name": fix.title, "description": fix.symptom, "references": fix.links}
    advisories = (
        {"type": "security", "id": each, "references": [advisory_link(each)]}
        for each in fix.advisories
    )
    return {"type": "backport", "resolves": [{"type": "defect", **defect}, *advisories]}


def _commit(origin: Origin) -> dict[str, Any]:
    name, _, mail = origin.author.removesuffix(">").partition(" <")
    author = {"name": name, **({"email": mail} if "@" in mail else {})}
    described = {"uid": origin.commit, "url": origin.repository, "author": name and author}
    return {key: value for key, value in described.items() if value}


def _file(path: str, file: File | None, fix_ids: list[str]) -> dict[str, Any]:
    change = ("change", "written" if file else "deleted")
    return {
        "type": "file",
        "name": path,
        **({"hashes": _hashes(digests.of_bytes(file.data))} if file else {}),
        "properties": _properties([change, *(("fix", fix_id) for fix_id in fix_ids)]),
    }


def _package(name: str, version: Version) -> dict[str, str]:
    purl = package_url(name, version)
    return {"type": "library", "bom-ref": purl, "name": name, "version": str(version), "purl": purl}


def _tool(name: str, version: str) -> dict[str, str]:
    return {"type": "application", "name": name, "version": version}


def _hashes(sha256: str) -> list[dict[str, str]]:
    return [{"alg": "SHA-256", "content": sha256}]


def _properties(pairs: Iterable[tuple[str, str]]) -> list[dict[str, str]]:
    return [{"name": f"backpatch:{name}", "value": value} for name, value in pairs]
