"""pip's settings, read as pip reads them. pip itself may be absent, as it is under uv."""

from __future__ import annotations

import configparser
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path

from ...errors import BackpatchError
from .uv_settings import YES, read_uv_settings

_ALIASES = {"default-timeout": "timeout", "pypi-url": "index-url"}
# Settings that are meant for the user's own environment, and would spoil a build's.
_FOR_OWN_INSTALLS = {
    "target",
    "prefix",
    "root",
    "user",
    "python",
    "dry-run",
    "report",
    "no-deps",
    "no-dependencies",
    "require-hashes",
    "requirement",
    "editable",
    "platform",
    "python-version",
    "implementation",
    "abi",
}


@dataclass(frozen=True, repr=False)  # no repr: the addresses may hold passwords
class PipSettings:
    index_urls: tuple[str, ...]
    find_links: tuple[str, ...]
    trusted_hosts: tuple[str, ...]
    cert: str
    client_cert: str
    proxy: str
    timeout: float
    retries: int
    project_indexes: Mapping[str, Sequence[str]] = field(default_factory=dict)
    # As under uv, the first of these that has a project is the last to count for its lock.
    exclusive_indexes: frozenset[str] = frozenset()


def read_index_settings() -> PipSettings:
    """Every source that pip or uv names. The public index counts only if both would use it."""
    pip, uv = read_pip_settings(), read_uv_settings()
    uv_indexes = [*uv.indexes, *uv.default_indexes[:1]]
    replaces_public = (uv.default_indexes or uv.no_index) and "index-url" not in _values()
    pip_indexes = pip.index_urls[1:] if replaces_public else pip.index_urls
    exclusive = {url for urls in uv.project_indexes.values() for url in urls}
    if not uv.strategy.startswith("unsafe"):
        exclusive.update(uv.indexes)
    return replace(
        pip,
        index_urls=tuple(dict.fromkeys([*uv_indexes, *pip_indexes])),
        find_links=(*pip.find_links, *uv.find_links),
        trusted_hosts=(*pip.trusted_hosts, *uv.insecure_hosts),
        client_cert=pip.client_cert or os.environ.get("SSL_CLIENT_CERT", ""),
        project_indexes=uv.project_indexes,
        exclusive_indexes=frozenset(exclusive),
    )


@cache
def _public_index() -> str:
    from unearth import PackageFinder

    return PackageFinder(ignore_compatibility=True).sources[0]["url"]


def read_pip_settings() -> PipSettings:
    values = _values()
    indexes = (values.get("index-url", _public_index()), *values.get("extra-index-url", "").split())
    no_index = values.get("no-index", "").lower() in YES
    bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE") or ""
    try:
        timeout, retries = float(values.get("timeout", 15)), int(values.get("retries", 5))
    except ValueError as error:
        raise BackpatchError(f"pip's timeout or retries setting is no number: {error}") from None
    return PipSettings(
        index_urls=() if no_index else indexes,
        find_links=tuple(map(os.path.expanduser, values.get("find-links", "").split())),
        trusted_hosts=tuple(values.get("trusted-host", "").split()),
        cert=os.path.expanduser(values.get("cert", bundle)),
        client_cert=os.path.expanduser(values.get("client-cert", "")),
        proxy=values.get("proxy", ""),
        timeout=timeout,
        retries=max(retries, 0),
    )


def pip_variables() -> dict[str, str]:
    """An environment in which pip finds the same packages, and installs them where it runs."""
    settings = read_index_settings()
    values = {key: value for key, value in _values().items() if key not in _FOR_OWN_INSTALLS}
    values |= {
        "config-file": os.devnull,
        "no-index": str(not settings.index_urls),
        "index-url": "".join(settings.index_urls[:1]),
        "extra-index-url": " ".join(settings.index_urls[1:]),
        "find-links": " ".join(settings.find_links),
        "trusted-host": " ".join(settings.trusted_hosts),
        "client-cert": settings.client_cert,
    }
    variables = {name: value for name, value in os.environ.items() if name[:4] != "PIP_"}
    return variables | {f"PIP_{key.upper().replace('-', '_')}": v for key, v in values.items()}


def _values() -> dict[str, str]:
    parser = configparser.RawConfigParser(strict=False)
    parser.optionxform = _key  # type: ignore[method-assign, assignment]
    for path in _config_files():
        try:
            parser.read(path, encoding="utf-8-sig")
        except (configparser.Error, UnicodeError) as error:
            # Not the parser's message, which quotes a line that may hold a password.
            raise BackpatchError(f"pip's {path} cannot be read: {type(error).__name__}.") from None
    pairs = [
        pair
        for section in ("global", "install", "download")
        if parser.has_section(section)
        for pair in parser.items(section)
    ]
    pairs += [(_key(name[4:]), value) for name, value in os.environ.items() if name[:4] == "PIP_"]
    return {key: value for key, value in pairs if value}


def _key(name: str) -> str:
    key = name.lower().replace("_", "-").removeprefix("--")
    return _ALIASES.get(key, key)


def _config_files() -> Iterator[Path]:
    """From the weakest to the strongest."""
    import platformdirs

    chosen = os.environ.get("PIP_CONFIG_FILE", "")
    if chosen == os.devnull:
        return
    windows = sys.platform == "win32"
    name = "pip.ini" if windows else "pip.conf"
    shared = platformdirs.site_config_dir("pip", appauthor=False, multipath=True)
    yield from (Path(folder, name) for folder in shared.split(os.pathsep))
    if sys.platform == "linux":
        yield Path("/etc", name)
    if not os.path.exists(chosen):
        yield Path.home() / ("pip" if windows else ".pip") / name
        if sys.platform == "darwin":
            yield Path.home() / ".config" / "pip" / name
        yield platformdirs.user_config_path("pip", appauthor=False, roaming=True) / name
    yield Path(sys.prefix, name)
    if chosen:
        yield Path(chosen)
