"""Reading other people's patches: files, folders, quilt series, URLs and commits."""

from __future__ import annotations

import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit, urlunsplit

from .._util.redaction import redact
from ..diff import Patch, parse_patch, read_patches
from ..diff.limits import PATCH_BYTES
from ..diff.listing import PATCH_NAME
from ..errors import BackpatchError
from ..releases.stock_files import StockFiles
from ..targets.branches.commit_tree import CommitTree
from ..targets.branches.repository import Repository
from ..tree import Tree

# Pages whose patch the usual forges serve at the same address plus ".patch".
_FORGE_PAGE = re.compile(r"(.*/(?:(?:pulls?|merge_requests)/\d+|commit/[0-9a-f]{7,40}))(?:/.*)?")
_FORMAT_PATCH = (
    "format-patch -1 --stdout --binary --no-signature --no-renames -U3 --no-cover-letter "
    "--no-attach --no-notes --no-base --no-from --no-relative --subject-prefix=PATCH "
    "--src-prefix=a/ --dst-prefix=b/ --encoding=UTF-8 --no-signoff"
)


@dataclass(frozen=True)
class Incoming:
    patch: Patch  # with its paths as written
    stem: str = ""  # its file's name, without the suffix
    link: str = ""
    parent: Tree | None = None  # the files that it was written against, if they are known
    commit: str = ""


@dataclass(frozen=True)
class Choices:
    """What the user said, where the patches would otherwise decide."""

    fix_id: str | None = None
    title: str | None = None
    affects: str | None = None
    links: tuple[str, ...] = ()
    strip: int | None = None
    directory: str = ""
    exclude: tuple[str, ...] = ()
    advisories: tuple[str, ...] = ()
    fuzz: bool = False


def read_source(name: str, stock_files: StockFiles) -> list[Incoming]:
    if re.match(r"(?i)https?://", name):
        return [_from_url(name, stock_files)]
    path = Path(name)
    if not path.exists():
        raise BackpatchError(
            f"{name} does not exist. Give a patch file, a folder, a quilt series or a URL. "
            "For commits, name their clone with --clone."
        )
    return [Incoming(patch, _stem(Path(patch.name))) for patch in read_patches(path)]


def read_commits(repository: Repository, revision: str) -> list[Incoming]:
    """One commit, or a range of them, oldest first."""
    *base, tip = repository.ends_of(revision)
    found = []
    for commit in repository.commits_between(base[0], tip)[::-1] if base else [tip]:
        if repository.commit_of(f"{commit}^2"):
            raise BackpatchError(f"{commit[:12]} is a merge. Name the commits that it brought in.")
        parent = repository.parent_of(commit)
        text = repository.run(*_FORMAT_PATCH.split(), commit).encode(errors="surrogateescape")
        tree = CommitTree(repository, parent) if parent else None
        patch = parse_patch(text + b"\n", f"commit {commit[:12]}")
        found.append(Incoming(patch, parent=tree, commit=commit))
    return found


def public_link(url: str) -> str:
    """`url` without its password, or its query, which may be a signature or a token."""
    try:
        parts = urlsplit(url)
    except ValueError:
        raise BackpatchError(f"{redact(url)} is not a valid address.") from None
    query = parts.query if re.fullmatch(r"id=\w+", parts.query) else ""  # a bug's number
    return urlunsplit(parts._replace(netloc=parts.netloc.rpartition("@")[2], query=query))


def _from_url(url: str, stock_files: StockFiles) -> Incoming:
    link, parts = public_link(url), urlsplit(url)
    if page := _FORGE_PAGE.fullmatch(parts.path):
        url = urlunsplit(parts._replace(path=f"{page[1]}.patch", fragment=""))
    data = stock_files.index(link).connection.read(url, PATCH_BYTES)
    named = PATCH_NAME.fullmatch(parts.path.rpartition("/")[2])
    if _FORGE_PAGE.fullmatch(re.sub(r"\.(patch|diff)$", "", parts.path)):
        link, named = re.sub(r"\.(patch|diff)$", "", link), None
    return Incoming(parse_patch(data, link), named[1] if named else "", link=link)


def _stem(path: Path) -> str:
    named = PATCH_NAME.fullmatch(path.name)
    if named:
        return named[1]
    return path.stem if path.is_file() else ""
