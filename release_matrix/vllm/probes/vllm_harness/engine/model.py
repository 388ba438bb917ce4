"""A two-layer DeepSeek V3.2 with seeded weights, made to round as little as a model can.

Which keys make the top-k is a step function of the indexer's input, so one last bit there would
swamp the comparison. Hence only the first layer has an indexer, and the products that feed it are
exact in any order of summation.
"""

from __future__ import annotations

import json
from importlib import import_module
from pathlib import Path

import torch
from torch import Tensor

from .servers import LONGEST_CONTEXT, TOP_K

VOCABULARY = 384
TOKENS_PER_REQUEST = 64  # each request has token ids of its own, which tell its rows in a batch
HIDDEN = 768
_QUERY_RANK = 1536


def write_model(folder: Path, heads: int) -> None:
    torch.manual_seed(heads)
    weights = {
        "model.embed_tokens": torch.randn(VOCABULARY, HIDDEN) * 0.3,
        "model.norm": torch.ones(HIDDEN),
        "lm_head": _dense(VOCABULARY, HIDDEN, gain=2),
    }
    for layer, parts in enumerate([{**_layer(heads), **_indexer()}, _layer(heads)]):
        weights.update({f"model.layers.{layer}.{name}": part for name, part in parts.items()})
    tensors = {f"{name}.weight": weight for name, weight in weights.items()}
    tensors["model.layers.0.self_attn.indexer.k_norm.bias"] = torch.zeros(128)
    folder.mkdir(parents=True, exist_ok=True)
    save_file = import_module("safetensors.torch").save_file
    save_file({name: t.bfloat16() for name, t in tensors.items()}, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(_config(heads)))


def prompt(request: int, length: int) -> list[int]:
    generator = torch.Generator().manual_seed(length)
    drawn = torch.randint(1, TOKENS_PER_REQUEST, (length,), generator=generator)
    return (drawn + answer_token(request)).tolist()


def answer_token(request: int) -> int:
    """The one token that the request may generate, so that all runs score the same text."""
    return request * TOKENS_PER_REQUEST


def _layer(heads: int) -> dict[str, Tensor]:
    return {
        "input_layernorm": torch.ones(HIDDEN),
        "self_attn.q_a_proj": _selection(_QUERY_RANK, HIDDEN),
        "self_attn.q_a_layernorm": torch.ones(_QUERY_RANK),
        # Peaked attention, so that a wrong key or a wrong weight does not average away.
        "self_attn.q_b_proj": _dense(heads * 192, _QUERY_RANK, gain=2),
        "self_attn.kv_a_proj_with_mqa": _selection(576, HIDDEN),
        "self_attn.kv_a_layernorm": torch.ones(512),
        "self_attn.kv_b_proj": _dense(heads * 256, 512),
        "self_attn.o_proj": _dense(HIDDEN, heads * 128),
        "post_attention_layernorm": torch.ones(HIDDEN),
        **{f"mlp.{name}_proj": _dense(HIDDEN, HIDDEN, 0.5) for name in ("gate", "up", "down")},
    }


def _indexer() -> dict[str, Tensor]:
    return {
        "self_attn.indexer.wq_b": _selection(64 * 128, _QUERY_RANK),
        "self_attn.indexer.wk": _selection(128, HIDDEN),
        "self_attn.indexer.k_norm": torch.ones(128),
        "self_attn.indexer.weights_proj": _selection(64, HIDDEN),
    }


def _dense(outputs: int, inputs: int, gain: float = 1) -> Tensor:
    return torch.randn(outputs, inputs).mul_(gain * inputs**-0.5)


def _selection(outputs: int, inputs: int) -> Tensor:
    """Each output is one input or its negative."""
    columns = torch.randperm(max(outputs, inputs))[:outputs, None] % inputs
    return torch.zeros(outputs, inputs).scatter_(1, columns, torch.randn(outputs, 1).sign())


def _config(heads: int) -> dict[str, object]:
    return {
        "architectures": ["DeepseekV32ForCausalLM"],
        "model_type": "deepseek_v32",
        "dtype": "bfloat16",
        "vocab_size": VOCABULARY,
        "max_position_embeddings": LONGEST_CONTEXT,
        "hidden_size": HIDDEN,
        "intermediate_size": HIDDEN,
        "num_hidden_layers": 2,
        "first_k_dense_replace": 2,
        "num_nextn_predict_layers": 0,
        "num_attention_heads": heads,
        "num_key_value_heads": heads,
        "q_lora_rank": _QUERY_RANK,
        "kv_lora_rank": 512,
        "qk_nope_head_dim": 128,
        "qk_rope_head_dim": 64,
        "v_head_dim": 128,
        "index_n_heads": 64,
        "index_head_dim": 128,
        "index_topk": TOP_K,
        "index_topk_pattern": "FS",  # the second layer shares the first one's choice
    }
