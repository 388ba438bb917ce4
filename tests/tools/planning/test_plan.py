import json

import pytest
from packaging.version import Version

from backpatch.errors import BackpatchError, Finding
from backpatch.planning.plan import FixState, make_plan
from backpatch.tree import CopyKind, MemoryTree
from backpatch.workspace import load_workspace
from tests.tools.toy import BUGGY, FIXED, as_file, package_files

CALC = "toy/calc.py"


def plan(toy, files=None, form=CopyKind.WHEEL, fix_ids=None, version="1.0"):
    files = {**package_files(version), **(files or {})}
    tree = MemoryTree({path: as_file(content) for path, content in files.items()})
    return make_plan(load_workspace(toy.root).project("toy"), Version(version), tree, form, fix_ids)


def states(plan):
    return [step.state for step in plan.steps]


def test_a_plan_holds_the_patch_the_bundle_and_its_manifest(toy):
    changes = plan(toy).changes
    assert changes[CALC].data == FIXED.encode()
    assert changes["toy/_backpatch/__init__.py"].data == b"HELPS = True\n"
    manifest = json.loads(changes["toy/_backpatch/applied.json"].data)
    assert manifest == {"project": "toy", "release": "1.0", "revision": 3, "fixes": ["double"]}


def test_a_result_that_is_already_there_is_upstream_unless_its_bundle_is_missing(toy):
    (step,) = plan(toy, {CALC: FIXED}).steps
    assert (step.state, "_backpatch/__init__.py" in step.detail) == (FixState.CONFLICT, True)
    toy.edit_series('bundles = ["helpers"]', "")
    result = plan(toy, {CALC: FIXED})
    assert states(result) == [FixState.UPSTREAM]
    assert not result.changes


def test_a_conflict_blocks_what_needs_it_or_builds_on_its_file(toy):
    toy.add_fix("needs", {}, {"toy/a.py": "a = 1\n"}, 'needs = ["double"]')
    toy.add_fix("stacks", {CALC: FIXED}, {CALC: FIXED.replace("x * 2", "2 * x")})
    toy.add_fix("apart", {}, {"toy/b.py": "b = 1\n"})
    result = plan(toy, {CALC: BUGGY.replace("x + 2", "x + x + 1")})
    assert states(result) == [
        FixState.CONFLICT,
        FixState.BLOCKED,
        FixState.BLOCKED,
        FixState.APPLIES,
    ]
    with pytest.raises(Finding, match="double: conflict"):
        result.require_clean()


def test_choosing_a_fix_brings_what_it_needs(toy):
    toy.add_fix("needs", {}, {"toy/a.py": "a = 1\n"}, 'needs = ["double"]')
    toy.add_fix("apart", {}, {"toy/b.py": "b = 1\n"})
    assert [step.fix.id for step in plan(toy, fix_ids=["needs"]).applied] == ["double", "needs"]
    assert list(plan(toy, fix_ids=["apart"]).changes) == ["toy/b.py"]


def test_an_affected_release_without_a_patch_is_a_finding(toy):
    toy.edit_series(">=1.0,<=1.1", "==1.0")
    result = plan(toy, version="1.1")
    assert states(result) == [FixState.NO_PATCH]
    with pytest.raises(Finding, match=r"backpatch port double toy==1\.1"):
        result.require_clean()


def test_tests_and_docs_that_are_not_shipped_are_left_out_and_listed(toy):
    before = {CALC: BUGGY, "docs/a.md": "old\n", "toy/tests/test_a.py": "old\n"}
    after = {**dict.fromkeys([*before, "tests/test_new.py"], "new\n"), CALC: FIXED}
    toy.write_patch("double/1.0.patch", before, after)
    (step,) = plan(toy).steps
    assert list(step.changes) == [CALC]
    assert sorted(step.left_out) == ["docs/a.md", "tests/test_new.py", "toy/tests/test_a.py"]
    assert not plan(toy, before, CopyKind.TAG).steps[0].left_out


@pytest.mark.parametrize(
    ("path", "shipped"),
    [
        ("csrc/kernel.cu", {}),
        ("toy/speed.pyx", {"toy/speed.pyx": "old\n", "toy/speed.cpython-311-x86_64.so": ""}),
        ("toy/speed.py", {"toy/speed.py": "old\n", "toy/speed.abi3.so": ""}),
        ("setup.py", {}),
    ],
)
def test_compiled_code_is_refused_by_name_in_a_wheel_but_not_an_sdist(toy, path, shipped):
    toy.write_patch("double/1.0.patch", {CALC: BUGGY, path: "old\n"}, {CALC: FIXED, path: "new\n"})
    (step,) = plan(toy, shipped).steps
    assert step.state is FixState.CONFLICT
    assert f"changes {path}, which the wheel holds only in compiled" in step.detail
    assert states(plan(toy, {path: "old\n"}, CopyKind.SDIST)) == [FixState.APPLIES]


def test_a_build_compiled_ahead_of_time_is_refused(toy):
    toy.edit_series("revision = 3", 'revision = 3\nprecompiled = ["toy/kernels*.so"]')
    assert "toy/kernels.abi3.so" in plan(toy, {"toy/kernels.abi3.so": ""}).steps[0].detail


