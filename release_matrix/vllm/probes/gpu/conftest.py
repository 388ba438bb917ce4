"""Gives the release's own FlashAttention wrappers the real FlashAttention 3."""

import os
from contextlib import closing
from functools import partial

import pytest
import torch

from vllm_harness.engine.flash_attention_3 import FlashAttention3, stand_in_note

ENVIRONMENT = dict(os.environ)  # before a harness hides the GPU from the release
OUT = 6  # the output buffer's place among the kernel's arguments


@pytest.fixture(scope="session")
def _native_process():
    with closing(FlashAttention3(ENVIRONMENT)) as native:
        yield native


@pytest.fixture
def real_flash_attention(_native_process, monkeypatch, record_property):
    from vllm_harness.flash_attention import release

    version = _native_process.call("version")
    if version is None:
        pytest.skip("no vLLM's FlashAttention 3 loads with this torch")
    if note := stand_in_note(version):
        record_property("stood_in", note)

    def forward(q, k, v, *rest):
        # Whether a kernel reads slots that no request owns is not in question here.
        args = (q, k.nan_to_num(), v.nan_to_num(), *rest)
        out, lse = _native_process.call("fwd", *args)
        return out if args[OUT] is None else args[OUT].copy_(out), lse, None, None

    release.module("vllm")  # installs the CPU's stand-ins, of which these two are replaced
    schedule = partial(_native_process.call, "get_scheduler_metadata")
    monkeypatch.setattr(torch.ops._vllm_fa3_C, "get_scheduler_metadata", schedule)
    monkeypatch.setattr(torch.ops._vllm_fa3_C, "fwd", forward)
