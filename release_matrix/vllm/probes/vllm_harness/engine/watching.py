"""Records the first layer's attention output for every token, also from inside a CUDA graph."""

from __future__ import annotations

from typing import Any

import torch
from torch import Tensor

from .model import HIDDEN, TOKENS_PER_REQUEST
from .servers import TOKENS_PER_STEP


class Watcher:
    """A replayed graph runs no hook. So hooks only copy into buffers, which each step reads."""

    def __init__(self, worker_class: Any, device: torch.device) -> None:
        self._tokens = torch.zeros(TOKENS_PER_STEP, dtype=torch.long, device=device)
        self._positions = torch.zeros_like(self._tokens)
        self._outputs = torch.zeros(TOKENS_PER_STEP, HIDDEN, device=device)
        self._in_first_layer = False
        self._ran_python = False
        self.rows: dict[tuple[int, int], Tensor] = {}  # by request and position
        self.replayed_steps = 0
        torch.nn.modules.module.register_module_forward_hook(self._after_module)
        execute = worker_class.execute_model

        def execute_and_read(worker: object, step: Any) -> object:
            self._ran_python = False
            result = execute(worker, step)
            self._read(step.total_num_scheduled_tokens)
            return result

        worker_class.execute_model = execute_and_read

    def _after_module(self, module: torch.nn.Module, args: tuple[Any, ...], output: Any) -> None:
        kind = type(module).__name__
        if kind == "VocabParallelEmbedding":
            self._tokens[: len(output)] = args[0]
            self._in_first_layer = self._ran_python = True
        elif kind == "MultiHeadLatentAttentionWrapper" and self._in_first_layer:
            self._positions[: len(output)] = args[0]
            self._outputs[: len(output)] = output
            self._in_first_layer = False

    def _read(self, count: int) -> None:
        requests = (self._tokens[:count] // TOKENS_PER_REQUEST).tolist()
        places = zip(requests, self._positions[:count].tolist())
        self.rows.update(zip(places, self._outputs[:count].to("cpu", copy=True)))
        self.replayed_steps += bool(count) and not self._ran_python
