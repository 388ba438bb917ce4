"""Where uv's variables, uv.toml files and [tool.uv] table say that packages are."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import quote

from packaging.utils import canonicalize_name

from ..._util.text import read_text
from ..._util.toml import tomllib
from ...errors import BackpatchError

YES = ("1", "y", "yes", "t", "true", "on")  # to uv and to pip


@dataclass(repr=False)  # no repr: the addresses may hold passwords
class UvSettings:
    """Each list starts with the strongest source's values."""

    indexes: list[str] = field(default_factory=list)
    default_indexes: list[str] = field(default_factory=list)
    project_indexes: dict[str, list[str]] = field(default_factory=dict)
    find_links: list[str] = field(default_factory=list)
    insecure_hosts: list[str] = field(default_factory=list)
    no_index: bool = False
    strategy: str = ""


def read_uv_settings() -> UvSettings:
    settings = UvSettings()
    _add(settings, _from_variables(), Path.cwd())
    for path, table in _config_tables():
        try:
            _add(settings, table.get("pip", {}), path.parent)
            _add(settings, table, path.parent)
        except (AttributeError, KeyError, TypeError):
            raise BackpatchError(
                f"uv's index settings in {path} are malformed. `uv pip list` there shows the line."
            ) from None
    return settings


def _add(settings: UvSettings, table: dict[str, Any], folder: Path) -> None:
    def address(text: str) -> str:
        return text if "://" in text else (folder / text).resolve().as_uri()

    named = {}
    for index in table.get("index", []):
        url = named[index.get("name")] = _with_password(address(index["url"]), index.get("name"))
        if index.get("explicit"):
            settings.no_index |= index.get("default", False)
        elif index.get("format") == "flat":
            settings.find_links.append(url)
        else:
            (settings.default_indexes if index.get("default") else settings.indexes).append(url)
    for project, sources in table.get("sources", {}).items():
        names = [
            each.get("index") for each in (sources if isinstance(sources, list) else [sources])
        ]
        urls = [named[name] for name in names if name and name in named]
        settings.project_indexes[canonicalize_name(project)] = urls
    if table.get("index-url"):
        settings.default_indexes.append(address(table["index-url"]))
    settings.indexes += map(address, table.get("extra-index-url", []))
    settings.find_links += map(address, table.get("find-links", []))
    for host in table.get("allow-insecure-host", []):
        settings.insecure_hosts.append(host.split("://")[-1].partition("/")[0])
    settings.strategy = settings.strategy or table.get("index-strategy", "")
    if table.get("no-index"):
        settings.no_index, settings.indexes, settings.default_indexes = True, [], []


def _with_password(url: str, name: str | None) -> str:
    prefix = "UV_INDEX_" + re.sub(r"[^A-Z0-9]", "_", (name or "").upper())
    user, password = (os.environ.get(f"{prefix}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    if not (name and (user or password)):
        return url
    return re.sub(r"://([^/]*@)?", f"://{quote(user, '')}:{quote(password, '')}@", url, count=1)


def _from_variables() -> dict[str, Any]:
    """In the shape of uv.toml."""

    def words(name: str) -> list[str]:
        return os.environ.get(f"UV_{name}", "").split()

    def index(text: str, *, default: bool) -> dict[str, object]:
        named = re.fullmatch(r"([\w.-]+)=(.+)", text)
        name, url = named.groups() if named else (None, text)
        return {"name": name, "url": url, "default": default}

    return {
        "index": [
            *(index(text, default=False) for text in words("INDEX")),
            *(index(text, default=True) for text in words("DEFAULT_INDEX")),
        ],
        "index-url": os.environ.get("UV_INDEX_URL"),
        "extra-index-url": words("EXTRA_INDEX_URL"),
        "find-links": [text for text in os.environ.get("UV_FIND_LINKS", "").split(",") if text],
        "allow-insecure-host": words("INSECURE_HOST"),
        "index-strategy": os.environ.get("UV_INDEX_STRATEGY", ""),
    }


def _config_tables() -> Iterator[tuple[Path, dict[str, Any]]]:
    """The nearest project's, the user's and the system's."""
    if chosen := os.environ.get("UV_CONFIG_FILE"):
        groups = [[Path(chosen).absolute()]]
    elif os.environ.get("UV_NO_CONFIG", "").lower() in YES:
        groups = []
    else:
        folders = (Path.cwd(), *Path.cwd().parents)
        user = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
        system = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
        groups = [
            [folder / name for folder in folders for name in ("uv.toml", "pyproject.toml")],
            [Path(user, "uv", "uv.toml")],
            [Path(folder, "uv", "uv.toml") for folder in (*system, "/etc")],
        ]
    for paths in groups:
        for path in filter(os.path.isfile, paths):
            if (table := _uv_table(path)) is not None:
                yield path, table
                break


def _uv_table(path: Path) -> Any:
    is_uv_only = path.name != "pyproject.toml"
    try:
        document = tomllib.loads(read_text(path))
        return document if is_uv_only else document.get("tool", {}).get("uv")
    except (tomllib.TOMLDecodeError, BackpatchError, AttributeError, OSError) as error:
        if is_uv_only:
            # Not the parser's message, which may quote a password.
            raise BackpatchError(f"uv's {path} cannot be read: {type(error).__name__}.") from None
        return None  # as uv passes over a broken pyproject.toml
