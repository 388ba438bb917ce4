"""The package as torch and a patched build see it: operators, compilation, graphs and imports."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import triton

import backpatch_kernels
from backpatch_kernels import ops, repeats
from tests.kernels.calls import KERNELS, valid_arguments
from tests.kernels.reference import assert_same_bits

# torch 2.11 warns about its own use of torch.jit when the compiler loads.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script_method` is deprecated")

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
        patch.setattr(repeats, "repeat", lambda *_: (None, None))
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


@pytest.mark.parametrize("kernel", ["paged_attention", "paged_mla", "sparse_mla"])
def test_a_compiled_call_fills_out(backend, kernel):
    attend, arguments = getattr(backpatch_kernels, kernel), valid_arguments(kernel)
    expected = attend(**arguments, backend=backend)
    wide = expected[0].new_zeros((2, *expected[0].shape))

    def fill(wide):
        return attend(**arguments, out=wide[1], backend=backend)[1]

    lse = torch.compile(fill, fullgraph=True, backend="aot_eager")(wide)
    assert_same_bits((wide[1], lse), expected)
    assert not wide[0].any()


def test_every_kernel_compiles_to_one_graph_for_any_batch_size(backend):
    from torch._dynamo.testing import CompileCounterWithBackend  # too slow for every worker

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


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("kernel", KERNELS)
def test_triton_launches_depend_on_no_tensor_contents(kernel, planned, monkeypatch):
    name, (_, *args) = record_operator_call(kernel, "torch", monkeypatch)
    if not planned:
        args = [None if isinstance(arg, list) else arg for arg in args]
    grids = []
    kernels = importlib.import_module("backpatch_kernels.triton_backend")
    record = lambda _, grid: lambda *_, **__: grids.append(grid)  # noqa: E731
    monkeypatch.setattr(triton.KernelInterface, "__getitem__", record)
    # A meta tensor has no contents, so any read on the host raises.
    getattr(kernels, name)(*(arg.to("meta") if torch.is_tensor(arg) else arg for arg in args))
    if planned and name in ("paged", "sparse"):
        (_, splits), _ = grids
        assert splits == 2
    else:
        assert grids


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
