"""A hunk goes into the definition that it was written for, or nowhere."""

from itertools import permutations
from textwrap import indent

import pytest

from backpatch.tree import File
from tests.tools.merge.examples import merge_files, merge_one, merged

BODY = (
    "    handle = open_it(path);\n    handle.seek(0);\n    note('start');\n    size = {};\n"
    "    note('{}');\n    handle.close();\n    return size;\n"
)
FORMS = {
    "function": ("m.py", "def {}(path):\n" + BODY + "\n\n"),
    "method": ("m.py", "class {}:\n" + indent("def run(path):\n" + BODY, "    ") + "\n\n"),
    "branch": ("m.py", "if mode == '{}':\n" + indent("def run(path):\n" + BODY, "    ") + "\n"),
    "table": ("m.py", "{} = [\n" + BODY.replace(";", ",").replace(" = ", " + ") + "]\n"),
    "C": ("k.c", "int {}(int path) {{\n" + BODY + "}}\n\n"),
    "C++ method": ("k.cuh", "public:\n" + indent("int {}(int path) {{\n" + BODY + "}}\n\n", "  ")),
    "namespace": ("k.h", "namespace {} {{\nint run(int path) {{\n" + BODY + "}}\n}}\n\n"),
    "#ifdef": ("k.h", "#ifdef {}\nint run(int path) {{\n" + BODY + "}}\n#endif\n\n"),
    "JavaScript": ("m.js", "function {}(path) {{\n" + BODY + "}}\n\n"),
    "YAML": ("c.yaml", "{}:\n" + BODY),
}


def text(template, order, **sizes_and_words):
    return "".join(template.format(name, *sizes_and_words[name]) for name in order)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("twin_size", [8, 7], ids=["twin has the bug", "twin has the fix"])
@pytest.mark.parametrize("word", ["end", "done"])
def test_a_twin_is_neither_patched_nor_taken_for_the_fix(form, twin_size, word):
    path, template = FORMS[form]
    twin = twin_size, "end"
    for before in permutations(["read", "write"]):
        base, patched = (text(template, before, read=twin, write=(n, "end")) for n in (8, 7))
        for order in [*permutations(before), ["read"]]:
            release, wanted = (text(template, order, read=twin, write=(n, word)) for n in (8, 7))
            result, out = merge_one(base, patched, release, path)
            if result.clean or (form in ("function", "method", "C") and "write" in order):
                assert "write" in order
                assert out == wanted


OWN = "def write(path):\n" + BODY.format(8, "end") + "\n\n"
FIXED = OWN.replace("8", "7")


def test_a_rename_that_the_callers_show():
    base, patched, release = (code + "write('a')\n" for code in (OWN, FIXED, OWN))
    out = merged(base, patched, release.replace("write", "store"))
    assert out == patched.replace("write", "store")


@pytest.mark.parametrize(
    "release",
    [
        OWN.replace("write", "peek"),
        OWN.replace("write", "peek") + "from m import write\nwrite('a')\n",
        OWN.replace("write", "peek") + OWN.replace("write", "poke") + "peek('a')\npoke('a')\n",
    ],
    ids=["nothing calls it", "the old name lives on", "two candidates"],
)
def test_a_new_look_alike_is_not_a_rename(release):
    result, _ = merge_one(OWN + "write('a')\n", FIXED + "write('a')\n", release)
    assert not result.clean


def in_class(head, code):
    return f"class {head}:\n    size = 0\n\n" + indent(code, "    ")


def test_a_method_of_another_class_in_a_file_that_the_base_does_not_show():
    base, patched = ({"a.py": in_class("Writer", code)} for code in (OWN, FIXED))
    other = {"b.py": in_class("Reader", OWN)}
    assert not merge_files(base, patched, other).clean
    assert not merge_files(base, patched, {"a.py": in_class("Writer", ""), **other}).clean


def test_a_method_that_only_the_release_gives_to_another_class():
    base, patched = (in_class("Reader", "") + in_class("Writer", code) for code in (OWN, FIXED))
    result, _ = merge_one(base, patched, in_class("Reader", OWN) + in_class("Writer", ""))
    assert not result.clean


def test_a_method_that_the_class_inherits():
    base, patched = ({"a.py": in_class("Writer(Base)", code)} for code in (OWN, FIXED))
    release = {"a.py": in_class("Writer(Base)", ""), "b.py": in_class("Base", OWN)}
    result = merge_files(base, patched, release)
    assert result.changes == {"b.py": File(in_class("Base", FIXED).encode())}


def test_code_that_only_the_base_has_in_a_helper():
    caller = "def save(path):\n    return write(path)\n"
    inline = OWN.replace("write", "save")
    assert merged(OWN + caller, FIXED + caller, inline) == inline.replace("8", "7")
    twin = inline.replace("return size", "return write(size)")
    assert not merge_one(OWN + twin, FIXED + twin, twin)[0].clean


def test_a_method_that_only_the_base_keeps_in_a_base_class():
    base, patched = (in_class("Base", code) + in_class("Writer(Base)", "") for code in (OWN, FIXED))
    assert merged(base, patched, in_class("Writer", OWN)) == in_class("Writer", FIXED)


def test_lines_for_the_end_of_a_function_stay_out_of_a_helper_that_follows_it():
    start, last = "def start(x):\n    x.connect(on_event)\n\n", "def stop(x):\n    x.close()\n"
    patched = start + "    x.count = 0\n\n"
    helper = "def on_event(x):\n    x.ping()\n\n"
    result, text = merge_one(start + last, patched + last, start[:-1] + helper + last)
    assert not result.clean or text.index("x.count") < text.index("def on_event")
