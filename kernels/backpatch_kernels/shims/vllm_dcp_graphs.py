"""A start-up warning for FlashAttention under DCP on vLLM 0.11.1 to 0.16.0."""

from __future__ import annotations

import functools
import logging

_logger = logging.getLogger(__name__)


@functools.cache
def warn_if_dcp_is_captured(world_size: int, full_graphs: bool) -> None:
    """Warn once of a second bug, which a server that no longer crashes can now reach."""
    if world_size > 1 and full_graphs:
        _logger.warning(
            "With decode context parallelism, this release's full CUDA graphs replay stale "
            "context lengths and can give wrong output. backpatch fixes only the split count. "
            "Set cudagraph_mode to PIECEWISE. See https://github.com/vllm-project/vllm/pull/36070"
        )
