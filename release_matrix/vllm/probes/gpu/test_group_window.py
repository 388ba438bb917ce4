"""In vLLM's whole engine, with real FlashAttention, each layer attends with its own window."""

import os
from pathlib import Path

import pytest
import torch

from backpatch_kernels import paged_attention
from vllm_harness.comparison import expect_close
from vllm_harness.engine.windowed import DIM, WINDOWS, record


@pytest.fixture(scope="module")
def layers(tmp_path_factory):
    return record(Path(os.environ["BACKPATCH_BUILD"]), tmp_path_factory.mktemp("model"))


@pytest.mark.parametrize("name", WINDOWS)
def test_a_layer_keeps_its_own_window(layers, name):
    q, keys, values, out = layers[name]
    starts = torch.tensor([0, len(q)]).int()
    expected, _ = paged_attention(
        q.float(),
        keys[None].float(),
        values[None].float(),
        torch.zeros(1, 1).int(),
        starts[1:],
        scale=DIM**-0.5,
        query_starts=starts,
        window=WINDOWS[name],
    )
    expect_close(f"the {name}", out, expected, tolerance=0.02)
