"""FlashAttention's context lengths under DCP and full CUDA graphs, in vLLM 0.13 to 0.19."""

from __future__ import annotations

import functools
import logging
from typing import Any

import torch

from .announce import announce_fixes

_logger = logging.getLogger(__name__)


class ContextLengths:
    """Keeps each step's lengths at the address that a graph captured."""

    def __init__(self, config: Any, device: torch.device) -> None:
        announce_fixes()
        compilation = config.compilation_config
        self._buffer = None
        self._filled = 0
        if (
            config.parallel_config.decode_context_parallel_size > 1
            and compilation.cudagraph_mode.has_full_cudagraphs()
        ):
            # A batch may be padded with empty requests up to a capture size.
            padded = compilation.max_cudagraph_capture_size or 0
            requests = max(config.scheduler_config.max_num_seqs, padded)
            self._buffer = torch.zeros(requests, dtype=torch.int32, device=device)

    def hold(self, lengths: torch.Tensor) -> torch.Tensor:
        if self._buffer is None:
            return lengths
        requests = lengths.shape[0]
        if requests < self._filled:  # A graph may have more requests than this step.
            self._buffer[requests : self._filled].zero_()
        self._filled = requests
        return self._buffer[:requests].copy_(lengths)


@functools.cache
def warn_if_dcp_is_captured(world_size: int, full_graphs: bool) -> None:
    """For copies of the series at revision 1, which lack the fix dcp-stale-lengths."""
    if world_size > 1 and full_graphs:
        _logger.warning(
            "With decode context parallelism, this release's full CUDA graphs replay stale "
            "context lengths and can give wrong output. backpatch fixes only the split count. "
            "Set cudagraph_mode to PIECEWISE. See https://github.com/vllm-project/vllm/pull/36070"
        )
