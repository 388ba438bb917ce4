"""Code that only resembles what a fix changes is neither patched nor taken for the fix."""

import pytest

from backpatch.diff import Conflict, apply_patch, is_applied, parse_patch, strip_paths
from backpatch.tree import File, MemoryTree
from tests.tools.planning.fresh import MODULE, member, store
from tests.tools.toy import patch_text

END, TOP = "end", "import os\n\n\n"
with_and_without_headings = pytest.mark.parametrize("headings", [True, False])


@with_and_without_headings
def test_port_patches_the_method_that_the_fix_was_written_for(fresh, headings):
    stock = store(read=(8, END), write=(8, END))
    fresh.publish("1.0", stock)
    fresh.publish("1.1", store(TOP, read=(8, END), write=(8, "done")))
    fresh.add("size", stock, store(read=(8, END), write=(7, END)))
    if not headings:
        fresh.strip_headings()
    assert fresh.results("port", "1.1") == ["merged"]
    fixed = store(TOP, read=(8, END), write=(7, "done"))
    assert member(fresh.build("1.1"), MODULE) == fixed[MODULE]


@with_and_without_headings
def test_a_twin_that_never_had_the_bug_is_not_the_fix(fresh, headings):
    stock = store(read=(7, END), write=(8, END))
    fresh.publish("1.0", stock)
    wheel = fresh.publish("1.1", store(TOP, read=(7, END), write=(8, "done")))
    fresh.add("size", stock, store(read=(7, END), write=(7, END)))
    if not headings:
        fresh.strip_headings()
    assert fresh.results("lock", "1.1") == fresh.status("1.1") == fresh.audit(wheel) == ["no patch"]


@with_and_without_headings
def test_a_twin_is_left_alone_when_the_method_is_gone(fresh, headings):
    stock = store(read=(8, END), write=(8, END))
    fresh.publish("1.0", stock)
    fresh.publish("1.1", store(TOP, read=(8, END)))
    fresh.add("size", stock, store(read=(8, END), write=(7, END)))
    if not headings:
        fresh.strip_headings()
    assert fresh.results("port", "1.1") == ["conflict"]


def test_port_leaves_alone_a_new_twin_of_the_same_name(fresh):
    def overloads(**bodies):
        heads = {name: f"int step({name} n) {{\n" for name in bodies}
        return {"toy/k.h": "".join(f"{heads[name]}{body}}}\n" for name, body in bodies.items())}

    drifted = BODY.replace("(5)", "(50)")
    fresh.publish("1.0", overloads(old=BODY))
    fresh.publish("1.1", overloads(new=BODY, old=drifted))
    fresh.add("step", overloads(old=BODY), overloads(old=BODY.replace("(3)", "(-3)")))
    assert fresh.results("port", "1.1") == ["merged"]
    fixed = overloads(new=BODY, old=drifted.replace("(3)", "(-3)"))
    assert member(fresh.build("1.1"), "toy/k.h") == fixed["toy/k.h"]


BODY = "".join(f"    step({number})\n" for number in range(7))
SHAPES = {
    "function": ("def {}(\n    path,\n) -> None:\n", ""),
    "docstring": ('def {}():\n    """\nmargin(0)\n    """\n    pass\n', ""),
    "table": ("{}: dict = [\n", "]\n"),
    "c": ("template <int N>\n__global__ void {}(int n)\n{{\n#if FAST\n", "#endif\n}\n"),
    "rust": ("pub fn {}(n: u8) {{\n", "}\n"),
    "ini": ("[{}]\n", ""),
}


def source(shape, **bodies):
    head, tail = SHAPES[shape]
    return "".join(f"{head.format(name)}{body}{tail}\n" for name, body in bodies.items())


def tree(text):
    return MemoryTree({"f": File(text.encode())})


@pytest.mark.parametrize("shape", SHAPES)
def test_a_hunk_follows_its_definition_in_any_language(shape):
    fixed = BODY.replace("(3)", "(-3)")
    before, after = (source(shape, one=BODY, two=body) for body in (BODY, fixed))
    patch = strip_paths(parse_patch(patch_text({"f": before}, {"f": after}), "p"))
    swapped = apply_patch(patch, tree(source(shape, two=BODY, one=BODY)))
    assert swapped["f"].data.decode() == source(shape, two=fixed, one=BODY)
    assert not is_applied(patch, tree(source(shape, two="", one=fixed)))
    with pytest.raises(Conflict, match="only in another definition"):
        apply_patch(patch, tree(source(shape, one=BODY, two="")))


@pytest.mark.parametrize("head", ["int step({} n) {{\n", "if {}:\n", "@on({})\ndef _():\n"])
def test_a_twin_that_has_no_name_of_its_own_is_told_apart_by_more_context(head):
    def text(**bodies):
        return "".join(f"{head.format(name)}{body}\n" for name, body in bodies.items())

    def patch(twin):
        before, after = (text(one=twin, two=body) for body in (BODY, fixed))
        return strip_paths(parse_patch(patch_text({"f": before}, {"f": after}), "p"))

    fixed = BODY.replace("(3)", "(-3)")
    assert not is_applied(patch(fixed), tree(text(one=fixed, two="")))
    with pytest.raises(Conflict):
        apply_patch(patch(BODY), tree(text(one=BODY, two="")))


def test_git_s_heading_rules_out_a_twin_but_allows_a_rename():
    hunk = "@@ -9,3 +9,3 @@ def two(\n     step(2)\n-    step(3)\n+    step(-3)\n     step(4)\n"
    patch = strip_paths(parse_patch(f"--- a/f\n+++ b/f\n{hunk}".encode(), "p"))
    assert apply_patch(patch, tree(source("function", renamed=BODY)))
    with pytest.raises(Conflict, match="only in another definition"):
        apply_patch(patch, tree(source("function", one=BODY, two="    pass\n")))


def test_a_patch_that_renames_the_definition_is_seen_as_applied():
    body = BODY.replace("step", "first") + BODY
    before = source("function", old=body)
    after = source("function", new=body.replace("step(5)", "step(-5)"))
    patch = strip_paths(parse_patch(patch_text({"f": before}, {"f": after}), "p"))
    assert is_applied(patch, tree(f"# Moved.\n{after}"))


@pytest.mark.parametrize(
    ("top", "heading"), [("[tool]\nsteps = [\n", "steps = ["), ("MACRO(x)\n}\n", "MACRO(x)")]
)
def test_git_s_heading_need_not_be_a_definition_that_holds_the_hunk(top, heading):
    hunk = f"@@ -9,3 +9,3 @@ {heading}\n     step(2)\n-    step(3)\n+    step(-3)\n     step(4)\n"
    patch = strip_paths(parse_patch(f"--- a/f\n+++ b/f\n{hunk}".encode(), "p"))
    assert apply_patch(patch, tree(top + BODY))
