"""prefill-zero-fill's probe must pass on the releases on either side of the one that it affects.

The matrix has no cell for an unaffected release, and building 0.2.6 would install torch.
"""

from contextlib import closing

import pytest

from backpatch.distributions.archives import read_sdist, unpack
from backpatch.matrix.interpreter import Interpreter
from backpatch.matrix.probing import Prober, ProbeSubject
from backpatch.matrix.results import RunOutcome
from backpatch.releases.selection import select_releases
from backpatch.releases.stock_files import StockFiles
from backpatch.workspace import builtin_root, load_workspace

pytestmark = pytest.mark.releases


@pytest.mark.thorough
@pytest.mark.parametrize("version", ["0.2.4", "0.2.6"])
def test_stock_passes(version, tmp_path):
    (release,) = select_releases(load_workspace(builtin_root()), [f"flashinfer-python=={version}"])
    series, root, scratch = release.project.series, tmp_path / "source", tmp_path / "scratch"
    with closing(StockFiles()) as files:
        unpack(read_sdist(files.stock(release).path), root)
    # What building the wheel would do.
    (root / "flashinfer" / "data").mkdir(exist_ok=True)
    for source, installed in series.layout:
        (root / installed).symlink_to(root / source)
    scratch.mkdir()

    subject = ProbeSubject(release, root, root, scratch)
    probe = series.fix("prefill-zero-fill").probe
    run = Prober(Interpreter.survey()).run(probe, subject, tmp_path / "log")

    assert run.outcome is RunOutcome.GREEN, run.log_tail or run.summary
