"""Programs written against release 0.1.0 keep working."""

import inspect
import json
import re
import subprocess
import sys
from contextlib import closing
from functools import reduce
from importlib import import_module
from pathlib import Path

import click
import pytest

from backpatch._compat.old_paths import MODULES, NAMES
from backpatch.distributions import archives

RELEASED = Path(__file__).with_name("released.txt").read_text().splitlines()


def check_parameters(value, listed):
    """Raises TypeError unless the shortest and the longest old call still fit."""
    function = value.__init__ if inspect.isclass(value) else value
    renamed = getattr(function, "renamed_arguments", {})
    listed = re.sub(r"\w+", lambda name: renamed.get(name[0], name[0]), listed)
    old = inspect.signature(eval(f"lambda {listed.replace('=', '=0')}: 0")).parameters.values()
    named = [each for each in old if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)]
    positional = [each.name for each in named if each.kind is not each.KEYWORD_ONLY]
    keywords = {each.name: each.name for each in named if each.kind is each.KEYWORD_ONLY}
    signature = inspect.signature(value)
    bound = signature.bind(*positional, **keywords).arguments
    if any(bound.get(name) != name for name in positional):
        raise TypeError(f"it now takes {list(signature.parameters)}")
    if len(named) == len(old):
        signature.bind(**{each.name: 0 for each in named if each.default is each.empty})


def test_every_released_name_imports_and_takes_its_old_arguments():
    broken = []
    for line in RELEASED:
        path, has_parameters, listed = line.partition("(")
        module, _, names = path.partition(":")
        try:
            value = reduce(getattr, names.split("."), import_module(module))
            if has_parameters:
                check_parameters(value, listed.removesuffix(")"))
        except (ImportError, AttributeError, TypeError) as error:
            broken.append(f"{line}: {error}")
    assert len(RELEASED) > 500
    assert not broken, "\n".join(broken)


@pytest.mark.parametrize(
    "changed", [lambda b, a=0: 0, lambda a, c=0: 0, lambda a, b: 0, lambda a, b=0, *, c: 0]
)
def test_changed_parameters_are_noticed(changed):
    with pytest.raises(TypeError):
        check_parameters(changed, "a, b=")


def test_the_table_lists_only_released_paths():
    paths = {
        line.partition("(")[0].removeprefix("backpatch.").replace(":", ".") for line in RELEASED
    }
    assert set(NAMES) <= paths
    assert not [old for old in MODULES if not any(path.startswith(f"{old}.") for path in paths)]


def test_every_form_of_import_gives_the_current_object():
    script = """
import backpatch._util.digests as current
from backpatch.folder import state
import backpatch.plan
from backpatch.releases import Release
from backpatch import digests, planning, releases
assert state.stamp is current.file_digest
assert backpatch.plan.State is planning.plan.FixState
assert Release is releases.selection.Release
assert digests.of_bytes(b"")
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_setting_a_name_at_its_old_path_takes_effect(monkeypatch):
    monkeypatch.setattr("backpatch.archives.MAX_MEMBERS", 7)
    assert archives.MAX_MEMBERS == 7


def test_old_names_of_arguments_and_attributes_work(toy):
    from backpatch.index.connection import FetchError
    from backpatch.supply import Supply

    from backpatch.releases import select_releases
    from backpatch.status import release_status
    from backpatch.workspace import load_workspace

    (release,) = select_releases(load_workspace(), ["toy==1.0"])
    with closing(Supply()) as supply:
        (step,) = release_status(release, supply=supply)
    assert (step.state.value, step.fix.standing(release.version).value) == ("applies", "affected")
    error = FetchError("a", "b", passing=True)
    assert error.passing is error.retryable is True
    error.passing = False
    assert not error.retryable


def test_a_command_of_one_s_own_can_still_open_and_write_a_series(toy, capsys):
    from backpatch.cli.maintaining import finish, open_bench, own_workspace, report

    from backpatch.maintain.draft import Draft

    with click.Context(click.Command("retitle")):
        bench = open_bench(Draft(own_workspace().project("toy")))
        bench.draft.text.set(bench.draft.text.fix("double"), "title", "Times two")
        changed = finish(bench, [], dry_run=False, as_json=True, more=1)
    assert "Times two" in toy.series_file.read_text()
    assert json.loads(capsys.readouterr().out) == {**report(bench, [], changed, False), "more": 1}