def test_a_patch_that_would_change_nothing_shipped_is_refused_until_it_is_mapped(toy):
    toy.write_patch("double/1.0.patch", {"src/" + CALC: BUGGY}, {"src/" + CALC: FIXED})
    assert "seems to hold as toy/calc.py" in plan(toy).steps[0].detail
    toy.edit_series("[bundle.helpers]", '[layout]\n"src/" = ""\n[bundle.helpers]')
    assert plan(toy).changes[CALC].data == FIXED.encode()


def test_a_missing_module_of_the_package_is_a_conflict(toy):
    before, after = {CALC: BUGGY, "toy/gone.py": "old\n"}, {CALC: FIXED, "toy/gone.py": "new\n"}
    toy.write_patch("double/1.0.patch", before, after)
    assert states(plan(toy)) == [FixState.CONFLICT]


@pytest.mark.parametrize(
    ("path", "shipped"),
    [("bin/toy", "toy-1.0.data/scripts/toy"), ("templates/a.j2", "toy/data/templates/a.j2")],
)
def test_a_file_that_the_build_moved_is_not_taken_for_unshipped(toy, path, shipped):
    toy.write_patch("double/1.0.patch", {CALC: BUGGY, path: "old\n"}, {CALC: FIXED, path: "new\n"})
    assert plan(toy).steps[0].left_out == (path,)
    assert f"hold as {shipped}" in plan(toy, {shipped: "old\n"}).steps[0].detail


def test_a_new_top_level_module_that_the_fix_imports_is_not_left_out(toy):
    after = {CALC: f"import helper\n{FIXED}", "helper.py": "x = 1\n"}
    toy.write_patch("double/1.0.patch", {CALC: BUGGY}, after)
    assert "imports helper.py" in plan(toy).steps[0].detail


@pytest.mark.parametrize("test", ["old\n", "new\n"])
def test_a_fix_s_test_alone_neither_applies_nor_is_upstream(toy, test):
    paths = "lib/engine/core.py", "toy/tests/test_a.py"
    toy.write_patch(
        "double/1.0.patch", dict.fromkeys(paths, "old\n"), dict.fromkeys(paths, "new\n")
    )
    (step,) = plan(toy, {paths[1]: test}).steps
    assert (step.state, paths[0] in step.detail) == (FixState.CONFLICT, True)


@pytest.mark.parametrize("path", ["hatch_build.py", "protos/a.proto", "frontend/src/App.tsx"])
def test_what_a_build_turns_into_shipped_files_is_not_left_out(toy, path):
    toy.write_patch("double/1.0.patch", {CALC: BUGGY, path: "old\n"}, {CALC: FIXED, path: "new\n"})
    (step,) = plan(toy, {"toy/static/app.js": ""}).steps
    assert (step.state, path in step.detail) == (FixState.CONFLICT, True)


@pytest.mark.parametrize("path", ["docs/theme.js", "toy/tests/a.js", "web/src/App.test.tsx"])
def test_such_files_of_tests_and_documents_are_left_out(toy, path):
    toy.write_patch("double/1.0.patch", {CALC: BUGGY, path: "old\n"}, {CALC: FIXED, path: "new\n"})
    assert plan(toy, {"toy/static/app.js": ""}).steps[0].left_out == (path,)


def test_a_patch_of_documents_that_the_wheel_holds_elsewhere_is_refused(toy):
    toy.write_patch("double/1.0.patch", {"docs/a.py": "old\n"}, {"docs/a.py": "new\n"})
    assert states(plan(toy)) == [FixState.UNAFFECTED]
    assert states(plan(toy, {"toy/docs/a.py": "old\n"})) == [FixState.CONFLICT]


@pytest.mark.parametrize(
    ("path", "shipped"),
    [
        ("clients/node/index.js", "toy/other.py"),
        ("contrib/widget.tsx", "toy/other.py"),
        ("demo/app.js", "toy/static/app.js"),
        ("samples/a.proto", "toy/a_pb2.py"),
        ("website/src/App.tsx", "toy/static/app.js"),
        ("eslint.config.js", "toy/static/app.js"),
        ("web/cypress/e2e/a.cy.js", "toy/static/app.js"),
    ],
)
@pytest.mark.parametrize("in_sdist", [True, False])
def test_code_beside_the_package_that_no_build_reads_is_left_out(fresh, path, shipped, in_sdist):
    fresh.publish("1.0", {CALC: BUGGY, shipped: "", **({path: "old\n"} if in_sdist else {})})
    fresh.add("double", {CALC: BUGGY, path: "old\n"}, {CALC: FIXED, path: "new\n"})
    assert f"not shipped: {path}" in fresh.ok("build", "1.0").err


def test_a_patch_that_went_after_the_series_was_read_is_bad_input(toy):
    project = load_workspace(toy.root).project("toy")
    (project.patches_folder / project.series.fixes[0].variants[0].file).unlink()
    with pytest.raises(BackpatchError, match="cannot read the patch"):
        make_plan(project, Version("1.0"), MemoryTree({}), CopyKind.WHEEL)
