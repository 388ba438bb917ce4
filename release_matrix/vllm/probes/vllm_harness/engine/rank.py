"""One rank of one server: start the engine, serve every batch, and save what came out."""

from __future__ import annotations

import faulthandler
import os
from importlib import import_module
from pathlib import Path
from typing import Any

import torch

from ..versions import since
from . import guards, stand_ins
from .model import HIDDEN, VOCABULARY, answer_token, prompt
from .servers import LONGEST_CONTEXT, Server, new_tokens
from .watching import MemoryMeter, Watcher

# The engine stays on this machine: no usage report, no model hub, no search for its own address.
_ENVIRONMENT = {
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

_NEED_LINKED_CARDS = (
    *(f"VLLM_ALLREDUCE_USE_{way}" for way in ("FLASHINFER", "SYMM_MEM")),
    *(f"VLLM_USE_DIRECT_DCP_{exchange}" for exchange in ("A2A", "KV_GATHER", "Q_GATHER")),
)
_PATIENCE = 400  # seconds
_FUSED_MODEL = "vllm.models.deepseek_v32.nvidia.model:DeepseekV32ForCausalLM"


def environment(build: Path) -> dict[str, str]:
    """For a process that imports this build and the harness."""
    paths = [
        str(build),
        str(Path(__file__).parents[2]),
        *filter(None, [os.environ.get("PYTHONPATH")]),
    ]
    return {**os.environ, **_ENVIRONMENT, "PYTHONPATH": os.pathsep.join(paths)}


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
        stood_in = _adapt(server, rank, own_cards)
        worker_class = import_module("vllm.v1.worker.gpu_worker").Worker
        memory = MemoryMeter(worker_class, torch.device(card))
        watcher = Watcher(worker_class, torch.device(card), server.step_tokens)
        engine = import_module("vllm").LLM(**settings(server, model, own_cards))
        stood_in += stand_ins.unloaded_nccl()
        for name, lengths in server.batches.items():
            stage = f"in the {name} batch"
            result = _serve_batch(engine, watcher, lengths)
            if rank == 0:
                result.update(profiled_bytes=memory.profiled, step_bytes=memory.largest_step)
                result.update(stood_in=stood_in, collectives=str(torch.distributed.get_backend()))
                torch.save(result, folder / f"{name}.pt")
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
        "cp_kv_cache_interleave_size": server.interleave,
        "disable_custom_all_reduce": not own_cards,
        "enforce_eager": not server.graphs,
        "enable_prefix_caching": False,
        "max_model_len": LONGEST_CONTEXT,
        "max_num_batched_tokens": server.step_tokens,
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
    if since("0.29.0"):  # It would compile every kernel that any batch might need.
        chosen["kernel_config"] = {"enable_jit_warmup": False}
    if since("0.34.0") and not (own_cards or server.dcp):  # ShardQ needs linked cards.
        chosen["attention_config"] = {"sparse_mla_shard_q": False}
    if server.fused_layer:
        chosen["model_class_overrides"] = {"DeepseekV32ForCausalLM": _FUSED_MODEL}
    if server.drafts:
        chosen["speculative_config"] = {
            "method": "ngram",
            "num_speculative_tokens": server.drafts,
            "prompt_lookup_min": 1,
            "prompt_lookup_max": 1,
        }
    return chosen


def _adapt(server: Server, rank: int, own_cards: bool) -> list[str]:
    """Returns the stand-ins that were needed."""
    stand_ins.inspect_models_in_process()
    stood_in = []
    if not own_cards:
        os.environ.update(dict.fromkeys(_NEED_LINKED_CARDS, "0"))
        if server.nccl:
            stood_in.append(stand_ins.nccl_over_loopback(rank))
        else:
            stood_in.append(stand_ins.share_one_card(graphs=server.graphs))
    if not import_module("vllm.utils.import_utils").has_cutedsl():
        stand_ins.prepare_queries_in_triton()
        stand_ins.skip_another_models_warm_up()
        stood_in.append(stand_ins.merge_top_k_in_torch())
    if server.cache == "fp8" and not server.dcp and not since("0.26.0"):
        stood_in.append(stand_ins.let_an_fp8_cache_start())
    if server.interleave > 1:
        stand_ins.allow_an_interleave()
    if server.dcp and not server.graphs:
        guards.install()
    if server.lse_factor != 1:
        _scale_the_lse(server.lse_factor)
    if not server.claims_memory:
        shim: Any = import_module("vllm._backpatch.shims.sparse_dcp_memory")
        shim.claim = lambda *_, **__: None
    return stood_in


def _scale_the_lse(factor: float) -> None:
    backend = import_module(guards.BACKEND).FlashMLASparseImpl
    forward = backend.forward_mqa

    def with_wrong_lse(*args: object) -> tuple[torch.Tensor, torch.Tensor]:
        out, lse = forward(*args)
        return out, lse * factor

    backend.forward_mqa = with_wrong_lse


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
    # After a NaN the engine samples token 0, and so the request's later rows go unrecorded.
    lost = torch.full((HIDDEN,), torch.nan)
    return {
        "prefill": torch.tensor(prefill),
        "decode": torch.tensor(decode),
        "places": places,
        "attention": torch.stack([watcher.rows.get(place, lost) for place in places]),
        "replayed_steps": watcher.replayed_steps,
    }
