# mypy: allow-untyped-decorators
"""Stores what a job computed, and joins the jobs that the schedule cut.

The workspace has one cell for each program: a record of the job that it continues, then two parts,
for that job and for the one that it opens. A part is each row's peak, each row's sum of weights,
and the weighted sums of values. Those are float16, which halves a small batch's extra traffic. A
power of two for each span of a row is their unit, so they fit whatever their size.
"""

from typing import NamedTuple

import triton
import triton.language as tl

from .addressing import token_and_head
from .arguments import Results, Spec, Tensors
from .numerics import LN2, log2, narrow, widen
from .schedule import CONTINUES, WHOLE, Job

# The record's fields, as int32.
_FIRST_TEAM = tl.constexpr(0)
_LAST_TEAM = tl.constexpr(1)
_FIRST_ROW = tl.constexpr(2)
_ROWS = tl.constexpr(3)
_KV_HEAD = tl.constexpr(4)
_RECORD = tl.constexpr(32)

JOIN_TILE = tl.constexpr(8192)


def cell_size(spec: Spec) -> int:
    """In 32-bit words. ``PART_ROWS`` is a multiple of 16, so every array is aligned."""
    return int(_RECORD.value + spec.PART_ROWS * (spec.VALUE_WIDTH + 2 * (2 + spec.SPANS)))


def join_spec(spec: Spec) -> Spec:
    """Only what the join reads, so that one compilation serves many attention kernels."""
    kept = "GROUP KV_HEADS VALUE_DIM PEAKS OUT_UNIT OUT_COLUMN TEAM VALUE_WIDTH PART_ROWS SPANS PTX"
    return Spec._make(getattr(spec, name) if name in kept.split() else 0 for name in Spec._fields)


@triton.jit
def _cell(workspace: tl.tensor, program: tl.tensor, S: Spec) -> tl.tensor:
    return workspace + program * (_RECORD + S.PART_ROWS * (S.VALUE_WIDTH + 2 * (2 + S.SPANS)))


@triton.jit
def _record(workspace: tl.tensor, S: Spec) -> tl.tensor:
    return _cell(workspace, tl.program_id(0), S).to(tl.pointer_type(tl.int32))


