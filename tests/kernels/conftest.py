"""Runs the Triton kernels on a GPU if there is one, and otherwise in Triton's interpreter."""

import importlib
import os
import warnings
from unittest import mock

import pytest
import torch

if not torch.cuda.is_available():
    # Set only while the kernels are defined and run, so that it reaches no other test.
    with mock.patch.dict(os.environ, TRITON_INTERPRET="1"):
        importlib.import_module("backpatch_kernels.triton_backend")


@pytest.fixture(params=["torch", "triton"])
def backend(request, monkeypatch):
    """A back end's name. Tensors are made on the device that it is meant for, and are seeded."""
    on_gpu = request.param == "triton" and torch.cuda.is_available()
    torch.manual_seed(0)
    if not on_gpu:
        monkeypatch.setenv("TRITON_INTERPRET", "1")
        # How the interpreter read a loop's bounds before Triton 3.7.
        warnings.filterwarnings("ignore", "Conversion of an array with ndim", module="triton")
        yield request.param
        return
    with torch.device("cuda"):
        yield request.param
