"""What every attention kernel is given, in three groups."""

from typing import NamedTuple

import triton.language as tl


class Spec(NamedTuple):
    """What a kernel is compiled for. Inside a kernel, each field is a ``tl.constexpr``."""

    # The problem.
    GROUP: int  # Query heads on each KV head.
    KV_HEADS: int
    DIM: int
    VALUE_DIM: int
    PAGE: int
    RAGGED: bool  # There are query_starts.
    SPARSE: bool  # The table lists slots, and each token is a request.
    MLA: bool  # The values are the leading columns of the keys.
    PACKED: bool  # The cache has 656-byte rows.
    SINKS: bool
    K_SCALE: bool
    V_SCALE: bool
    # Strides, in elements. Those of q and out that change with the batch come in units.
    K_PAGE: int
    K_SLOT: int
    K_HEAD: int
    K_COLUMN: int
    V_PAGE: int
    V_SLOT: int
    V_HEAD: int
    V_COLUMN: int
    TABLE_COLUMN: int
    Q_UNIT: int
    Q_COLUMN: int
    OUT_UNIT: int
    OUT_COLUMN: int
    # What the caller asks for.
    SOFTCAP: bool = False
    PEAKS: bool = False
    PLANNED: bool = False  # A plan fixes the splits, and a program has one job.
    # The tiling.
    ROWS: int = 0  # Query rows in a block.
    KEYS: int = 0  # Keys in a tile.
    TEAM: int = 1  # Programs that keep step with each other.
    STARTUP: int = 1  # What starting a job costs, in tiles.
    STAGES: int = 2  # Tiles in shared memory.
    WIDTH: int = 0  # The columns of a key tile: a power of two.
    TAIL: int = 0  # Those of a second tile, for the rest of DIM.
    VALUE_WIDTH: int = 0
    PART_ROWS: int = 0  # The rows that a part has room for.
    SPANS: int = 1  # The pieces of a part's row, which each have a unit.
    PTX: bool = False  # The kernel is for NVIDIA's GPUs alone.
    NATIVE_FP8: bool = False


class Batch(NamedTuple):
    """Which keys each query token sees."""

    table: tl.tensor  # Pages by request, or slots by token.
    table_stride: tl.tensor
    seq_lens: tl.tensor
    query_starts: tl.tensor
    tokens: tl.tensor
    size: tl.tensor  # Requests.
    capacity: tl.tensor  # The most keys that a row of the table can map.
    id_limit: tl.tensor  # The cache's pages, or its slots.
    before: tl.tensor  # How many positions a token sees before its own.
    after: tl.tensor
    least_share: tl.tensor  # The fewest tiles that are worth a team or a split.


class Tensors(NamedTuple):
    """The operands and results."""

    q: tl.tensor
    q_token_stride: tl.tensor
    q_head_stride: tl.tensor
    k_cache: tl.tensor
    v_cache: tl.tensor
    scale: tl.tensor
    softcap: tl.tensor
    sinks: tl.tensor
    k_scale: tl.tensor
    v_scale: tl.tensor
    out: tl.tensor
    out_token_stride: tl.tensor
    out_head_stride: tl.tensor
    lse: tl.tensor
    peaks: tl.tensor
    workspace: tl.tensor


class Results(NamedTuple):
    """The part of ``Tensors`` that the join needs."""

    out: tl.tensor
    out_token_stride: tl.tensor
    out_head_stride: tl.tensor
    lse: tl.tensor
    peaks: tl.tensor
    workspace: tl.tensor
