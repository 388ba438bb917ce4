import pytest

from tests.tools.merge.examples import merge_one, merged, reason

# Each case is the base, the patched base, the release, and the merge.
MERGES = {
    "neighbouring lines": ("a = 1\nb = 2\n", "a = 9\nb = 2\n", "a = 1\nb = 8\n", "a = 9\nb = 8\n"),
    "tokens of one line": (
        "print(1, sep='-', end='')\n",
        "print(2, sep='-', end='')\n",
        "print(1, sep='-', end='!')\n",
        "print(2, sep='-', end='!')\n",
    ),
    "reformatted": (
        "print('a', 1, sep='-')\n",
        "print('a', 2, sep='-')\n",
        'print(\n    "a",\n    1,\n    sep="-",\n)\n',
        'print(\n    "a",\n    2,\n    sep="-",\n)\n',
    ),
    "an argument added to a joined call": (
        "print(\n    1,\n    2,\n)\n",
        "print(\n    1,\n    3,\n    2,\n)\n",
        "print(1, 2)\n",
        "print(1,\n    3, 2)\n",
    ),
    "another depth": (
        "def f(x):\n    print(x)\n    return x\n",
        "def f(x):\n    print(x)\n    x += 1\n    return x\n",
        "def f(x):\n    if x:\n        print(x)\n        return x\n",
        "def f(x):\n    if x:\n        print(x)\n        x += 1\n        return x\n",
    ),
    "an edited line is wrapped in a block": (
        "def f(x):\n    print(x, 1)\n",
        "def f(x):\n    if x:\n        print(x, 1)\n",
        "def f(x):\n    print(x, 2)\n",
        "def f(x):\n    if x:\n        print(x, 2)\n",
    ),
    "both add a function": (
        "a = 1\n",
        "a = 1\n\n\ndef f():\n    pass\n",
        "a = 1\n\n\ndef g():\n    return\n",
        "a = 1\n\n\ndef g():\n    return\n\n\ndef f():\n    pass\n",
    ),
    "both add an import": (
        "import abc\nimport sys\n",
        "import abc\nimport os\nimport sys\n",
        "import abc\nimport io\nimport re\nimport sys\n",
        "import abc\nimport io\nimport os\nimport re\nimport sys\n",
    ),
    "both add a name to an import": (
        "from m import a\n",
        "from m import a, c\n",
        "from m import (\n    a,  # why\n    b,\n    d,\n)\n",
        "from m import (\n    a,  # why\n    b,\n    c,\n    d,\n)\n",
    ),
    "the release does not mark re-exports": (
        "from m import a as a\nfrom m import c as c\n",
        "from m import a as a\nfrom m import b as b\nfrom m import c as c\n",
        "from m import a\nfrom m import c\n",
        "from m import a\nfrom m import b\nfrom m import c\n",
    ),
    "the patch marks re-exports": (
        "from m import a\nfrom n import b, c\n",
        "from m import a as a\nfrom n import b, c\n",
        "from m import a, d, e\nfrom n import b, c\n",
        "from m import a as a, d, e\nfrom n import b, c\n",
    ),
    "a paragraph of its own in an edited string": (
        '"""\nRetries twice.\n\n"""\n',
        '"""\nRetries twice.\n\nThen fails.\n"""\n',
        '"""\nRetries once.\n\n"""\n',
        '"""\nRetries once.\n\nThen fails.\n"""\n',
    ),
    "two statements beside an edited line": (
        "a = 1\nb = 2\n",
        "a = 1\nc = 3\nd = 4\nb = 2\n",
        "a = 1\nb = 2, 8\n",
        "a = 1\nc = 3\nd = 4\nb = 2, 8\n",
    ),
    "a name leaves an import": (
        "from m import a, b\n",
        "from m import a\n",
        "from m import a, b, c\n",
        "from m import a, c\n",
    ),
}


@pytest.mark.parametrize("case", MERGES)
def test_merges(case):
    *sides, expected = MERGES[case]
    assert merged(*sides) == expected


