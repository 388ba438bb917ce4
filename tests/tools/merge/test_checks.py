import pytest

from backpatch.merge import merge
from tests.tools.merge.examples import merge_files, merged, reason, tree

BODY = "\n\ndef f(x):\n    a = x\n    b = a\n    c = b\n    return {}\n"


def test_a_name_that_the_release_lacks():
    base = "import os\n" + BODY
    assert "`os`" in reason(base.format("c"), base.format("os.stat(c)"), BODY.format("c"))


def test_an_import_that_the_release_still_needs():
    base = "import os\nimport re\n" + BODY.format("c")
    assert "`os`" in reason(base, base.replace("import os\n", ""), base + "\nos.stat('.')\n")


def test_a_fault_that_the_patch_had_is_not_the_merges():
    base = "size = {}\n" + BODY
    out = merged(base.format(1, "c"), base.format(1, "c + typo"), base.format(2, "c"))
    assert out == base.format(2, "c + typo")


def test_a_result_that_does_not_parse():
    call = "print(\n{}    sep='',\n    file=None,\n{})\n".format
    assert "does not parse" in reason(
        call("", ""), call("    end=1,\n", ""), call("", "    end=2,\n")
    )


def test_a_call_that_does_not_fit():
    base = "def g(x, y=0):\n    return x\n" + BODY
    release = base.replace(", y=0", "").format("g(c)")
    assert "call of `g`" in reason(base.format("g(c)"), base.format("g(c, y=1)"), release)


def test_an_attribute_that_only_the_base_has():
    base = "class A:\n    limit = 1\n" + BODY
    release = base.replace("limit", "size").format("c")
    assert "`limit`" in reason(base.format("c"), base.format("c.limit"), release)


def test_an_attribute_that_only_another_file_of_the_base_has():
    base = {"m.py": BODY.format("c"), "config.py": "limit = 1\n"}
    changes = {"m.py": BODY.format("c.limit")}
    release = {"m.py": BODY.format("c").replace("b = a", "b = -a"), "config.py": ""}
    assert "`limit`" in merge_files(base, changes, release).conflicts[0].detail
    assert merge(tree(base), tree(changes).files, tree(release), cautious=False).clean
    assert merge_files(base, changes, {**release, "other.py": "limit = 2\n"}).clean
    assert merge_files(base, {**changes, "new.py": "limit = 2\n"}, release).clean
    assert merge_files({**base, "config.py": ""}, changes, release).clean


def test_lines_that_the_release_has_in_another_place():
    code = "def f(x):\n{}    x.a()\n    x.b()\n{}    return x\n".format
    line = "    x.count_one_more_user()\n"
    base, release = code("", ""), code(line, "")
    assert "`x.count_one_more_user()` already" in reason(base, code("", line), release)
    mostly_new = line + line.replace("one", "two") + line.replace("one", "six")
    assert merged(base, code("", mostly_new), release) == code(line, mostly_new)
    twin = release.replace("f(x)", "g(x)")
    assert merged(base, code("", line), base + twin) == code("", line) + twin


def test_an_idiom_that_the_release_writes_another_way():
    code = "def f(x):\n    x.warn({})\n    x.warn({})\n    x += 1\n{}    return x\n".format
    base, patched = (code("'one'", "'two'", line) for line in ("", "    x.warn('three')\n"))
    wrapped = code("str('one')", "str('two')", "")
    assert 'adds `warn("..."`' in reason(base, patched, wrapped)
    assert "three" in merged(base, patched, code("str('one')", "'two'", ""))


def test_an_idiom_is_no_reason_to_refuse_a_patch_that_applies_exactly():
    code = "print({0}, 1)\nprint({0}, 2)\n".format
    base, patched = (code("id") + BODY.format(value) for value in ("c", "print(id, c)"))
    assert "print(id, c)" in merged(base, patched, code("abs") + BODY.format("c"))


def test_a_c_name_that_only_the_base_has():
    code = "{}\nint f(int x) {{\n  x += 1;\n  x *= 2;\n  return {};\n}}\n".format
    macro = "#define LIMIT 4\n"
    assert "`LIMIT`" in reason(code(macro, "x"), code(macro, "LIMIT"), code("", "x"), "k.c")


@pytest.mark.parametrize(
    "use", ["from pkg.util import helper\n", "from .util import helper\n", "size = util.helper\n"]
)
@pytest.mark.parametrize(("offered", "clean"), [("helper = 1\n", True), ("other = 1\n", False)])
def test_names_from_the_projects_own_modules(use, offered, clean):
    base = {"pkg/__init__.py": "", "pkg/m.py": "from pkg import util\n"}
    result = merge_files(
        {**base, "pkg/util.py": "helper = 1\n"},
        {"pkg/m.py": base["pkg/m.py"] + use},
        {**base, "pkg/util.py": offered},
    )
    assert result.clean == clean
    assert clean or "`helper`" in result.conflicts[0].detail


@pytest.mark.parametrize(
    ("path", "function"),
    [
        ("m.py", "def {}(x):\n    x += 1\n    x *= 2\n    x -= 3\n    return {}\n\n\n"),
        ("k.c", "int {}(int x) {{\n  x += 1;\n  x *= 2;\n  x -= 3;\n  return {};\n}}\n\n"),
    ],
)
def test_a_hunk_never_lands_in_a_twin_function(path, function):
    twin = function.format("twin", "x")
    base, patched = (twin + function.format("own", value) for value in ("x", "-x"))
    assert "`own`" in reason(base, patched, twin, path)


def test_json_that_does_not_parse():
    base, patched = '{\n"a": 1,\n"b": 2\n}\n', '{\n"a": 1,\n"c": 3,\n"b": 2\n}\n'
    assert "does not parse" in reason(base, patched, '{\n"a": 1\n}\n', "c.json")


def test_a_statement_that_would_never_run():
    code = "def f(x):\n    {}x.read()\n\n    # done\n{}".format
    release = code("", "    x.close()\n")
    assert "`x.close()` would never run" in reason(code("", ""), code("return ", ""), release)
