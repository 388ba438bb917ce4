"""Work out which of a tree's files a patch's paths mean: what `patch -p` leaves to the user."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..errors import BackpatchError
from ..tree import Tree, path_problem
from .application import is_applied, try_patch
from .model import FilePatch, Patch
from .names import PREFIXES

_INSTALL_FOLDERS = ("site-packages", "dist-packages")
_DEEPEST = 40


@dataclass(frozen=True, order=True)
class _Reading:
    strip: int
    folder: str = ""  # put in front after stripping, with its slash

    def of(self, path: str | None) -> str | None:
        parts = (path or "").split("/")[self.strip :]
        if parts and not parts[0]:
            return path  # absolute, and refused later
        rest = "/".join(part for part in parts if part != ".")
        return self.folder + rest if rest else None

    def __str__(self) -> str:
        return f"-p{self.strip}" + (f" inside {self.folder}" if self.folder else "")


def strip_paths(patch: Patch, count: int = 1, tree: Tree | None = None) -> Patch:
    """`patch` without the first `count` folders of each path, as `patch -pN` reads it."""
    return _read_as(patch, _Reading(count), tree)


def locate(patch: Patch, tree: Tree, root_name: str = "") -> Patch:
    """`patch` with its paths as `tree` has them. `root_name` is the tree's own folder name.

    Raises BackpatchError if two readings fit. If none does, the plainest is returned, so that
    applying it names the missing file.
    """
    _refuse_escapes(patch)
    usual = _Reading(1 if all(map(_is_prefixed, patch.files())) else 0)
    existing = _existing(patch, usual)
    if not existing:
        return _read_as(patch, _place_new_files(patch, tree, usual, root_name), tree)

    def score(reading: _Reading) -> int:
        return sum(any(_exists(tree, reading.of(p)) for p in file.paths()) for file in existing)

    depth = min(max(path.count("/") for path in file.paths()) for file in patch.files())
    scores = {reading: score(reading) for reading in map(_Reading, range(min(depth, _DEEPEST) + 1))}
    if max(scores.values()) < len(existing):
        scores.update((r, score(r)) for r in _inside_folders(existing, tree, usual.strip))
    best = max(scores.values())
    readings = sorted(reading for reading in scores if scores[reading] == best)
    if not best or (usual.strip and usual in readings):  # a/ and b/ say where the root is
        return _read_as(patch, usual, tree)
    # Readings that differ only in a leading "./" are one.
    options: dict[tuple[str, ...], tuple[_Reading, Patch]] = {}
    for reading in readings:
        option = _read_as(patch, reading, tree)
        options.setdefault(option.paths(), (reading, option))
    fitting = [pair for pair in options.values() if len(options) == 1 or _fits(pair[1], tree)]
    if len(fitting) > 1:
        raise _ambiguous(patch, [reading for reading, _ in fitting])
    return (fitting or list(options.values()))[0][1]


def _refuse_escapes(patch: Patch) -> None:
    for file in patch.files():
        for path in file.paths():
            # `diff -u ../old/x.py x.py` names an existing file. No other ".." is harmless.
            inner = path.lstrip("./") if file.old_path and not file.may_create else path
            if ".." in inner.split("/"):
                raise BackpatchError(
                    f"{patch.name}: {path!r} leads outside the tree, so the patch is refused"
                )
            if {".git", ".backpatch"} & set(path.split("/")):
                problem = path_problem(path.lstrip("/"))
                raise BackpatchError(f"{patch.name}: {path!r} {problem}, so the patch is refused")


def _is_prefixed(file: FilePatch) -> bool:
    head, slash, _ = file.path.partition("/")
    return bool(slash) and head in PREFIXES if file.prefixed is None else file.prefixed


def _existing(patch: Patch, usual: _Reading) -> list[FilePatch]:
    """The file patches that need a file to be there before the patch."""
    made, existing = set(), []
    for file in patch.files():
        if file.old_path and not file.may_create and usual.of(file.old_path) not in made:
            existing.append(file)
        made.add(usual.of(file.new_path))
    return existing


def _exists(tree: Tree, path: str | None) -> bool:
    if not path or path_problem(path):
        return False
    try:
        return tree.read(path) is not None
    except BackpatchError:
        return True  # something is there, and applying the patch will say what


def _inside_folders(files: list[FilePatch], tree: Tree, strip: int) -> set[_Reading]:
    """Readings for a patch that was made inside one of the tree's folders."""
    wanted = {_Reading(strip).of(path) for file in files for path in file.paths()}
    return {
        _Reading(strip, path[:cut])
        for path in tree.paths()
        for cut in _after_slashes(path)
        if path[cut:] in wanted
    }


