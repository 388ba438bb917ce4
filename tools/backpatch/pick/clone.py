"""Upstream's repository: a work tree, a bare one, or a URL that is fetched into the cache."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from .._util import digests
from .._util.cache import cache_dir
from .._util.redaction import redact
from .._util.words import Note
from ..errors import BackpatchError
from ..maintain.incoming import public_link
from ..targets.branches.repository import Repository, start_repository

_SCP_ADDRESS = re.compile(r"[\w.-]+@([\w.-]+):/?(.+)")
_EVERYTHING = ("+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")


def open_clone(place: str, revisions: Sequence[str], note: Note, *, offline: bool) -> Repository:
    if Path(place).is_dir():
        return Repository(Path(place))
    if not _is_url(place):
        raise BackpatchError(
            f"{place} is neither a folder nor a git URL. Give --clone one of those."
        )
    folder = cache_dir("clones") / digests.of_bytes(_public_address(place).encode())[:16]
    if not offline:
        note(f"Fetching {_public_address(place)}.")
        _fetch(place, folder, revisions)
    elif not (folder / "FETCH_HEAD").exists():
        raise BackpatchError(f"{redact(place)} is not in the cache. Run without --offline.")
    return Repository(folder, is_ours=True)


def repository_address(place: str, repository: Repository, known: str) -> str:
    """Where the commits came from, as others can reach it. `known` is what the series says."""
    if _is_url(place):
        return _public_address(place)
    remotes = repository.run("remote").split()
    for remote in (name for name in ("upstream", "origin") if name in remotes):
        if _is_url(address := repository.run("config", f"remote.{remote}.url")):
            return _public_address(address)
    return known or repository.folder.resolve().as_uri()


def commit_link(address: str, commit: str) -> str | None:
    """The commit's page, on the forges whose addresses are known."""
    if re.match(r"https://(github\.com|codeberg\.org|gitlab\.[^/]+)/", address):
        return f"{address}/commit/{commit}"
    return None


def _is_url(place: str) -> bool:
    return bool(re.match(r"(https?|ssh|git|file)://", place) or _SCP_ADDRESS.fullmatch(place))


def _public_address(url: str) -> str:
    if scp := _SCP_ADDRESS.fullmatch(url):
        url = f"{'https' if scp[1] == 'github.com' else 'ssh'}://{scp[1]}/{scp[2]}"
    address = public_link(url).rstrip("/")
    return address.removesuffix(".git") if commit_link(address, "") else address


def _fetch(url: str, folder: Path, revisions: Sequence[str]) -> None:
    from filelock import FileLock

    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if not (folder / "HEAD").exists():
            start_repository(folder, "refs/remotes/origin/HEAD", "bare = true")
        with Repository(folder, is_ours=True) as repository:
            try:
                repository.run("fetch", "--quiet", "--prune", url, *_EVERYTHING)
            except BackpatchError as error:
                reason = str(error).partition(f"{folder}: ")[2]
                raise BackpatchError(redact(f"Cannot fetch {url}: {reason}")) from None
            # A pull request's commit is on no branch, and servers give it by its full id.
            wanted = (each for each in revisions if re.fullmatch("[0-9a-f]{40}", each))
            lacking = [commit for commit in wanted if not repository.commit_of(commit)]
            for source in ("+HEAD:refs/remotes/origin/HEAD", *lacking):
                with suppress(BackpatchError):
                    repository.run("fetch", "--quiet", url, source)
