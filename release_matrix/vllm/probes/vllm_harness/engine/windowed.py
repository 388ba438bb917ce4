"""Serves a Gemma 3 of random weights on FLASH_ATTN, without the hybrid cache manager.

Run as a module, with a build first on the path, it saves what went into and came out of each layer.
"""

from __future__ import annotations

import json
import subprocess
import sys
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from . import rank, stand_ins

DIM, WINDOW = 128, 32
WINDOWS = {
    "windowed layer": WINDOW,
    "global layer": None,
    "windowed layer with a full cache": WINDOW,
}
_PROMPT, _TOKENS_PER_STEP = 200, 128  # a prefill in two chunks, and then decodes
_CONFIG = {
    "architectures": ["Gemma3ForCausalLM"],
    "model_type": "gemma3_text",
    "dtype": "bfloat16",
    "vocab_size": 384,
    "max_position_embeddings": 256,
    "hidden_size": 256,
    "intermediate_size": 256,
    "num_hidden_layers": len(WINDOWS),
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": DIM,
    "query_pre_attn_scalar": DIM,
    "sliding_window": WINDOW,
    "layer_types": [
        "sliding_attention" if window else "full_attention" for window in WINDOWS.values()
    ],
}


def record(build: Path, folder: Path) -> dict[str, list[Tensor]]:
    """Each layer's queries, keys, values and output for one request, as `[tokens, heads, dim]`."""
    (folder / "config.json").write_text(json.dumps(_CONFIG))
    command = [sys.executable, "-m", __name__, str(folder)]
    subprocess.run(command, env=rank.environment(build), check=True)
    layers: dict[str, list[Tensor]] = torch.load(folder / "layers.pt")
    return layers


def _keep_a_full_cache_in_the_last_layer() -> None:
    """In the way that Laguna's DFlash drafter does."""
    model = import_module("vllm.model_executor.models.gemma3").Gemma3ForCausalLM
    build = model.__init__

    def build_and_clear(self: Any, *, vllm_config: object, prefix: str = "") -> None:
        build(self, vllm_config=vllm_config, prefix=prefix)
        self.model.layers[-1].self_attn.attn.sliding_window = None

    model.__init__ = build_and_clear


def _serve(folder: Path) -> None:
    vllm = import_module("vllm")
    stand_ins.inspect_models_in_process()
    _keep_a_full_cache_in_the_last_layer()
    engine = vllm.LLM(
        model=str(folder),
        load_format="dummy",
        skip_tokenizer_init=True,
        attention_backend="FLASH_ATTN",
        disable_hybrid_kv_cache_manager=True,
        enforce_eager=True,
        max_num_batched_tokens=_TOKENS_PER_STEP,
        max_num_seqs=1,
        kv_cache_memory_bytes=2**24,
        gpu_memory_utilization=0.01,
    )
    steps: dict[object, list[list[Tensor]]] = {}

    def after_module(module: object, args: tuple[Any, ...], output: Any) -> None:
        if type(module).__name__ == "Attention":
            rows = [each.unflatten(1, (-1, DIM)).to("cpu", copy=True) for each in (*args, output)]
            steps.setdefault(module, []).append(rows)

    torch.nn.modules.module.register_module_forward_hook(after_module)
    settings = vllm.SamplingParams(max_tokens=4, temperature=0, ignore_eos=True, detokenize=False)
    engine.generate({"prompt_token_ids": list(range(_PROMPT))}, settings, use_tqdm=False)
    layers = [[torch.cat(parts) for parts in zip(*made)] for made in steps.values()]
    torch.save(dict(zip(WINDOWS, layers)), folder / "layers.pt")


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
