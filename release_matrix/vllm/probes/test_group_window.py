"""On FLASH_ATTN each layer attends with its own window, whatever its cache's spec says."""

import os
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from backpatch_kernels import paged_attention
from vllm_harness.comparison import expect_close
from vllm_harness.excerpt import Excerpt
from vllm_harness.triton_ops.unified import noise
from vllm_harness.versions import since

DIM, PAGE, WINDOW, NEW, LENGTH = 16, 16, 4, 3, 14
WINDOWS = {
    "windowed layer": WINDOW,
    "global layer": None,
    "windowed layer with a full cache": WINDOW,
}
TABLE = torch.zeros(1, 1, dtype=torch.int32)
STARTS, LENGTHS = torch.tensor([0, NEW]).int(), torch.tensor([LENGTH]).int()
Q, KEYS, VALUES = noise(3, 1, PAGE, 1, DIM).half()
Q = Q[0, :NEW]

BACKEND, SPECS = "vllm.v1.attention.backends.flash_attn", "vllm.v1.kv_cache_interface"
GROUPING = "vllm.v1.core.kv_cache_utils"
REGISTRY = ["vllm.v1.kv_cache_spec_registry", "vllm.v1.core.single_type_kv_cache_manager"]
windows_given = []


def flash_attn_varlen_func(*, q, k, v, out, window_size, softmax_scale, **_):
    windows_given.append(tuple(window_size))
    window = window_size[0] + 1 or None
    out.copy_(attend(q, k, v, window, softmax_scale))


def attend(q, keys, values, window, scale=1.0):
    return paged_attention(
        q, keys, values, TABLE, LENGTHS, scale=scale, query_starts=STARTS, window=window
    )[0]


def no_dcp_group():
    raise AssertionError


release = Excerpt(
    os.environ["BACKPATCH_BUILD"],
    [BACKEND, SPECS, GROUPING, "vllm.v1.attention.backend", *REGISTRY],
    {
        "vllm.config": {"get_current_vllm_config_or_none": lambda: None},
        "vllm.distributed.parallel_state": dict.fromkeys(
            ("get_dcp_group", "get_pcp_group"), no_dcp_group
        ),
        "vllm.utils.torch_utils": {
            "canonicalize_singleton_dim_strides": lambda tensor: tensor,
            "get_dtype_size": lambda dtype: dtype.itemsize,
            "is_quantized_kv_cache": lambda _: False,
        },
        "vllm.v1.attention.backends.utils": {"get_kv_cache_layout": lambda: "NHD"},
        "vllm.utils.math_utils": {"cdiv": lambda a, b: -(-a // b)},
        "vllm.v1.attention.backends.fa_utils": {
            "flash_attn_varlen_func": flash_attn_varlen_func,
            "get_flash_attn_version": lambda **_: 2,
            "is_flash_attn_varlen_func_available": lambda: True,
        },
    },
)


def group_spec(name, config):
    """The spec of the cache group into which the release puts this layer."""
    specs = release.module(SPECS)
    shape = {"block_size": PAGE, "num_kv_heads": 1, "head_size": DIM, "dtype": torch.float16}
    grouping, backend = release.module(GROUPING), release.module(BACKEND).FlashAttentionBackend
    with release.active():
        # The model runner records this. It decides which layers' specs can be merged.
        shape["indexes_kv_by_block_stride"] = backend.indexes_kv_by_block_stride()
        layers = dict.fromkeys(WINDOWS, specs.FullAttentionSpec(**shape))
        layers["windowed layer"] = specs.SlidingWindowSpec(**shape, sliding_window=WINDOW)
        groups = grouping.get_kv_cache_groups(config, layers)
    spec = next(group.kv_cache_spec for group in groups if name in group.layer_names)
    return spec.kv_cache_specs[name] if isinstance(spec, specs.UniformTypeKVCacheSpecs) else spec


def forward(name, *, hybrid_manager, causal=True):
    backend, config = release.module(BACKEND), mock.MagicMock(speculative_config=None)
    config.scheduler_config.disable_hybrid_kv_cache_manager = not hybrid_manager
    config.model_config.configure_mock(rswa_window=None, is_mm_prefix_lm=False)
    config.compilation_config.max_cudagraph_capture_size = None
    spec = group_spec(name, config)
    batch = SimpleNamespace(
        **dict.fromkeys(("num_actual_tokens", "max_query_len"), NEW),
        **dict.fromkeys(("slot_mapping", "mm_req_doc_ranges")),
        num_reqs=1,
        max_seq_len=LENGTH,
        query_start_loc=STARTS,
        seq_lens=LENGTHS,
        block_table_tensor=TABLE,
        causal=causal,
    )
    if since("0.26.0"):
        cache = torch.cat([KEYS, VALUES], dim=-1).transpose(1, 2)
    else:
        cache = torch.stack([KEYS, VALUES], dim=1)
    layer = SimpleNamespace(**dict.fromkeys(("_q_scale", "_k_scale", "_v_scale"), torch.ones(())))
    with release.active():
        metadata = backend.FlashAttentionMetadataBuilder(spec, [name], config, "cpu").build(
            0, batch
        )
        impl = backend.FlashAttentionImpl(1, DIM, 1.0, 1, None, WINDOWS[name], "auto")
        return impl.forward(layer, Q, None, None, cache, metadata, torch.empty_like(Q))


@pytest.mark.parametrize("hybrid_manager", [False, True], ids=["one group", "hybrid manager"])
@pytest.mark.parametrize("name", WINDOWS)
def test_a_layer_keeps_its_own_window(name, hybrid_manager):
    out = forward(name, hybrid_manager=hybrid_manager)
    expect_close(f"the {name}", out, attend(Q, KEYS, VALUES, WINDOWS[name]))


def test_without_causality_a_window_still_reaches_both_ways():
    forward("windowed layer", hybrid_manager=True, causal=False)
    assert windows_given[-1] == (WINDOW - 1, WINDOW - 1), "the window is not symmetric"
