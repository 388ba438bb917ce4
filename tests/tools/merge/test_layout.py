"""A release that wraps, quotes or indents the same code differently."""

import ast
import random

import pytest

from backpatch.merge import merge
from tests.tools.merge.examples import merge_one, merged, tree


def boldly(base, patched, release):
    """The text after a merge that makes every guess, as `pick` does. None for a conflict."""
    changes = tree({"m.py": patched}).files
    result = merge(tree({"m.py": base}), changes, tree({"m.py": release}), cautious=False)
    if not result.clean:
        return None
    return result.changes["m.py"].data.decode() if result.changes else release


def meaning(text):
    return ast.dump(ast.parse(text))


# Each is the base, the patched base, the release, and the merge.
SAME_MEANING = {
    "brackets around a condition": (
        "if id and (\n    dir or len\n):\n    pass\n",
        "if id or not len:\n    pass\n",
        "if (id and\n        (dir or len)):\n    pass\n",
        "if id or not len:\n    pass\n",
    ),
    "a string in two parts": (
        "print('no such file')\n",
        "print('no such folder')\n",
        "print('no such '\n      'file')\n",
        "print('no such folder')\n",
    ),
    "a comment on a line that goes": (
        "a = 1\nb = 2  # for now\nc = 3\n",
        "a = 1\nc = 3\n",
        "a = 1\nb = 2  # noqa\nc = 3\n",
        "a = 1\nc = 3\n",
    ),
    "the release's comment stays where it can": (
        "b = max(1, 2)\n",
        "b = max(1, 3)\n",
        "b = max(1, 2)  # noqa\n",
        "b = max(1, 3)  # noqa\n",
    ),
    "statements between two that are wrapped": (
        "a = max(1, 2)\nz = min(3, 4)\n",
        "a = max(1, 2)\nb = 1\nc = 2\nd = 3\nz = min(3, 4)\n",
        "a = max(\n    1, 2\n)\nz = min(\n    3, 4\n)\n",
        "a = max(\n    1, 2\n)\nb = 1\nc = 2\nd = 3\nz = min(\n    3, 4\n)\n",
    ),
    "two hunks in one statement": (
        "a = [\n    'one',\n    2,\n    3,\n    'four',\n]\n",
        "a = [\n    'won',\n    2,\n    3,\n    'for',\n]\n",
        "a = ['o' 'ne', 2, 3, 'fo' 'ur']\n",
        "a = [\n    'won',\n    2,\n    3,\n    'for',\n]\n",
    ),
}


@pytest.mark.parametrize("case", SAME_MEANING)
def test_other_layout_is_no_conflict(case):
    *sides, expected = SAME_MEANING[case]
    assert merged(*sides) == expected


@pytest.mark.parametrize("release", ["a = (1 + 2) * 3\n", "a = (1 + 2 * 3,)\n"])
def test_brackets_that_mean_something_are_not_layout(release):
    assert not merge_one("a = 1 + 2 * 3\n", "a = -id\n", release)[0].clean


def test_a_comment_that_the_release_has_is_not_added_again():
    result, _ = merge_one("# a\n\nb = 1\n", "# a\n# one\n\nb = 1\n", "# A\n# one\n\nb = 1\n")
    assert result.upstream


def in_function(code):
    return "def f(x, y):\n" + "".join(f"    {line}\n" for line in code.splitlines())


# The release also edits the code, so that it is more than layout. Each is the base, the patched
# base, the release, and the only clean result that is right.
EDITED_TOO = {
    "a last comma does not become a tuple's": (
        "x.update({'a': y.a(),\n          'b': y.b.get('b')})\nx.end(1)",
        "x.update({'a': y.a()})\nb = y.b.get('b')\nif b:\n    x.b = b\nx.end(1)",
        "x.update(\n    {\n        'a': y.a(),\n        'b': y.b.get('b'),\n    }\n)\nx.end(2)",
        "x.update({'a': y.a()})\nb = y.b.get('b')\nif b:\n    x.b = b\nx.end(2)",
    ),
    "a line break does not leave its brackets": (
        "x.log(1)\nprint(x.first_table[y.key])",
        "x.log(1)\nx.first_table[y.key]",
        "x.log(2)\nprint(\nx.first_table\n[y.key])",
        "x.log(2)\nx.first_table[y.key]",
    ),
    "an argument keeps its place": (
        "x.call(\n    x.first_value,\n    y,\n    x.the_last_value,\n)\nx.end(1)",
        "x.call(\n    x.first_value,\n    y,\n    0,\n    x.the_last_value,\n)\nx.end(1)",
        "x.call(\n    x.first_value,\n    y, x.the_last_value, 7,\n)\nx.end(1)",
        "x.call(x.first_value, y, 0, x.the_last_value, 7)\nx.end(1)",
    ),
    "an item stays in its own brackets": (
        "x.send({\n    'in': {\n        'one': y.one,\n    },\n    'out': 1,\n})",
        "x.send({\n    'in': {\n        'one': y.one,\n        'b': 2,\n    },\n    'out': 1,\n})",
        "x.send({\n    'in': {\n        'one': y.one},\n    'out': 5,\n})",
        "x.send({'in': {'one': y.one, 'b': 2}, 'out': 5})",
    ),
    "a wrapped condition does not deepen what follows": (
        "if x.is_first_time() and y:\n    x.start(1)",
        "if x.is_first_time() and y:\n    x.start(1)\nx.end()",
        "if (\n    x.is_first_time() and y\n):\n    x.start(2)",
        "if x.is_first_time() and y:\n    x.start(2)\nx.end()",
    ),
    "a comment does not show the depth": (
        "if x:\n    x.start()\n    # later\nx.end(1)",
        "if x:\n    x.start()\n    y.start()\nx.end(1)",
        "if x:\n    x.start()\n# later\nx.end(1)",
        "if x:\n    x.start()\n    y.start()\nx.end(1)",
    ),
    "old code in other lines is not the fix": (
        "x.log(\n    1,\n    (\n        x.a,\n        y.b,\n    ),\n)",
        "x.log(\n    1,\n    x.a,\n    y.b,\n)",
        "x.log(2, (\n    x.a,\n    y.b,\n))",
        "x.log(2, x.a, y.b)",
    ),
    "a new function does not go inside the last": (
        "def g():\n    x.first()\n    x.second(1)",
        "def g():\n    x.first()\n    x.second(2)\ndef h():\n    pass",
        "def g():\n    with y:\n        x.first()\n        x.second(1)",
        "def g():\n    with y:\n        x.first()\n        x.second(2)\ndef h():\n    pass",
    ),
}


