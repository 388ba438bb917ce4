"""One rank of one server: start the engine, serve every batch, and save what came out."""

from __future__ import annotations

import faulthandler
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from . import stand_ins
from .model import VOCABULARY, answer_token, prompt
from .servers import BATCHES, LONGEST_CONTEXT, TOKENS_PER_STEP, Server, new_tokens
from .watching import Watcher

# The engine stays on this machine: no usage report, no model hub, no search for its own address.
ENVIRONMENT = {
    "DO_NOT_TRACK": "1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    "MASTER_ADDR": "127.0.0.1",
    "NCCL_SOCKET_IFNAME": "lo",
    "TORCHDYNAMO_DISABLE": "1",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_HOST_IP": "127.0.0.1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_PLUGINS": "",
    "VLLM_SPARSE_INDEXER_MAX_LOGITS_MB": "64",
    "VLLM_USE_FLASHINFER_SAMPLER": "0",
}

_PATIENCE = 400  # seconds


def serve(server: Server, rank: int, port: int, model: Path, folder: Path) -> None:
    """Leaves its log in `folder`, and the first rank its results. A failure leaves its message."""
    with (folder / f"rank-{rank}.log").open("wb") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    faulthandler.dump_traceback_later(_PATIENCE, exit=True)  # a hang costs only this server
    stage = "at start-up"
    try:
        own_cards = torch.cuda.device_count() >= server.ranks
        card = rank if own_cards else 0
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(card), WORLD_SIZE=str(server.ranks))
        os.environ.update(MASTER_PORT=str(port))
        if server.graphs and not own_cards:
            os.environ.update(VLLM_USE_BREAKABLE_CUDAGRAPH="1")
        stood_in = _adapt(server, own_cards)
        watcher = Watcher(import_module("vllm.v1.worker.gpu_worker").Worker, torch.device(card))
        engine = import_module("vllm").LLM(**settings(server, model, own_cards))
        for name, lengths in BATCHES.items():
            stage = f"in the {name} batch"
            result = _serve_batch(engine, watcher, lengths)
            if rank == 0:
                torch.save({**result, "stood_in": stood_in}, folder / f"{name}.pt")
    except Exception as error:
        (folder / f"rank-{rank}.failure").write_text(f"{stage}: {error}")
        raise


def settings(server: Server, model: Path, own_cards: bool) -> dict[str, Any]:
    chosen: dict[str, Any] = {
        "model": str(model),
        "skip_tokenizer_init": True,
        "seed": 0,
        "attention_backend": "FLASHMLA_SPARSE",
        "kv_cache_dtype": "auto" if server.cache == "bf16" else "fp8_ds_mla",
        "distributed_executor_backend": "external_launcher",
        "tensor_parallel_size": server.ranks,
        "decode_context_parallel_size": server.ranks if server.dcp else 1,
        "dcp_comm_backend": server.comm,
        "disable_custom_all_reduce": not own_cards,
        "enforce_eager": not server.graphs,
        "enable_prefix_caching": False,
        "max_model_len": LONGEST_CONTEXT,
        "max_num_batched_tokens": TOKENS_PER_STEP,
        "max_num_seqs": 8,
        "max_logprobs": VOCABULARY,
        "kv_cache_memory_bytes": 2**25,
        "gpu_memory_utilization": 0.01,
    }
    if server.graphs:
        chosen["compilation_config"] = {
            "mode": 0,
            "cudagraph_mode": "FULL_DECODE_ONLY",
            "cudagraph_capture_sizes": [requests * (1 + server.drafts) for requests in (4, 8)],
        }
    if server.drafts:
        chosen["speculative_config"] = {
            "method": "ngram",
            "num_speculative_tokens": server.drafts,
            "prompt_lookup_min": 1,
            "prompt_lookup_max": 1,
        }
    return chosen


def _adapt(server: Server, own_cards: bool) -> list[str]:
    """Returns the stand-ins that were needed."""
    stood_in = []
    # vLLM would import itself again in a subprocess, only to inspect the model's class.
    registry: Any = import_module("vllm.model_executor.models.registry")
    registry._run_in_subprocess = lambda inspect: inspect()
    if not own_cards:
        stand_ins.share_one_card()
        stood_in.append(stand_ins.SHARED_CARD)
    if server.dcp and not import_module("vllm.utils.import_utils").has_cutedsl():
        stand_ins.merge_top_k_in_torch()
        stood_in.append(stand_ins.TORCH_TOP_K)
    if server.lse_factor != 1:
        backend = import_module("vllm.v1.attention.backends.mla.flashmla_sparse").FlashMLASparseImpl
        forward = backend.forward_mqa

        def with_wrong_lse(*args: object) -> tuple[torch.Tensor, torch.Tensor]:
            out, lse = forward(*args)
            return out, lse * server.lse_factor

        backend.forward_mqa = with_wrong_lse
    return stood_in


def _serve_batch(engine: Any, watcher: Watcher, lengths: tuple[int, ...]) -> dict[str, object]:
    from vllm import SamplingParams

    watcher.rows.clear()
    watcher.replayed_steps = 0
    requests = range(len(lengths))
    prompts = [prompt(request, lengths[request]) for request in requests]
    forced = [
        SamplingParams(
            max_tokens=new_tokens(request),
            allowed_token_ids=[answer_token(request)],
            temperature=0,
            logprobs=VOCABULARY,
            prompt_logprobs=0,
            ignore_eos=True,
            detokenize=False,
        )
        for request in requests
    ]
    answers = engine.generate([{"prompt_token_ids": p} for p in prompts], forced, use_tqdm=False)
    prefill = [
        scores[token].logprob
        for tokens, answer in zip(prompts, answers)
        for token, scores in zip(tokens[1:], answer.prompt_logprobs[1:])
    ]
    decode = [
        scores[token].logprob
        for answer in answers
        for scores in answer.outputs[0].logprobs[1:]  # the first comes from the prefill
        for token in range(VOCABULARY)
    ]
    places = [(r, at) for r in requests for at in range(lengths[r] + new_tokens(r) - 1)]
    return {
        "prefill": torch.tensor(prefill),
        "decode": torch.tensor(decode),
        "places": places,
        "attention": torch.stack([watcher.rows[place] for place in places]),
        "replayed_steps": watcher.replayed_steps,
    }
