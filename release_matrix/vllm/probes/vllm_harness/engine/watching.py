"""Records what happens inside the engine: the first layer's attention, and the memory in use."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .model import HIDDEN, TOKENS_PER_REQUEST

_ATTENTION_LAYERS = ("MultiHeadLatentAttentionWrapper", "DeepseekV32Attention")


class Watcher:
    """A replayed graph runs no hook. So hooks only copy into buffers, which each step reads."""

    def __init__(self, worker_class: Any, device: torch.device, step_tokens: int) -> None:
        self._tokens = torch.zeros(step_tokens, dtype=torch.long, device=device)
        self._positions = torch.zeros_like(self._tokens)
        self._outputs = torch.zeros(step_tokens, HIDDEN, device=device)
        self._in_first_layer = True
        self._ran_python = False
        self.rows: dict[tuple[int, int], Tensor] = {}  # by request and position
        self.replayed_steps = 0
        torch.nn.modules.module.register_module_forward_hook(self._after_module, with_kwargs=True)
        execute = worker_class.execute_model

        def execute_and_read(worker: object, step: Any) -> object:
            self._ran_python = False
            result = execute(worker, step)
            self._read(step.total_num_scheduled_tokens)
            return result

        worker_class.execute_model = execute_and_read

    def _after_module(self, module: object, _: object, named: Any, output: Any) -> None:
        kind = type(module).__name__
        if kind in _ATTENTION_LAYERS and self._in_first_layer:
            self._outputs[: len(output)] = output
            self._in_first_layer = False
        elif kind.endswith("ForCausalLM"):
            self._tokens[: len(output)] = named["input_ids"]
            self._positions[: len(output)] = named["positions"]
            self._in_first_layer = self._ran_python = True

    def _read(self, count: int) -> None:
        requests = (self._tokens[:count] // TOKENS_PER_REQUEST).tolist()
        places = zip(requests, self._positions[:count].tolist())
        self.rows.update(zip(places, self._outputs[:count].to("cpu", copy=True)))
        self.replayed_steps += bool(count) and not self._ran_python


class MemoryMeter:
    """The bytes that are in use only for a while: in the start-up profile, and in a step.

    vLLM leaves room for the first beside the KV cache, so the second must not be more.
    """

    def __init__(self, worker_class: Any, device: torch.device) -> None:
        self.profiled = self.largest_step = 0
        self._device = device
        self._measure(worker_class, "determine_available_memory", "profiled")
        self._measure(worker_class, "execute_model", "largest_step")

    def _measure(self, worker_class: Any, method: str, figure: str) -> None:
        run = getattr(worker_class, method)

        def measured(*args: object) -> object:
            torch.cuda.reset_peak_memory_stats(self._device)
            result = run(*args)
            peak = torch.cuda.max_memory_allocated(self._device)
            passing = peak - torch.cuda.memory_allocated(self._device)
            setattr(self, figure, max(getattr(self, figure), passing))
            return result

        setattr(worker_class, method, measured)