@triton.jit
def _part(workspace: tl.tensor, program: tl.tensor, part: tl.tensor, S: Spec) -> tl.tensor:
    WORDS: tl.constexpr = S.PART_ROWS * (S.VALUE_WIDTH // 2 + 2 + S.SPANS)
    return _cell(workspace, program, S) + _RECORD + part * WORDS


@triton.jit
def _units(part: tl.tensor, rows: tl.tensor, spans: tl.tensor, S: Spec) -> tl.tensor:
    return part + (2 + spans) * S.PART_ROWS + rows


@triton.jit
def _sums(part: tl.tensor, rows: tl.tensor, S: Spec) -> tl.tensor:
    first = (part + (2 + S.SPANS) * S.PART_ROWS).to(tl.pointer_type(tl.float16))
    return first + rows * S.VALUE_WIDTH


@triton.jit
def record_teams(io: Tensors, first_team: tl.tensor, last_team: tl.tensor, S: Spec) -> None:
    if not S.PLANNED:
        tl.store(_record(io.workspace, S) + _FIRST_TEAM, first_team)
        tl.store(_record(io.workspace, S) + _LAST_TEAM, last_team)


@triton.jit
def _normalise(peak: tl.tensor, total: tl.tensor, S: Spec) -> tuple[tl.tensor, tl.tensor]:
    """The LSE, and the factor that turns weighted sums into the output."""
    divisor = tl.where(total == 0, 1.0, total)
    return (peak + log2(divisor, S.PTX)) * LN2, tl.where(total == 0, 0.0, 1.0 / divisor)


@triton.jit
def store_statistics(
    io: Tensors, job: Job, rows: tl.tensor, peak: tl.tensor, total: tl.tensor, S: Spec
) -> tl.tensor:
    """Store all but the weighted sums of values, and return the factor for those."""
    live = rows < job.rows
    token, head = token_and_head(job.first_row, job.kv_head, rows, S)
    factor = tl.where(total == 0, 0.0, 1.0)
    if S.V_SCALE:
        factor *= tl.load(io.v_scale)
    if S.SINKS:
        sink = widen(tl.load(io.sinks + head, live & job.leads, other=float("-inf"))) / LN2
        new_peak = tl.maximum(peak, sink)
        shift = tl.where(new_peak == float("-inf"), 0.0, new_peak)
        factor *= tl.exp2(peak - shift)
        total = total * tl.exp2(peak - shift) + tl.exp2(sink - shift)
        peak = new_peak
    if S.PLANNED or job.part == WHOLE:  # Under a plan, each split has a result of its own.
        lse, normaliser = _normalise(peak, total, S)
        factor *= normaliser
        tl.store(io.lse + token * (S.KV_HEADS * S.GROUP) + head, lse, live)
        if S.PEAKS:
            tl.store(io.peaks + token * (S.KV_HEADS * S.GROUP) + head, peak * LN2, live)
    else:
        part = _part(io.workspace, tl.program_id(0), job.part, S)
        tl.store(part + rows, peak, live)
        tl.store(part + S.PART_ROWS + rows, total, live)
        record = _record(io.workspace, S)
        tl.store(record + _FIRST_ROW, job.first_row, job.part == CONTINUES)
        tl.store(record + _ROWS, job.rows, job.part == CONTINUES)
        tl.store(record + _KV_HEAD, job.kv_head, job.part == CONTINUES)
    return factor


@triton.jit
def store_output(
    io: Tensors, job: Job, rows: tl.tensor, columns: tl.tensor, values: tl.tensor, S: Spec
) -> None:
    token, head = token_and_head(job.first_row, job.kv_head, rows, S)
    out = io.out + (token * io.out_token_stride + head * io.out_head_stride) * S.OUT_UNIT
    live = (rows < job.rows)[:, None]
    if S.VALUE_DIM < S.VALUE_WIDTH:
        live = live & (columns < S.VALUE_DIM)[None, :]
    if S.OUT_COLUMN != 1:
        columns = columns.to(tl.int64) * S.OUT_COLUMN
    tl.store(out[:, None] + columns[None, :], values, live)


@triton.jit
def in_units(sums: tl.tensor) -> tuple[tl.tensor, tl.tensor]:
    """Float16 sums, and the units that bring each span, the last axis, to the top of its range."""
    AXIS: tl.constexpr = len(sums.shape) - 1
    largest = tl.max(tl.abs(sums), AXIS)
    exponents = tl.maximum((largest.to(tl.int32, bitcast=True) >> 23) - 14, 1)
    inverses = ((254 - exponents) << 23).to(tl.float32, bitcast=True)
    # Beside an infinity the rest would become 0. Let them be NaN, which is noticed.
    units = (exponents << 23).to(tl.float32, bitcast=True) + largest * 0.0
    return (sums * tl.expand_dims(inverses, AXIS)).to(tl.float16), units


@triton.jit
def store_units(
    io: Tensors, job: Job, rows: tl.tensor, spans: tl.tensor, units: tl.tensor, S: Spec
) -> None:
    part = _part(io.workspace, tl.program_id(0), job.part, S)
    tl.store(_units(part, rows, spans, S), units, rows < job.rows)


@triton.jit
def store_part(
    io: Tensors, job: Job, rows: tl.tensor, columns: tl.tensor, sums: tl.tensor, S: Spec
) -> None:
    starts = _sums(_part(io.workspace, tl.program_id(0), job.part, S), rows, S)
    tl.store(starts[:, None] + columns[None, :], sums, (rows < job.rows)[:, None])


class Cut(NamedTuple):
    """A job in ``count`` parts."""

    first_team: tl.tensor
    count: tl.tensor
    first_row: tl.tensor
    rows: tl.tensor
    kv_head: tl.tensor


@triton.jit
def read_cut(results: Results, S: Spec) -> Cut:
    """The job that this program continued. If there was none, it has no rows."""
    record = _record(results.workspace, S)
    first_team = tl.load(record + _FIRST_TEAM)
    count = tl.load(record + _LAST_TEAM) - first_team + 1
    first_row = tl.load(record + _FIRST_ROW)
    kv_head = tl.load(record + _KV_HEAD)
    place = tl.program_id(0) // S.TEAM - first_team - 1
    # Only the place can be negative. With the others in the test, they are all loaded at once.
    rows = tl.where((place | count | first_row | kv_head) >= 0, tl.load(record + _ROWS), 0)
    return Cut(first_team, count, first_row, rows, kv_head)


@triton.jit
def join_parts(
    results: Results, cut: Cut, numbers: tl.tensor, segments: tl.tensor, columns: tl.tensor, S: Spec
) -> None:
    """Each program that continued a job joins an equal portion of it, so none has much to do.

    The last three tensors are the axes of a tile: parts, segments of rows, and a segment's columns.
    """
    SEGMENTS: tl.constexpr = segments.shape[1]
    PER_ROW: tl.constexpr = S.VALUE_WIDTH // columns.shape[2]
    helper = tl.program_id(1) * (cut.count - 1) + tl.program_id(0) // S.TEAM - cut.first_team - 1
    step = (cut.count - 1) * tl.num_programs(1) * SEGMENTS
    for first in range(helper * SEGMENTS, cut.rows * PER_ROW, step):
        segment = (first + segments).to(tl.uint32)
        rows = (segment // PER_ROW).to(tl.int32)
        places = (segment % PER_ROW).to(tl.int32) * columns.shape[2] + columns
        spans = (segment % PER_ROW * S.SPANS // PER_ROW).to(tl.int32)
        live = rows < cut.rows
        total = (rows * 0).to(tl.float32)
        peak = total + float("-inf")
        sums = (places * 0).to(tl.float32)
        for base in range(0, cut.count, numbers.shape[0]):
            programs = (cut.first_team + base + numbers) * S.TEAM + tl.program_id(0) % S.TEAM
            parts = _part(results.workspace, programs, (base + numbers == 0).to(tl.int32), S)
            present = live & (base + numbers < cut.count)
            part_sums = tl.load(_sums(parts, rows, S) + places, present, other=0.0)
            part_units = tl.load(_units(parts, rows, spans, S), present, other=0.0)
            part_peaks = tl.load(parts + rows, present, other=float("-inf"))
            part_totals = tl.load(parts + S.PART_ROWS + rows, present, other=0.0)
            new_peak = tl.maximum(peak, tl.max(part_peaks, 0)[None, :, :])
            shift = tl.where(new_peak == float("-inf"), 0.0, new_peak)
            weights = tl.exp2(part_peaks - shift)
            decay = tl.exp2(peak - shift)
            total = total * decay + tl.sum(weights * part_totals, 0)[None, :, :]
            sums = sums * decay + tl.sum(weights * part_units * part_sums, 0)[None, :, :]
            peak = new_peak

        lse, factor = _normalise(peak, total, S)
        token, head = token_and_head(cut.first_row, cut.kv_head, rows, S)
        at_out = (token * results.out_token_stride + head * results.out_head_stride) * S.OUT_UNIT
        at_out += places.to(tl.int64) * S.OUT_COLUMN
        values = narrow(sums * factor, results.out.dtype.element_ty)
        inside = live
        if S.VALUE_DIM < S.VALUE_WIDTH:
            inside = live & (places < S.VALUE_DIM)
        tl.store(results.out + at_out, values, inside)
        starts_row = live & (segment % PER_ROW == 0)
        tl.store(results.lse + token * (S.KV_HEADS * S.GROUP) + head, lse, starts_row)
        if S.PEAKS:
            tl.store(results.peaks + token * (S.KV_HEADS * S.GROUP) + head, peak * LN2, starts_row)
