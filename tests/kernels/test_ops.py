"""The package as torch and a patched build see it: operators, compilation, graphs and imports."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend

import backpatch_kernels
from backpatch_kernels import ops
from tests.kernels.calls import KERNELS, valid_arguments
from tests.kernels.cases import make_batch
from tests.kernels.reference import assert_same_bits

PACKAGE = Path(backpatch_kernels.__file__).parent


def with_plan(kernel, arguments):
    if "q" not in arguments:
        return arguments
    value_dim = 16 if kernel == "paged_attention" else 512
    plan = backpatch_kernels.plan_splits(tokens=8, heads=4, value_dim=value_dim, splits=2)
    return {**arguments, "plan": plan}


def record_operator_call(kernel, backend, monkeypatch):
    """The operator that a public call reaches, and the arguments that it gets."""
    calls = []
    with monkeypatch.context() as patch:
        for name in ("paged", "sparse", "dcp_filter", "merge"):

            def record(*args, name=name, operator=getattr(ops, name)):  # noqa: B008
                calls.append((name, args))
                return operator(*args)

            patch.setattr(ops, name, record)
        arguments = with_plan(kernel, valid_arguments(kernel))
        getattr(backpatch_kernels, kernel)(**arguments, backend=backend)
    (call,) = calls
    return call


@pytest.mark.parametrize("kernel", KERNELS)
def test_operators_agree_with_their_schemas_and_fakes(backend, kernel, monkeypatch):
    name, args = record_operator_call(kernel, backend, monkeypatch)
    torch.library.opcheck(getattr(ops, name), args, test_utils=("test_schema", "test_faketensor"))


def test_every_kernel_compiles_to_one_graph_for_any_batch_size(backend):
    def run_all(calls):
        return [
            getattr(backpatch_kernels, kernel)(**arguments, backend=backend)
            for kernel, arguments in calls.items()
        ]

    torch.compiler.reset()
    counter = CompileCounterWithBackend("aot_eager")
    compiled = torch.compile(run_all, fullgraph=True, backend=counter)
    for tokens in (3, 5, 6):
        calls = {kernel: with_plan(kernel, valid_arguments(kernel, tokens)) for kernel in KERNELS}
        for state, eager in zip(compiled(calls), run_all(calls)):
            assert_same_bits(state, eager)
    assert counter.frame_count == 2  # The first size, then any.


class Launches(list):
    """Stands for a kernel, and keeps the grid and arguments of each launch."""

    def __getitem__(self, grid):
        return lambda *args, **_: self.append((grid, args))


@pytest.mark.parametrize("kernel", KERNELS)
def test_triton_launches_depend_on_no_tensor_contents(kernel, monkeypatch):
    name, (_, *args) = record_operator_call(kernel, "torch", monkeypatch)
    launches = Launches()
    for module, function in {
        "paged": "paged",
        "sparse": "sparse",
        "merge": "merge",
        "dcp": "filter",
    }.items():
        path = f"backpatch_kernels.triton_backend.{module}"
        monkeypatch.setattr(importlib.import_module(path), f"_{function}_kernel", launches)
    launcher = getattr(importlib.import_module("backpatch_kernels.triton_backend"), name)
    # A meta tensor has no contents, so any read on the host raises.
    launcher(*(arg.to("meta") if torch.is_tensor(arg) else arg for arg in args))

    if name in ("paged", "sparse"):
        (grid, _), (_, (outs, *_)) = launches
        assert grid[2] == len(outs) == 2
    else:
        assert len(launches) == 1


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_cuda_graph_replays_with_longer_contexts():
    with torch.device("cuda"):
        batch = make_batch([3000, 40], mla=True)
        plan = batch.plan(context_hint=256)
        expected = batch.check("triton", plan=plan)
    captured = batch.replace(seq_lens=torch.ones_like(batch.seq_lens))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        state = captured.run("triton", plan=plan)
    captured.seq_lens.copy_(batch.seq_lens)
    graph.replay()
    assert_same_bits(state, expected)


def test_a_bundled_copy_loads_beside_the_package_even_while_compiling(tmp_path, monkeypatch):
    shutil.copytree(PACKAGE, tmp_path / "some_engine" / "_backpatch")
    monkeypatch.syspath_prepend(tmp_path)
    bundled = importlib.import_module("some_engine._backpatch")
    assert not hasattr(torch.ops.some_engine__backpatch, "merge")

    arguments = valid_arguments("merge_states")
    first_use = torch.compile(
        lambda: bundled.merge_states(**arguments), fullgraph=True, backend="eager"
    )
    assert_same_bits(first_use(), backpatch_kernels.merge_states(**arguments))
    assert hasattr(torch.ops.some_engine__backpatch, "merge")


def test_every_export_resolves():
    for name in backpatch_kernels.__all__:
        assert getattr(backpatch_kernels, name).__name__ == name
        assert name in dir(backpatch_kernels)
    with pytest.raises(AttributeError, match="no attribute 'flash_attention'"):
        _ = backpatch_kernels.flash_attention


FIRST_CALLS = """
import sys
import backpatch_kernels
print("torch" in sys.modules)
import torch
parts = torch.zeros(1, 1, 1, 1), torch.zeros(1, 1, 1)
backpatch_kernels.merge_states(*parts)
print("triton" in sys.modules, "torch._dynamo" in sys.modules)
try:
    backpatch_kernels.merge_states(*parts, backend="triton")
except ValueError as error:
    print(error)
"""


def test_a_new_process_loads_only_what_it_uses():
    env = {**os.environ, "PYTHONPATH": str(PACKAGE.parent), "TRITON_INTERPRET": "0"}
    printed = subprocess.check_output([sys.executable, "-c", FIRST_CALLS], env=env, text=True)
    on_import, on_first_call, refusal = printed.splitlines()
    assert (on_import, on_first_call) == ("False", "False False")
    assert "set TRITON_INTERPRET=1" in refusal
