"""Runs the Triton kernels on a GPU if there is one, and otherwise in Triton's interpreter."""

import importlib
import os
import warnings
from unittest import mock

import pytest
import torch

ON_HOPPER = torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)

if not torch.cuda.is_available():
    # Set only while the kernels are defined and run, so that it reaches no other test.
    with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
        importlib.import_module("backpatch_kernels.triton_backend")


@pytest.fixture(scope="module", autouse=True)
def quick_interpreter():
    with pytest.MonkeyPatch.context() as patch:
        if not torch.cuda.is_available():
            importlib.import_module("tests.kernels.interpreter").speed_up(patch)
        yield


def forget_launches():
    importlib.import_module("backpatch_kernels.triton_backend.compiled").prepare.cache_clear()
    importlib.import_module("backpatch_kernels.repeats").launches.clear()


@pytest.fixture
def change_choice(monkeypatch):
    """Replaces something in a module of the Triton back end that kernels are chosen by."""

    def change(module, name, value):
        monkeypatch.setattr(f"backpatch_kernels.triton_backend.{module}.{name}", value)
        forget_launches()

    yield change
    forget_launches()


@pytest.fixture(params=["torch", "triton", *["portable"] * ON_HOPPER])
def backend(request, monkeypatch, change_choice):
    """A back end's name. Tensors are made on the device that it is meant for, and are seeded.

    On a Hopper GPU, Triton's tests run twice: with the tuned kernels, and with the portable ones.
    """
    name = "torch" if request.param == "torch" else "triton"
    if request.param == "portable":
        change_choice("choice", "has_tuned_kernels", lambda: False)
    torch.manual_seed(0)
    if name == "torch" or not torch.cuda.is_available():
        monkeypatch.setenv("TRITON_INTERPRET", "1")
        # How the interpreter read a loop's bounds before Triton 3.7.
        warnings.filterwarnings("ignore", "Conversion of an array with ndim", module="triton")
        yield name
        return
    with torch.device("cuda"):
        yield name
