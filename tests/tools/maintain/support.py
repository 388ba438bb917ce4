"""Releases of the toy project that have drifted, and ways to look at a workspace."""

from packaging.version import Version

from backpatch.distributions.archives import read_sdist
from backpatch.planning.plan import make_plan
from backpatch.tree import CopyKind, Overlay
from backpatch.workspace import load_workspace
from tests.tools.toy import BUGGY, FIXED, patch_text, write_sdist, write_wheel

CALC = "toy/calc.py"
DRIFTED = BUGGY.replace('"""Arithmetic."""', '"""Sums."""').replace("half", "halve")
REWRITTEN = BUGGY.replace("return x + 2", "return sum([x, 2])")
FLOORED = FIXED.replace("x / 2", "x // 2")
FLOOR = patch_text({CALC: FIXED}, {CALC: FLOORED}, "Round halves down")
GREET = patch_text({}, {"toy/greet.py": "HELLO = 1\n"}, "Say hello")


def publish(toy, version, calc=BUGGY, more=(), prefix=""):
    """Put a release on the index. `more` are files that only its sdist has."""
    package = {"toy/__init__.py": "", CALC: calc}
    write_wheel(toy.index, version, package)
    write_sdist(toy.index, version, {**{prefix + p: t for p, t in package.items()}, **dict(more)})


def project(root=None):
    return load_workspace(root).project("toy")


def fix(fix_id):
    return project().series.fix(fix_id)


def ranges(fix_id):
    return {variant.file: str(variant.releases) for variant in fix(fix_id).variants}


def patched(toy, version, path=CALC, fix_ids=None):
    """The file as a build from the sdist would have it."""
    stock = read_sdist(toy.index / f"toy-{version}.tar.gz")
    plan = make_plan(project(), Version(version), stock, CopyKind.SDIST, fix_ids)
    plan.require_clean()
    file = Overlay(stock, plan.changes).read(path)
    return file and file.data.decode()


def snapshot(toy):
    files = (path for top in ("patches", "release_matrix") for path in (toy.root / top).rglob("*"))
    return {path: path.is_file() and path.read_bytes() for path in files}


def results(run):
    return {(each["fix"], each["release"]): each["result"] for each in run.json["fixes"]}
