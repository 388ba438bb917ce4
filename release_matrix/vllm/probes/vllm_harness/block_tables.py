"""The block tables that the release's model runner makes once the cache's layout is known."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any
from unittest import mock

import torch
from torch import Tensor

from .excerpt import Excerpt
from .stand_ins import stand_in
from .versions import call, since

_RUNNER = "vllm.v1.worker.gpu_model_runner"
_REAL = (
    _RUNNER,
    "vllm.utils.math_utils",
    "vllm.v1.kv_cache_interface",
    "vllm.v1.worker.block_table",
    "vllm.v1.worker.cp_utils",
    "vllm.v1.worker.gpu_input_batch",
)
_FIRST_BLOCK_SIZE = 16  # of the tables that the runner starts with
_LONGEST = 128


class _Buffer:
    """Stands in for CpuGpuBuffer, with one memory for both sides."""

    def __init__(self, *shape: int, dtype: torch.dtype, **_placement: object) -> None:
        self.cpu = self.gpu = torch.zeros(shape, dtype=dtype)
        self.np = self.cpu.numpy()


_dcp_group = SimpleNamespace(world_size=1, rank_in_group=0)


@functools.cache
def _excerpt(root: str) -> Excerpt:
    stand_in(["tqdm"])
    one_rank = SimpleNamespace(world_size=1, rank_in_group=0)
    members: dict[str, dict[str, object]] = {
        "vllm.distributed": {
            "get_dcp_group": lambda: _dcp_group,
            "get_pcp_group": lambda: one_rank,
        },
        "vllm.utils.torch_utils": {"PIN_MEMORY": False},
        "vllm.v1.attention.backends.utils": {"PAD_SLOT_ID": -1},
        "vllm.v1.sample.thinking_budget_state": {
            "maybe_create_thinking_budget_state_holder": lambda *_, **__: None
        },
        "vllm.v1.utils": {"CpuGpuBuffer": _Buffer},
    }
    return Excerpt(root, _REAL, members)


@dataclass(frozen=True)
class Layout:
    block_size: int
    kernel_block_size: int
    interleave: int
    ranks: int = 2

    def place(self, root: str, rank: int, tokens: int) -> tuple[Tensor, Tensor]:
        """One request's block table on a rank, and each token's slot there, or -1."""
        vars(_dcp_group).update(world_size=self.ranks, rank_in_group=rank)
        runner = self._runner()
        spec = SimpleNamespace(block_size=self.block_size, max_num_blocks_per_req=lambda *_: 4)
        config = SimpleNamespace(kv_cache_groups=[SimpleNamespace(kv_cache_spec=spec)])
        rebuild = _excerpt(root).module(_RUNNER).GPUModelRunner.may_reinitialize_input_batch
        with _excerpt(root).active():
            rebuild(runner, config, [self.kernel_block_size])
        table = runner.input_batch.block_table[0]
        blocks = -(-tokens // (self.block_size * self.ranks))
        table.add_row([*range(blocks, 0, -1)], 0)
        positions = torch.arange(tokens)
        call(
            table.compute_slot_mapping,
            req_indices=torch.zeros_like(positions).numpy(),
            num_reqs=1,
            query_start_loc=torch.tensor([0, tokens]).int(),
            positions=positions if since("0.19.0") else positions.numpy(),
        )
        return table.block_table.cpu[:1], table.slot_mapping.cpu[:tokens]

    def _runner(self) -> Any:
        """As it is just before it builds the tables anew."""
        interleaves = ("cp_kv_cache_interleave_size", "dcp_kv_cache_interleave_size")
        return mock.Mock(
            **dict.fromkeys(["max_model_len", "max_num_tokens"], _LONGEST),
            **dict.fromkeys(["max_encoder_len", "num_spec_tokens"], 0),
            **dict.fromkeys(["pin_memory", "is_pooling_model"], False),
            _init_block_sizes=[_FIRST_BLOCK_SIZE],
            _init_kernel_block_sizes=[_FIRST_BLOCK_SIZE],
            max_num_reqs=1,
            device=torch.device("cpu"),
            dcp_world_size=self.ranks,
            cache_config=mock.Mock(block_size=self.block_size, cpu_offload_gb=0),
            model_config=mock.Mock(get_vocab_size=lambda: 8),
            offload_config=mock.Mock(uva=mock.Mock(cpu_offload_gb=0)),
            parallel_config=SimpleNamespace(**dict.fromkeys(interleaves, self.interleave)),
            vllm_config=SimpleNamespace(speculative_config=None, reasoning_config=None),
        )