@pytest.mark.parametrize("case", EDITED_TOO)
def test_a_guess_in_other_layout_is_right_or_a_conflict(case):
    *sides, expected = map(in_function, EDITED_TOO[case])
    text = boldly(*sides)
    assert text is None or meaning(text) == meaning(expected)


def test_a_last_step_does_not_fall_out_of_a_block_that_the_release_has():
    code = "def f(x):\n{}\n{}def g():\n    pass\n".format
    steps, locked = "    x.a()\n    x.b()\n", "    with x.lock:\n        x.a()\n        x.b()\n"
    text = boldly(code(steps, ""), code(steps, "    x.c()\n\n"), code(locked, ""))
    assert text in (None, code(locked, "        x.c()\n\n"))


def test_an_import_that_the_patch_moves_is_not_lost():
    names = "from m import {}\n".format
    base, patched, release = (
        "".join(map(names, side)) for side in ("bcdefga", "abcdefg", "zcdefga")
    )
    text = boldly(base, patched, release)
    assert text is None or names("a") in text


def laid_out(statements, generator):
    """One way to write (depth, head, arguments, tail) for each statement."""
    lines = []
    for depth, head, arguments, tail in statements:
        margin, quote = "    " * depth, generator.choice("'\"")
        items = [f"{quote}{each}{quote}" for each in arguments]
        inner = generator.choice(
            [
                ", ".join(items),
                f",\n{margin}        ".join(items),
                f"\n{margin}    {', '.join(items)}\n{margin}",
                "".join(f"\n{margin}    {item}," for item in items) + f"\n{margin}",
            ]
        )
        lines.append(f"{margin}{head}({inner}){tail}\n")
    return lines


@pytest.mark.parametrize("seed", range(60))
def test_any_layout_takes_any_edit(seed):
    generator = random.Random(seed)

    def call(depth, name, tail=""):
        return depth, name, generator.choices("abcd", k=3), tail

    program = []
    for number in range(4):
        program.append(call(1, f"if dir.a{number}", ":"))
        program += [call(2, f"dir.b{number}"), call(1, f"dir.c{number}")]
    base, release = laid_out(program, generator), laid_out(program, generator)
    patched = list(base)
    for index in generator.sample(range(len(program)), 2):
        depth, head, _, tail = program[index]
        if tail or generator.random() < 0.5:
            patched[index] = laid_out([call(depth, head, tail)], generator)[0]
        else:
            patched[index] += laid_out([call(generator.randint(1, depth), "len")], generator)[0]
    base, patched, release = ("def f():\n" + "".join(x) for x in (base, patched, release))
    assert meaning(merged(base, patched, release)) == meaning(patched)


WRAPPED = "x.count(\n    'one more',\n)"


@pytest.mark.parametrize("own", [f"x.a()\n{WRAPPED}\n\nx.b()", f"x.a()\n\n{WRAPPED}\nx.b()"])
def test_added_code_that_the_release_has_in_other_lines_is_upstream(own):
    sides = "x.a()\n\nx.b()", "x.a()\nx.count('one more')\n\nx.b()", own
    result, _ = merge_one(*map(in_function, sides))
    assert result.upstream


def test_added_code_that_the_release_has_among_its_own_is_not_added_again():
    sides = (
        "x.a()\n\nx.b()",
        "x.a()\nx.count('one more')\n\nx.b()",
        f"x.a()\n\n{WRAPPED}\nx.c()\nx.b()",
    )
    assert boldly(*map(in_function, sides)) is None
