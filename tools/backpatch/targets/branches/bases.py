"""What to branch from: a clone's release tags, or a team's own branch."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from ...distributions.naming import version_or_none
from ...errors import BackpatchError
from ...releases.selection import parse_specifier
from ...tree import CopyKind
from ...workspace import Project, Series, Workspace
from .commit_tree import CommitTree
from .commits import is_sealed
from .repository import Repository

_TAGS = "refs/tags/"


@dataclass(frozen=True)
class Base:
    name: str
    commit: str
    version: Version
    is_release: bool = True  # False for a team's branch, which may hold anything

    @property
    def branch(self) -> str:
        return f"backpatch/{self.name}"


@dataclass(frozen=True)
class TagSelection:
    bases: tuple[Base, ...]
    absent: tuple[str, ...] = ()  # the tags of wanted releases that the clone lacks


def find_project(repository: Repository, workspace: Workspace, onto: str | None = None) -> Project:
    """The one project whose package is in the clone. A remote's address would miss forks."""

    def is_here(project: Project) -> bool:
        tags = [tag for tag, v in _release_tags(repository, project).items() if project.covers(v)]
        places = (onto, *(_TAGS + tag for tag in tags[-1:]), "HEAD")
        commits = (repository.commit_of(place) for place in places if place)
        trees = (CommitTree(repository, commit) for commit in commits if commit)
        return any(_holds_package(tree, project.series) for tree in trees)

    found = [project for project in workspace.projects.values() if is_here(project)]
    if len(found) == 1:
        return found[0]
    names = " or ".join(project.name for project in found or workspace.projects.values())
    problem = "could be a clone of" if found else "does not look like a clone of"
    raise BackpatchError(
        f"{repository.folder} {problem} {names}. Name its project with --project, or pick "
        "another workspace with -C DIR."
    )


def select_tags(repository: Repository, project: Project, releases: Sequence[str]) -> TagSelection:
    """The supported tags that the clone has, among `releases` if any are named."""
    tags = {t: v for t, v in _release_tags(repository, project).items() if project.covers(v)}
    known = {*project.lock, *tags.values()}
    groups = [_matching(project, text, known) for text in releases] or [sorted(known)]
    bases = [
        Base(tag, commit, version)
        for tag, version in tags.items()
        if any(version in group for group in groups)
        and (commit := repository.commit_of(_TAGS + tag))
    ]
    present = {base.version for base in bases}
    for group in groups:
        if not present.intersection(group):
            raise _no_tags(repository, project, group)
    absent = sorted({version for group in groups for version in group} - present)
    return TagSelection(tuple(bases), tuple(map(project.series.tag_of, absent)))


def select_branch(
    repository: Repository, project: Project, onto: str, releases: Sequence[str]
) -> TagSelection:
    """A team's branch. Its release is the one named, else the newest tag that it descends from."""
    name, commit = _resolve(repository, onto)
    named = {version for text in releases for version in _matching(project, text, {*project.lock})}
    if len(named) == 1:
        return TagSelection((Base(name, commit, named.pop(), is_release=False),))
    below = _release_tags(repository, project, merged_into=commit)
    advice = "Say which release's patches it needs with --release VERSION."
    if not below:
        raise BackpatchError(f"{onto} descends from no {project.series.tag} tag here. {advice}")
    tag, version = below.popitem()
    if not project.covers(version) or (named and version not in named):
        problem = "--release leaves out" if project.covers(version) else "the series does not cover"
        raise BackpatchError(f"{onto} descends from {tag}, which {problem}. {advice}")
    return TagSelection((Base(name, commit, version, is_release=False),))


def release_at_head(repository: Repository, project: Project) -> Version | None:
    """The release that is checked out, with nothing but backpatch's commits on top."""
    head = repository.commit_of("HEAD")
    below = _release_tags(repository, project, merged_into=head) if head else {}
    if not (head and below):
        return None
    tag, version = below.popitem()
    since = repository.commits_between(_TAGS + tag, head)
    return version if all(is_sealed(repository, commit) for commit in since) else None


def fetch_command(repository: Repository, project: Project, tags: Sequence[str]) -> str:
    depth = "--depth 1 " if repository.is_shallow() else ""
    source = project.series.repository or "origin"
    wanted = f"tag {tags[0]}" if len(tags) == 1 else "--tags"
    return f"git fetch {depth}{source} {wanted}"


def _no_tags(repository: Repository, project: Project, wanted: Sequence[Version]) -> BackpatchError:
    if not wanted:
        return project.not_covered(f"any tag of {repository.folder}")
    tags = [project.series.tag_of(version) for version in wanted]
    return BackpatchError(
        f"{repository.folder} has no tag {' or '.join(tags)}. Get "
        f"{'it' if len(tags) == 1 else 'them'} with `{fetch_command(repository, project, tags)}`, "
        "or name a branch with --onto."
    )


def _holds_package(tree: CommitTree, series: Series) -> bool:
    installed = series.package
    sources = [source for source, place in series.layout if f"{installed}/".startswith(place)]
    places = (f"{top}{installed}" for top in ("", "src/", "lib/", "python/", *sources))
    places = (series.path_in(CopyKind.TAG, place) for place in places)
    return any(tree.has(place) or tree.has(f"{place}.py") for place in places)


def _release_tags(
    repository: Repository, project: Project, merged_into: str | None = None
) -> dict[str, Version]:
    """Oldest release first."""
    versions = ((t, _tag_version(project.series, t)) for t in repository.refs(_TAGS, merged_into))
    return dict(sorted(((t, v) for t, v in versions if v and not v.local), key=lambda p: p[1]))


def _tag_version(series: Series, tag: str) -> Version | None:
    found = re.fullmatch(r"(\d.*)".join(map(re.escape, series.tag.split("{version}"))), tag)
    return version_or_none(found[1]) if found else None


def _matching(project: Project, text: str, known: set[Version]) -> list[Version]:
    """The supported releases that a tag, a version, a range or NAME==VERSION names."""
    try:
        pin = _tag_version(project.series, text) or Version(text)
    except InvalidVersion:
        versions = sorted(_range(project, text).filter(known, prereleases=True))
    else:
        versions = [pin] if project.covers(pin) else []
    if not versions:
        raise project.not_covered(text)
    return versions


def _range(project: Project, text: str) -> SpecifierSet:
    try:
        return SpecifierSet(text)
    except InvalidSpecifier:
        requirement = parse_specifier(text)
    if canonicalize_name(requirement.name) != project.name:
        raise BackpatchError(
            f"--release {text} is not a release of {project.name}. Give a version, a tag or a "
            "range such as '>=1.2'."
        )
    return requirement.specifier


def _resolve(repository: Repository, onto: str) -> tuple[str, str]:
    """The name that the new branch takes after, and the commit. A branch wins over a tag."""
    if commit := repository.commit_of(f"refs/heads/{onto}"):
        onto = f"refs/heads/{onto}"
    elif not (commit := repository.commit_of(onto)):
        remote = [name for name in repository.refs("refs/remotes/") if name.endswith(f"/{onto}")]
        advice = f"Did you mean {remote[0]}?" if remote else "`git branch -a` lists them."
        raise BackpatchError(f"{repository.folder} has no branch '{onto}'. {advice}")
    ref = repository.run("rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", onto)
    named = re.fullmatch(r"refs/(?:heads|tags|remotes/[^/]+)/(.+)", ref)
    return named[1] if named else commit[:12], commit
