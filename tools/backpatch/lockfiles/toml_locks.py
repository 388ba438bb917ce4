"""pylock.toml, uv.lock and poetry.lock."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name
from packaging.version import Version

from .._util.text import read_text
from .._util.toml import tomllib
from ..distributions.naming import version_or_none
from ..errors import BackpatchError
from .pins import Pin, local_place

# A package from one of these has a version, but need not be that release.
_NOT_A_RELEASE = {"git", "vcs", "directory", "editable", "virtual"}


def read_toml_lock(path: Path) -> tuple[str, list[Pin]]:
    """The tool ("pylock", "uv" or "poetry"), and a pin for each of the file's packages."""
    data = path.read_bytes()
    try:
        document = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise _unknown(path, f"it is not TOML ({error})") from None
    try:
        if "lock-version" in document:
            tool, packages = "pylock", document.get("packages", [])
        elif "python-versions" in document.get("metadata", ()):
            tool, packages = "poetry", document.get("package", [])
        elif "version" in document and "requires-python" in document:
            tool, packages = "uv", document.get("package", [])
        else:
            raise _unknown(path, "it has none of their keys")
        return tool, [_pin(package, path, data) for package in packages]
    except (LookupError, TypeError, AttributeError) as error:
        raise _unknown(path, f"a package's table is damaged ({error!r})") from None


def repinned_pylock(text: str, changes: Mapping[int, tuple[Version, Mapping[str, str]]]) -> str:
    """`text` with a new version and wheels (path to SHA-256) for the packages at these places."""
    import tomlkit

    document: Any = tomlkit.parse(text)
    for position, (version, wheels) in changes.items():
        package = document["packages"][position]
        # The blank line before the next package belongs to the last table of this one.
        had_tables = any(isinstance(package.get(key), tomlkit.items.AoT) for key in package)
        for key in ("index", "sdist", "archive", "wheels", "attestation-identities"):
            package.pop(key, None)
        listed = tomlkit.array()
        for path, sha256 in wheels.items():
            quoted = tomlkit.string(path).as_string()
            listed.append(
                tomlkit.value(f'{{ path = {quoted}, hashes = {{ sha256 = "{sha256}" }} }}')
            )
        package["version"], package["wheels"] = str(version), listed.multiline(len(wheels) > 1)
        if had_tables:
            package.add(tomlkit.nl())
    return tomlkit.dumps(document)


def _pin(package: dict[str, Any], path: Path, data: bytes) -> Pin:
    source = package.get("source", {})
    is_release = not _NOT_A_RELEASE & {*package, *source, source.get("type")}
    single = [package[key] for key in ("sdist", "archive") if key in package]
    files = [*package.get("wheels", ()), *package.get("files", ()), *single]
    addresses = [
        table[key]
        for table in (source, *files)
        for key in ("path", "url", "registry")
        if key in table
    ]
    return Pin(
        canonicalize_name(package["name"]),
        version_or_none(package.get("version", "")) if is_release else None,
        path,
        data,
        hashes=frozenset(digest for file in files for digest in _sha256(file)),
        places=tuple(filter(None, (local_place(address, path) for address in addresses))),
        is_source=not is_release,
    )


def _sha256(file: dict[str, Any]) -> Iterator[str]:
    kind, _, digest = file.get("hash", "").partition(":")
    hashes = file.get("hashes", {kind: digest})
    if "sha256" in hashes:
        yield hashes["sha256"].lower()


def _unknown(path: Path, reason: str) -> BackpatchError:
    return BackpatchError(
        f"{path} is not a pylock.toml, a uv.lock or a poetry.lock: {reason}. "
        "Export it as a requirements file."
    )
