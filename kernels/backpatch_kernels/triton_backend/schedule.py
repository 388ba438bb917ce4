# mypy: allow-untyped-decorators
"""Gives every program an equal share of a batch's work, from the lengths, on the device.

A request's query rows on one KV head are its (token, head of the group) pairs. They are cut into
blocks of ``ROWS``, and a job is one block over its keys, in tiles of ``KEYS``.

Programs work in teams of ``TEAM``, so that what one loads serves the others from the L2 cache. A
band is that many adjacent blocks of a request, on every KV head. A team gets through a band in
rounds of one job for each member.

All the rounds are laid end to end, each as long as its tiles plus ``STARTUP``, and each team takes
an equal stretch. So only a team's first and last jobs can be cut, and ``parts`` joins those.

Nothing here names a layout, so Triton and Gluon kernels both call it.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from .arguments import Batch, Spec

# Job.part
WHOLE = tl.constexpr(-1)
CONTINUES = tl.constexpr(0)  # An earlier team began the job.
OPENS = tl.constexpr(1)  # A later team finishes it.


class Walk(NamedTuple):
    """A team's next round."""

    request: tl.tensor
    index: tl.tensor  # Among the request's rounds.
    offset: tl.tensor  # Where it starts, from the start of the team's stretch.
    share: tl.tensor  # The length of that stretch.


class Job(NamedTuple):
    """One program's piece of a round."""

    request: tl.tensor
    kv_head: tl.tensor
    first_row: tl.tensor  # Token * GROUP + head of the group.
    rows: tl.tensor  # 0 if the round has no job for this program.
    shift: tl.tensor  # A token's position in its context, less its index in q.
    begin: tl.tensor  # The keys that some row sees. No others may be read.
    end: tl.tensor
    first_key: tl.tensor
    tiles: tl.tensor  # At least 1, so that an empty job needs no path of its own.
    part: tl.tensor
    leads: tl.tensor  # It holds the job's first tile.


@triton.jit
def _read_start(batch: Batch, request: tl.tensor) -> tl.tensor:
    start = tl.load(batch.query_starts + tl.minimum(request, batch.size))
    return tl.minimum(tl.maximum(start, 0), batch.tokens).to(tl.int32)


