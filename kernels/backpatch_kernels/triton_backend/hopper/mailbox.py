# mypy: allow-untyped-decorators
"""Passes each job from the warp group that works it out to those that would wait for it."""

from typing import NamedTuple

from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import mbarrier

from ..schedule import Job
from .common import VECTOR, make_barriers

_JOB_FIELDS = gl.constexpr(len(Job._fields))
_WORDS = gl.constexpr(16)
_WHOLE_IN_EACH_THREAD = gl.constexpr(gl.BlockedLayout([16], [32], [4], [0]))


class Mailbox(NamedTuple):
    words: gl.shared_memory_descriptor
    posted: gl.shared_memory_descriptor
    taken: gl.shared_memory_descriptor


@gluon.jit
def make_mailbox(READERS: gl.constexpr) -> Mailbox:
    words = gl.allocate_shared_memory(gl.int32, [_WORDS], VECTOR)
    return Mailbox(words, make_barriers(1, 1).index(0), make_barriers(1, READERS).index(0))


@gluon.jit
def post_job(
    box: Mailbox, phase: gl.tensor, job: Job, real: gl.tensor, unmapped: gl.tensor
) -> None:
    """One that is not ``real`` marks the end. ``unmapped`` is about the job before this one."""
    places = gl.arange(0, _WORDS, _WHOLE_IN_EACH_THREAD)
    words = gl.where(places == _JOB_FIELDS, real, unmapped).to(gl.int32)
    for place in gl.static_range(_JOB_FIELDS):
        words = gl.where(places == place, job[place].to(gl.int32), words)
    mbarrier.wait(box.taken, phase ^ 1)
    box.words.store(words)
    mbarrier.arrive(box.posted)


@gluon.jit
def _read(box: Mailbox, PLACE: gl.constexpr) -> gl.tensor:
    places = gl.arange(0, _WORDS, _WHOLE_IN_EACH_THREAD)
    return gl.sum(gl.where(places == PLACE, box.words.load(_WHOLE_IN_EACH_THREAD), 0), 0)


@gluon.jit
def await_job(box: Mailbox, phase: gl.tensor) -> tuple[gl.tensor, gl.tensor]:
    """``real`` and ``unmapped``, as they were posted."""
    mbarrier.wait(box.posted, phase)
    return _read(box, _JOB_FIELDS) != 0, _read(box, _JOB_FIELDS + 1) != 0


@gluon.jit
def collect_job(box: Mailbox) -> Job:
    fields: gl.tuple = ()
    for place in gl.static_range(_JOB_FIELDS - 1):
        fields += (_read(box, place),)
    fields += (_read(box, _JOB_FIELDS - 1) != 0,)  # Job.leads is a flag.
    job = Job(*fields)
    mbarrier.arrive(box.taken)
    return job