def _after_slashes(path: str) -> Iterator[int]:
    cut = 0
    while cut := path.find("/", cut) + 1:
        yield cut


def _place_new_files(patch: Patch, tree: Tree, usual: _Reading, root_name: str) -> _Reading:
    """With no contents to match, only the folders that exist can tell readings apart."""
    paths = [file.path for file in patch.files()]
    parts = paths[0].split("/")[:-1][:_DEEPEST]
    for depth, part in enumerate(parts, 1):
        if part in _INSTALL_FOLDERS:
            return _Reading(depth + (parts[depth : depth + 1] == [root_name]))
    if paths[0].startswith("/") or not any("/" in (usual.of(path) or "") for path in paths):
        return usual
    folders = {path[:cut] for path in tree.paths() for cut in _after_slashes(path)}

    def parent(reading: _Reading, path: str) -> str:
        return (reading.of(path) or "").rpartition("/")[0] + "/"

    if any(parent(usual, path).partition("/")[0] + "/" in folders for path in paths):
        return usual
    if root_name in parts[usual.strip :]:
        return _Reading(parts.index(root_name, usual.strip) + 1)
    tail = "/" + parent(usual, paths[0])
    others = [_Reading(depth) for depth in range(usual.strip + 1, len(parts))]
    others += [_Reading(usual.strip, f[: 1 - len(tail)]) for f in folders if f.endswith(tail)]
    others = [r for r in others if all(parent(r, path) in folders for path in paths)]
    if others:
        raise _ambiguous(patch, [usual, *sorted(others)])
    return usual


def _fits(patch: Patch, tree: Tree) -> bool:
    return bool(try_patch(patch, tree)) or is_applied(patch, tree)


def _ambiguous(patch: Patch, readings: list[_Reading]) -> BackpatchError:
    path = next(patch.files()).path
    listed = "".join(f"\n  {reading.of(path)}  ({reading})" for reading in readings[:6])
    return BackpatchError(
        f"{patch.name}: {path} could mean more than one file:{listed}\n"
        "Choose with -p, and name the folder that the patch's paths start from"
    )


def _read_as(patch: Patch, reading: _Reading, tree: Tree | None) -> Patch:
    def read(file: FilePatch) -> FilePatch:
        old, new = reading.of(file.old_path), reading.of(file.new_path)
        if not (old or new) or (file.move and not (old and new)):
            raise BackpatchError(
                f"{patch.name}: {file.path} has too few folders to strip {reading.strip}. "
                "Write its paths as a/PATH and b/PATH"
            )
        if file.old_path and file.new_path and not file.move:
            old = new = _one_name(patch.name, old, new, tree)
        return replace(file, old_path=old, new_path=new)

    return patch.map_files(read)


def _one_name(name: str, old: str | None, new: str | None, tree: Tree | None) -> str | None:
    """The file that `diff OLD NEW` is meant for."""
    if not old or not new or old == new:
        return new or old
    present = [path for path in (old, new) if tree is not None and _exists(tree, path)]
    short, long = sorted((old, new), key=len)
    if long.startswith(short) and "/" not in long[len(short) :]:
        return short  # the other is a copy, like x.py.orig or x.py.new
    if len(present) == 2:
        raise BackpatchError(
            f"{name}: both {old} and {new} exist, and the patch could be meant for either. "
            "Put the same path on its --- and +++ lines"
        )
    return present[0] if present else new
