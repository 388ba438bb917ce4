# mypy: allow-untyped-decorators
"""Steps of the online softmax, on scores as the tensor cores leave them.

Finding each tile's largest logit costs nearly as much as its exponentials. So most kernels weigh a
tile against the peak that they have, and look for a new one only if ``any_too_heavy``.
"""

from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from ..addressing import first_seen, last_seen
from ..arguments import Batch, Spec
from ..schedule import Job

# Four values for each of 64 rows of a product: one for each of the threads that share the row.
QUADS = gl.constexpr(
    gl.DistributedLinearLayout(
        [[8, 0]], [[0, 1], [0, 2], [1, 0], [2, 0], [4, 0]], [[16, 0], [32, 0]], [], [64, 4]
    )
)
# A quarter of the largest float16.
_HEAVIEST = gl.constexpr(2.0**14)


@gluon.jit
def _finish_first(never_negative: gl.tensor) -> None:
    """Make ptxas finish these values before it goes on, by a branch on them that is never taken."""
    BRANCH: gl.constexpr = """{
        .reg .pred negative;
        setp.lt.f32 negative, $2, 0.0;
        setp.lt.or.f32 negative, $3, 0.0, negative;
        vote.sync.any.pred negative, negative, -1;
        @!negative bra.uni done;
        again: nanosleep.u32 1;
        @negative bra.uni again;
        done:
    } // $0 $1"""
    gl.inline_asm_elementwise(BRANCH, "=r,=r,r,r", [never_negative], gl.int32, False, 2)


@gluon.jit
def hide_unseen(
    batch: Batch, job: Job, rows: gl.tensor, first_key: gl.tensor, scores: gl.tensor, S: Spec
) -> gl.tensor:
    """Mask a dense job's tile. Most tiles lie within what every row sees, and skip this."""
    columns = gl.arange(0, S.KEYS, gl.SliceLayout(0, scores.type.layout))[None, :]
    # Each thread's columns differ from its first by constants, so each comparison is with one.
    own = columns & 6
    ends = first_key + S.KEYS - 1 > last_seen(batch, job, 0, S)
    begins = False if S.MLA else first_key < first_seen(batch, job, job.rows - 1, S)
    if ends | begins:
        last = (last_seen(batch, job, rows, S) - first_key)[:, None]
        scores = gl.where((columns & ~6) <= last - own, scores, float("-inf"))
        if begins:
            first = (first_seen(batch, job, rows, S) - first_key)[:, None]
            scores = gl.where((columns & ~6) >= first - own, scores, float("-inf"))
    return scores


@gluon.jit
def weigh(
    scores: gl.tensor,
    factor: gl.tensor,
    peak: gl.tensor,
    totals: gl.tensor,
    SLACK: gl.constexpr,
) -> tuple[gl.tensor, ...]:
    """A tile's weights, the decay of what came before, the new peak and the new ``totals``.

    The peak stays unless a logit passes it by ``SLACK``, so that most decays are exactly 1.
    ``totals`` is ``[rows, 4]``: each thread keeps its own sum, and they meet only at the end.
    """
    # By halves, as one long chain of maxima or sums would leave a lone warp waiting on each step.
    tops = scores
    for _ in gl.static_range(3 if scores.shape[1] == 64 else 4):
        tops = gl.max(tops.reshape([64, 2, tops.shape[1] // 2]), 1)
    top = gl.convert_layout(gl.max(tops, 1), peak.type.layout, True) * factor
    new_peak = gl.maximum(top, peak) if SLACK == 0 else gl.where(top > peak + SLACK, top, peak)
    # A row may have seen no key yet, and -inf minus -inf is NaN.
    shift = gl.where(new_peak == float("-inf"), 0.0, new_peak)
    decay = gl.exp2(peak - shift)
    _finish_first(decay)  # So a thread's two rows wait for their shuffles together.
    weights = gl.exp2(scores * factor - shift[:, None])
    faded = totals * gl.convert_layout(decay, gl.SliceLayout(1, QUADS), True)[:, None]
    return weights, decay, new_peak, faded + sum_in_threads(weights)


@gluon.jit
def sum_in_threads(weights: gl.tensor) -> gl.tensor:
    sums = gl.sum(weights.reshape([64, weights.shape[1] // 16, 16]), 1)
    sums = gl.sum(gl.sum(sums.reshape([64, 2, 4, 2]), 3), 1)
    return gl.convert_layout(sums, QUADS, assert_trivial=True)


@gluon.jit
def any_too_heavy(sums: gl.tensor, votes: gl.shared_memory_descriptor) -> gl.tensor:
    """Whether any thread of the warp group has a sum of weights that is too large, or NaN.

    A row that has no peak yet always does.
    """
    heavy = (~(sums <= _HEAVIEST)).to(gl.int32).reshape([4, 16 * sums.shape[1]])
    votes.store(gl.max(heavy, 1))
    return gl.max(votes.load(gl.BlockedLayout([4], [32], [4], [0])), 0) != 0


@gluon.jit
def zero_totals() -> gl.tensor:
    return gl.zeros([64, 4], gl.float32, QUADS)
