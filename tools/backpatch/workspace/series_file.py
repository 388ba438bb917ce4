"""Reading series.toml."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from ..errors import BackpatchError
from ..tree import is_inner_path
from .advisories import parse_advisory
from .fields import Table
from .ranges import EVERY_RELEASE, Range
from .series import Bundle, Fix, Origin, Partial, PatchFile, Probe, Series

FORMAT = 1
FIX_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")


def read_series(path: Path, problems: list[str], text: str | None = None) -> Series | None:
    table = Table.load(path, FORMAT, problems, text)
    if table is None:
        return None
    project = canonicalize_name(table.text("project", required=True))
    series = Series(
        project=project,
        revision=table.number("revision", required=True) or 1,
        tag=table.text("tag", "v{version}"),
        repository=table.text("repository"),
        package=table.path("package") or project.replace("-", "_"),
        subdirectory=table.path("subdirectory"),
        compiled=table.texts("compiled"),
        precompiled=table.texts("precompiled"),
        probe_omit=table.texts("probe-omit"),
        build_requires=_requirements(table, "build-requires"),
        layout=_layout(table),
        bundles=_bundles(table),
        fixes=tuple(read_fix(fix) for fix in table.tables("fix", "id")),
        probe_preload=_modules(table, "probe-preload"),
    )
    if "{version}" not in series.tag:
        table.problem(f"'tag' must hold {{version}}, as in \"v{{version}}\", not {series.tag!r}")
    table.finish()
    return series


def _requirements(table: Table, key: str) -> tuple[str, ...]:
    requirements = table.texts(key)
    for requirement in requirements:
        try:
            Requirement(requirement)
        except InvalidRequirement:
            table.problem(f"'{key}' holds {requirement!r}, which is not a requirement")
    return requirements


def _layout(series: Table) -> tuple[tuple[str, str], ...]:
    with series.table("layout") as table:
        if table is None:
            return ()
        pairs = tuple((source, table.text(source)) for source in table.keys())  # noqa: SIM118
        for prefix in (prefix for pair in pairs for prefix in pair):
            if prefix and not (prefix.endswith("/") and is_inner_path(prefix)):
                table.problem(f"{prefix!r} must be empty, or a relative folder that ends in '/'")
        return pairs


def _bundles(series: Table) -> tuple[Bundle, ...]:
    bundles = []
    with series.table("bundle") as tables:
        if tables is None:
            return ()
        for name in tables.keys():  # noqa: SIM118
            with tables.table(name) as table:
                if table:
                    bundles.append(_bundle(name, table))
    return tuple(bundles)


def _bundle(name: str, table: Table) -> Bundle:
    bundle = Bundle(
        name=name,
        package=table.text("package"),
        folder=table.path("folder"),
        subfolder=table.path("subfolder"),
        include=table.texts("include", ("*",)),
        into=table.path("into", required=True),
        manifest=table.path("manifest"),
    )
    if bool(bundle.package) == bool(bundle.folder):
        table.problem("give either 'package' or 'folder'")
    if bundle.package and not bundle.package.isidentifier():
        table.problem(f"'package' must be a top-level import name, not {bundle.package!r}")
    return bundle


def read_fix(table: Table) -> Fix:
    fix_id = table.text("id", required=True)
    if fix_id and not FIX_ID.fullmatch(fix_id):
        table.problem("'id' may hold only letters, digits, '.', '_' and '-'")
    with table.table("probe") as probe, table.table("gpu-probe") as gpu_probe:
        return Fix(
            id=fix_id,
            title=table.text("title") or fix_id,
            symptom=table.text("symptom"),
            links=table.texts("links"),
            affects=table.range("affects", EVERY_RELEASE),
            upstream=table.range("upstream", Range()),
            upstream_in_tags=table.range("upstream-in-tags", Range()),
            partials=tuple(
                Partial(partial.range("releases"), partial.texts("has"))
                for partial in table.tables("partial", "releases")
            ),
            needs=table.texts("needs"),
            bundles=table.texts("bundles"),
            probe=_probe(probe) if probe else None,
            variants=tuple(_variant(patch) for patch in table.tables("patch", "file")),
            verify_upstream=table.flag("verify-upstream"),
            advisories=tuple(dict.fromkeys(_advisories(table))),
            origins=tuple(_origin(origin) for origin in table.tables("origin", "commit")),
            gpu_probe=_probe(gpu_probe) if gpu_probe else None,
        )


def _advisories(table: Table) -> Iterator[str]:
    for text in table.texts("advisories"):
        try:
            yield parse_advisory(text)
        except BackpatchError as error:
            table.problem(f"'advisories': {error}")


def _origin(table: Table) -> Origin:
    origin = Origin(
        table.text("commit", required=True), table.text("repository"), table.text("author")
    )
    if origin.commit and not re.fullmatch("[0-9a-f]{40}", origin.commit):
        table.problem("'commit' must be a commit's full id, in lower case")
    return origin


def _probe(table: Table) -> Probe:
    probe = Probe(
        file=table.path("file", required=True),
        releases=table.range("releases", EVERY_RELEASE),
        fails_with=table.text("fails-with"),
        device=table.text("device"),
        real=table.text("real"),
        stood_in=table.text("stood-in"),
        requires=_requirements(table, "requires"),
        tools=table.texts("tools"),
        folder=table.path("folder"),
        tests=table.texts("tests"),
        crashes_with=table.text("crashes-with"),
        loads=_modules(table, "loads") if "loads" in table.keys() else None,  # noqa: SIM118
    )
    if bool(probe.folder) != bool(probe.tests):
        table.problem("'folder' and 'tests' go together")
    for key, pattern in ("fails-with", probe.fails_with), ("crashes-with", probe.crashes_with):
        try:
            re.compile(pattern)
        except re.error as error:
            table.problem(f"'{key}' is not a regular expression: {error}")
    return probe


def _modules(table: Table, key: str) -> tuple[str, ...]:
    names = table.texts(key)
    for name in names:
        if not all(part.isidentifier() for part in name.split(".")):
            table.problem(f"'{key}': {name!r} is not the name of a module")
    return names


def _variant(table: Table) -> PatchFile:
    variant = PatchFile(
        file=table.path("file", required=True),
        releases=table.range("releases"),
        base=table.version("base"),
        only=table.text("only"),
    )
    if variant.only not in ("", "tag", "published"):
        table.problem(f'\'only\' must be "tag" or "published", not {variant.only!r}')
    return variant