@triton.jit
def _read_request(
    batch: Batch, request: tl.tensor, S: Spec
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Its first token, its tokens and its length. Request ``size`` is the padding tokens."""
    real = request < batch.size
    if S.RAGGED:
        start = _read_start(batch, request)
        stop = tl.where(request == batch.size, batch.tokens, _read_start(batch, request + 1))
        count = tl.maximum(stop - start, 0)
    else:
        start = request
        count = real.to(tl.int32)
    if S.SPARSE:
        length = count * batch.capacity
    else:
        length = tl.load(batch.seq_lens + request, real, other=0)
        length = tl.minimum(tl.maximum(length, 0), batch.capacity).to(tl.int32)
    return start, count, length


@triton.jit
def _keys_seen(
    batch: Batch, count: tl.tensor, length: tl.tensor, row: tl.tensor, rows: tl.tensor, S: Spec
) -> tuple[tl.tensor, tl.tensor]:
    """The range of keys that ``rows`` of a request's rows see, from ``row`` on."""
    begin = length - count + row // S.GROUP - batch.before
    end = length - count + (row + rows - 1) // S.GROUP + batch.after + 1
    return tl.maximum(begin, 0), tl.minimum(tl.maximum(end, 0), length)


@triton.jit
def _band_tiles(
    batch: Batch, count: tl.tensor, length: tl.tensor, band: tl.tensor, S: Spec
) -> tuple[tl.tensor, tl.tensor]:
    """A band's first key, at the start of a tile, and its tiles."""
    begin, end = _keys_seen(batch, count, length, band * S.TEAM * S.ROWS, S.TEAM * S.ROWS, S)
    first_key = begin // S.KEYS * S.KEYS
    return first_key, tl.maximum((end - first_key + S.KEYS - 1) // S.KEYS, 1)


@triton.jit
def _find_band(batch: Batch, numbers: tl.tensor, S: Spec) -> tuple[tl.tensor, tl.tensor]:
    """The request of each band, and the band's number within it.

    Request ``r`` has the numbers from ``query_starts[r] * GROUP // (TEAM * ROWS) + r``. That leaves
    room for its last, partial band, and takes no prefix sum. Some numbers go unused.
    """
    SPAN: tl.constexpr = S.TEAM * S.ROWS
    if S.RAGGED:
        request = numbers * 0
        first = numbers * 0
        remaining = batch.size + 1
        while remaining > 1:
            middle = request + remaining // 2
            middle_first = _read_start(batch, middle) * S.GROUP // SPAN + middle
            request = tl.where(middle_first <= numbers, middle, request)
            first = tl.where(middle_first <= numbers, middle_first, first)
            remaining -= remaining // 2
        band = numbers - first
    else:
        request = numbers // ((S.GROUP + SPAN - 1) // SPAN)
        band = numbers % ((S.GROUP + SPAN - 1) // SPAN)
    return request, band


@triton.jit
def _measure_bands(
    batch: Batch, numbers: tl.tensor, S: Spec
) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Each band's request, its first round's index, the cost of a round, and its whole cost."""
    request, band = _find_band(batch, numbers, S)
    _start, count, length = _read_request(batch, request, S)
    blocks = (count * S.GROUP + S.ROWS - 1) // S.ROWS - band * S.TEAM
    rounds = (tl.minimum(tl.maximum(blocks, 0), S.TEAM) * S.KV_HEADS + S.TEAM - 1) // S.TEAM
    cost = _band_tiles(batch, count, length, band, S)[1] + S.STARTUP
    return request, band * S.KV_HEADS, cost, rounds * cost


@triton.jit
def begin_walk(batch: Batch, lanes: tl.tensor, S: Spec) -> tuple[Walk, tl.tensor, tl.tensor]:
    """This team's first round, and the first and last teams that have a piece of it.

    ``lanes`` is an ``arange``: so many bands are measured at a time.
    """
    team = tl.program_id(0) // S.TEAM
    if S.PLANNED:
        walk = _begin_split(batch, S)
        first_team = team
        last_team = team
    else:
        SPAN: tl.constexpr = S.TEAM * S.ROWS
        if S.RAGGED:
            bands = batch.tokens * S.GROUP // SPAN + batch.size + 1
        else:
            bands = batch.size * ((S.GROUP + SPAN - 1) // SPAN)
        requests, indices, round_costs, costs = _measure_bands(batch, lanes, S)
        passed = tl.sum(costs, 0)
        total = passed
        for base in range(lanes.shape[0], bands, lanes.shape[0]):
            total += tl.sum(_measure_bands(batch, base + lanes, S)[3], 0)

        teams = tl.num_programs(0) // S.TEAM
        share = tl.maximum((total + teams - 1) // teams, batch.least_share)
        low = team * share
        while (passed <= low) & (low < total):
            lanes += lanes.shape[0]
            requests, indices, round_costs, costs = _measure_bands(batch, lanes, S)
            passed += tl.sum(costs, 0)
        into_band = low - (passed - tl.sum(costs, 0) + tl.cumsum(costs, 0) - costs)
        holds_low = (into_band >= 0) & (into_band < costs)
        into = tl.max(tl.where(holds_low, into_band, 0), 0)
        cost = tl.max(tl.where(holds_low, round_costs, 1), 0)
        offset = -(into % cost)
        walk = Walk(
            tl.max(tl.where(holds_low, requests, 0), 0),
            tl.max(tl.where(holds_low, indices, 0), 0) + into // cost,
            offset,
            tl.minimum(share, total - low),
        )
        first_team = (low + offset + S.STARTUP) // share
        last_team = (low + offset + cost - 1) // share
    return walk, first_team, last_team


@triton.jit
def _begin_split(batch: Batch, S: Spec) -> Walk:
    """Under a plan, the grid is (band and KV head, split). The cuts depend on no other request."""
    request, band = _find_band(batch, tl.program_id(0) // S.KV_HEADS, S)
    _start, count, length = _read_request(batch, request, S)
    tiles = _band_tiles(batch, count, length, band, S)[1]
    share = tl.maximum((tiles + tl.num_programs(1) - 1) // tl.num_programs(1), batch.least_share)
    return Walk(
        request,
        band * S.KV_HEADS + tl.program_id(0) % S.KV_HEADS,
        -tl.program_id(1) * share - S.STARTUP,
        tl.where(band * S.ROWS < count * S.GROUP, share, -(2**31 - 1)),
    )


@triton.jit
def has_job(walk: Walk, S: Spec) -> tl.tensor:
    return walk.offset + S.STARTUP < walk.share


@triton.jit
def take_job(batch: Batch, walk: Walk, S: Spec) -> tuple[Job, Walk]:
    """This program's job in the next round, and the walk after it."""
    request = walk.request
    start, count, length = _read_request(batch, request, S)
    if S.RAGGED:
        while (count == 0) & (request < batch.size):
            request += 1
            start, count, length = _read_request(batch, request, S)
    blocks = (count * S.GROUP + S.ROWS - 1) // S.ROWS
    band = walk.index // S.KV_HEADS
    sweep = walk.index % S.KV_HEADS
    if S.TEAM == 1:
        kv_head = sweep
        block = band
    else:
        # Members rotate, as under a causal mask a band's later blocks see more keys.
        number = sweep * S.TEAM + (tl.program_id(0) + sweep) % S.TEAM
        band_blocks = tl.minimum(tl.maximum(blocks - band * S.TEAM, 1), S.TEAM)
        kv_head = number // band_blocks
        block = band * S.TEAM + number % band_blocks
    rows = tl.minimum(tl.maximum(count * S.GROUP - block * S.ROWS, 0), S.ROWS)
    rows = tl.where(kv_head < S.KV_HEADS, rows, 0)

    band_key, tiles = _band_tiles(batch, count, length, band, S)
    first = tl.maximum(-walk.offset - S.STARTUP, 0)
    last = tl.minimum(walk.share - walk.offset - S.STARTUP, tiles)
    first_key = band_key + first * S.KEYS
    begin, end = _keys_seen(batch, count, length, block * S.ROWS, rows, S)
    end = tl.where(rows > 0, tl.minimum(end, band_key + last * S.KEYS), 0)
    job = Job(
        request,
        kv_head,
        start * S.GROUP + block * S.ROWS,
        rows,
        length - count - start,
        begin,
        end,
        first_key,
        tl.maximum((end - first_key + S.KEYS - 1) // S.KEYS, 1),
        tl.where(first > 0, CONTINUES, tl.where(last < tiles, OPENS, WHOLE)),
        first == 0,
    )
    offset = walk.share if S.PLANNED else walk.offset + S.STARTUP + tiles
    done = (walk.index + 1) * S.TEAM >= blocks * S.KV_HEADS
    index = tl.where(done, 0, walk.index + 1)
    return job, Walk(request + done.to(tl.int32), index, offset, walk.share)
