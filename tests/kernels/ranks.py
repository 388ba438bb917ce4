"""One rank of a gloo group, for the tests of the cross-rank merge."""

import os
from datetime import timedelta

import torch
import torch.distributed as dist

from backpatch_kernels import merge_ranks


def run_rank(rank, world_size, folder):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group(
        "gloo",
        init_method=(folder / "rendezvous").as_uri(),
        rank=rank,
        world_size=world_size,
        timeout=timedelta(minutes=2),
    )
    outs, lses = torch.load(folder / "parts.pt")
    state = outs[rank], lses[rank]
    results = {
        (backend, scatter): merge_ranks(*state, scatter_heads=scatter, backend=backend)
        for backend in ("torch", "triton")
        for scatter in (False, True)
    }
    pair, _ = dist.new_subgroups(2)
    results["pair"] = merge_ranks(*state, group=pair)
    try:
        merge_ranks(*(part[:, :3] for part in state), scatter_heads=True)
    except ValueError as error:
        results["uneven"] = str(error)
    torch.save(results, folder / f"{rank}.pt")
    dist.barrier()
    dist.destroy_process_group()
