"""One small valid call of each public kernel, for the tests that treat them all alike."""

import torch

from tests.kernels.cases import ints

KERNELS = ["paged_attention", "paged_mla", "sparse_mla", "dcp_filter", "merge_states"]


def valid_arguments(kernel, tokens=3):
    def halves(*shape):
        return torch.randn(shape).half()

    table = ints([[0, 1], [2, 0]])
    batch = {
        "block_table": table,
        "seq_lens": ints([7, 4]),
        "query_starts": ints([0, 1, tokens]),
        "scale": 0.1,
    }
    mla = {"q": halves(tokens, 4, 576), "kv_cache": halves(3, 4, 576), "scale": 0.1}
    indices = torch.randint(-1, 12, (tokens, 5), dtype=torch.int32)
    return {
        "paged_attention": {
            "q": halves(tokens, 4, 16),
            "k_cache": halves(3, 4, 2, 16),
            "v_cache": halves(3, 4, 2, 16),
            **batch,
        },
        "paged_mla": {**mla, **batch},
        "sparse_mla": {**mla, "slots": indices},
        "dcp_filter": {
            "positions": indices,
            "request_ids": ints([1] * tokens),
            "block_table": table,
            "page_size": 4,
            "world_size": 2,
            "rank": 1,
        },
        "merge_states": {"outs": halves(2, tokens, 4, 16), "lses": torch.randn(2, tokens, 4)},
    }[kernel]