CONFLICTS = {
    "changed the same code": ("size = 1\n", "size = 2\n", "size = 3\n"),
    "order may matter": ("a = 1\nz = 1\n", "a = 1\nb = a\nz = 1\n", "a = 1\na += 1\nz = 1\n"),
    "has no `f`": ("def f():\n    return 1\n", "def f():\n    return 2\n", "size = 3\n"),
    "same passage of this string": (
        '"""\nRetries twice, then fails.\n"""\n',
        '"""\nRetries once, then fails.\n"""\n',
        '"""\nRetries twice, then waits.\n"""\n',
    ),
    "the same passage": (
        '"""\nRetries twice\n"""\n',
        '"""\nRetries twice\nand fails the third time.\n"""\n',
        '"""\nRetries once\n"""\n',
    ),
    "3 statements touch code": (
        "a = 1\nb = 2\n",
        "a = 1\nc = 3\nd = 4\ne = 5\nb = 2\n",
        "a = 1\nb = 2, 8\n",
    ),
    "nests these lines differently": (
        "def f(x):\n    x.ping(False)\n",
        "def f(x):\n    x.ping()\n",
        "def f(x):\n    with x:\n        x.ping(False)\n",
    ),
    "does not import `b`": (
        "from m import a, b, z\n",
        "from m import c, z\n",
        "from m import a, y, z\n",
    ),
    "starts the block `if x:`": (
        "def f(x):\n    if x:\n        print(1)\n",
        "def f(x):\n    if x:\n        print(2)\n",
        "def f(x):\n    print(1)\n",
    ),
    "goes with `self.second = value`": (
        "def f(self, value):\n    self.first = value\n    self.second = value\n",
        "def f(self, value):\n    self.first = -value\n    self.second = value\n",
        "def f(self, value):\n    self.first = value\n",
    ),
    "replaced `pool`": (
        "def f(x):\n    x.send(x.name, x.pool)\n",
        "def f(x):\n    x.send(x.pool, x.name, x.pool)\n",
        "def f(x):\n    x.send(x.name, x.group)\n",
    ),
    "indents a block to which the release added lines": (
        "def f(x):\n    print(x)\n    return x\n",
        "def f(x):\n    if x:\n        print(x)\n        return x\n",
        "def f(x):\n    print(x)\n    assert abs\n    return x\n",
    ),
    "moves code away": (
        "first = sorted([3, 1, 2])\nb = 1\nc = 2\nd = 3\n",
        "b = 1\nc = 2\nd = 3\nfirst = sorted([3, 1, 2])\n",
        "first = sorted([3, 1, 2])\nprint(first)\nb = 1\nc = 2\nd = 3\n",
    ),
}


@pytest.mark.parametrize("words", CONFLICTS)
def test_conflicts(words):
    assert words in reason(*CONFLICTS[words])


@pytest.mark.parametrize(
    ("path", "template"),
    [
        ("k.cu", "void run() {{\n  launch({}, stream, block, {});\n}}\n"),
        ("c.yaml", "sizes: [{}, small, large, {}]\n"),
        ("d.rst", "It takes {} tries and waits {} seconds.\n"),
    ],
)
def test_other_languages_merge_by_token(path, template):
    sides = (template.format(*values) for values in [(1, 2), (7, 2), (1, 8)])
    assert merged(*sides, path) == template.format(7, 8)


def test_a_conflict_is_marked_and_the_other_hunks_are_placed():
    text = "size = {}\nb = 0\nc = 0\nd = {}\n".format
    result, out = merge_one(text(1, 1), text(2, 2), text(3, 1))
    assert (
        out == "<<<<<<< release\nsize = 3\n=======\nsize = 2\n>>>>>>> patch\nb = 0\nc = 0\nd = 2\n"
    )
    assert [(p.line, p.status) for p in result.placements] == [(1, "conflict"), (4, "placed")]
    assert str(result.placements[0]) == "m.py:1: conflict: the release changed the same code"
    assert result.placements[1].to_json()["base_line"] == 4


def test_a_fix_that_the_release_has_is_upstream():
    result, _ = merge_one("a = 1\nz = 1\n", "a = 1\nb = a\nz = 1\n", "a = 1\nb = a\nz = 2\n")
    assert result.upstream
    assert result.clean
    assert not result.changes


def test_a_fix_that_the_release_reformatted_is_upstream():
    result, _ = merge_one("print('a', 1)\n", "print('a', 2)\n", 'print(\n    "a",\n    2,\n)\n')
    assert result.upstream


def test_an_import_that_the_patch_keeps_apart():
    base = "from m import a, b\nimport y\n"
    patched = "from m import a, b\nfrom m import c\nimport y\n"
    out = merged(base, patched, "from m import b, d\nimport z\n")
    assert out == "from m import b, d\nfrom m import c\nimport z\n"


def test_a_line_that_the_release_keeps_in_another_place_is_not_gone():
    code = "def f(x):\n{}    x.a()\n    x.b()\n{}    x.c()\n".format
    line = "    x.count_one_more_user()\n"
    assert "in another place" in reason(code("", line), code("", ""), code(line, ""))
    assert merge_one(code(line, line), code(line, ""), code(line, "") + "y = 1\n")[0].upstream


def test_the_kind_of_a_string_is_not_layout():
    assert not merge_one("a = b''\n", "a = u''\n", "a = ''\n")[0].upstream
