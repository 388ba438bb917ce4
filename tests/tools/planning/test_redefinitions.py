"""A fix in a definition that a later one replaces is no fix."""

from pathlib import Path

import pytest

from backpatch.planning.redefinitions import lost_change
from backpatch.tree import File
from tests.tools.clones import isolate_git
from tests.tools.planning.fresh import member
from tests.tools.toy import BUGGY, FIXED

CALC = "toy/calc.py"
AGAIN = "\n\ndef double(number):\n    return number + 2\n"


@pytest.mark.parametrize("first", [FIXED, BUGGY, BUGGY.replace("Arithmetic", "Sums")])
def test_no_command_takes_it_for_the_fix(fresh, first):
    fresh.publish("1.0", {CALC: BUGGY})
    wheel = fresh.publish("2.0", {CALC: first + AGAIN})
    fresh.add("double", {CALC: BUGGY}, {CALC: FIXED})
    assert fresh.results("lock", "2.0") == fresh.status("2.0") == fresh.audit(wheel) == ["no patch"]
    assert fresh.results("port", "2.0") == ["conflict"]
    fresh.cover_every_release()
    assert fresh.status("2.0") == fresh.audit(wheel) == ["conflict"]
    assert fresh.run("build", "2.0").status == 1


def test_the_later_definition_can_be_fixed_by_hand(fresh, tmp_path, monkeypatch):
    isolate_git(monkeypatch, tmp_path)
    fresh.publish("1.0", {CALC: BUGGY})
    fresh.publish("2.0", {CALC: FIXED + AGAIN})
    fresh.add("double", {CALC: BUGGY}, {CALC: FIXED})
    opened = fresh.run("edit", "2.0")
    assert "double, which line 12 defines again" in opened.err
    mended = FIXED + AGAIN.replace("+", "*")
    Path(opened.out.strip(), CALC).write_text(mended)
    fresh.ok("save")
    assert member(fresh.build("2.0"), CALC) == mended


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("def f(): return {}\ndef g(): return f()\ndef f(): pass\n", 3),
        ("def f(): return {}\nf = print\n", 2),
        ("def f(): return {}\nfrom os import (\n    getcwd as f,\n)\n", 2),
        ("class A:\n    @staticmethod\n    def f(): return {}\n    def f(): pass\n", 4),
        ("class A:\n    def f(): return {}\nclass A: pass\n", 3),
        ("def f(): pass\ndef f(): return {}\n", None),
        ("def f(): return {0}\ndef f(x): return {0}\n", None),
        ("def f(): return {}\ndef g(): pass\ndef g(): pass\n", None),
        ("def f(): return {}\nf = cache(f)\n", None),
        ("def f(): return {}\nold = f\ndef f(): return old()\n", None),
        ("def f(): return {}\nif FAST:\n    from c import f\n", None),
        ("@g.register\ndef _(x: int): return {}\n@g.register\ndef _(x: str): pass\n", None),
        (
            "class A:\n    @property\n    def f(): return {}\n    @f.setter\n    def f(): pass\n",
            None,
        ),
        ("class A:\n    def f(): return {}\nclass B:\n    def f(): pass\n", None),
    ],
)
def test_only_a_definition_that_nothing_keeps_is_lost(text, line):
    problem = lost_change("a.py", *(File(text.format(value).encode()) for value in (1, 2)))
    assert problem.endswith(f"line {line} defines again") if line else not problem
