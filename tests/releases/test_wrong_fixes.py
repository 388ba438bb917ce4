"""Each probe must catch the mistakes that a backport of its fix could make."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest
import tomlkit

from backpatch.matrix.builds import UnpackedBuilds
from backpatch.matrix.interpreter import Interpreter
from backpatch.matrix.probing import Prober
from backpatch.matrix.results import RunOutcome
from backpatch.matrix.targets import make_target
from backpatch.releases.selection import select_releases
from backpatch.releases.stock_files import StockFiles
from backpatch.workspace import builtin_root, load_workspace

pytestmark = pytest.mark.releases


def wrong_fixes():
    for path in sorted(Path(__file__).with_name("wrong_fixes").glob("*.toml")):
        listed = tomlkit.parse(path.read_text()).unwrap()
        for number, wrong in enumerate(listed["wrong"]):
            name = f"{path.stem}: {wrong['name']} ({wrong['release']})"
            marks = [pytest.mark.thorough] if number else []
            yield pytest.param(listed["project"], path.stem, wrong, id=name, marks=marks)


@pytest.mark.parametrize(("project", "fix_id", "wrong"), list(wrong_fixes()))
def test_the_probe_catches(project, fix_id, wrong, tmp_path):
    (release,) = select_releases(load_workspace(builtin_root()), [f"{project}=={wrong['release']}"])
    with closing(StockFiles()) as supply:
        bench = UnpackedBuilds(make_target(release, supply), supply, tmp_path / "bench")
        subject = bench.subject(bench.patched())
    for edit in wrong["edit"]:
        path = subject.build / edit["file"]
        assert edit["old"] in path.read_text()
        path.write_text(path.read_text().replace(edit["old"], edit["new"]))
    probe = release.project.series.fix(fix_id).probe
    probe = replace(probe, fails_with=wrong.get("fails-with", probe.fails_with))

    options = ["-x", "-k", wrong.get("select", "")]
    run = Prober(Interpreter.survey()).run(probe, subject, tmp_path / "log", options)

    bench.clear()
    assert run.outcome is RunOutcome.RED, run.log_tail or run.summary
    assert run.failures[0].is_symptom, run.failures[0].message
