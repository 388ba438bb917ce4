import numpy as np
import pytest

from flashinfer_harness.ptx import PtxError
from tests.release_matrix.ptx_snippets import ADDRESS, run, words

COPY_BACK = """
    ld.shared.v4.u32 {%r1, %r2, %r3, %r4}, [%shared];
    st.global.v4.u32 [%row], {%r1, %r2, %r3, %r4};
"""


@pytest.mark.parametrize(
    ("copy", "masked"),
    [
        ("selp.b32 %r1, 16, 0, %p1; cp.async.cg.shared.global [%shared], [%rd1], 16, %r1;", 0),
        ("@%p1 cp.async.cg.shared.global [%shared], [%rd1], 16;", 0xFFFFFFFF),
    ],
    ids=["zero-filled", "skipped"],
)
def test_a_masked_copy_reads_nothing(copy, masked):
    body = f"setp.eq.s32 %p1, %thread, 0; selp.b64 %rd1, %row, 0, %p1; {copy} {COPY_BACK}"
    assert run(body, words(2, 4) + 7, shared_fill=0xFF).tolist() == [[7] * 4, [masked] * 4]


def test_a_signed_load_extends_its_sign():
    body = "ld.global.s32 %rd1, [%row]; st.global.u64 [%row], %rd1;"
    assert run(body, np.array([[-2, 0]], np.int32)).tolist() == [[-2, -1]]


def test_each_block_has_its_own_shared_memory_and_each_thread_its_own_local():
    body = """
        st.shared.u32 [smem], %ctaid.x;
        st.local.u32 [depot+4], %thread;
        ld.shared.u32 %r1, [smem];
        ld.local.u32 %r2, [depot+4];
        st.global.v2.u32 [%row], {%r1, %r2};
    """
    assert run(body, words(4, 2), blocks=2).tolist() == [[0, 0], [0, 1], [1, 2], [1, 3]]


def test_one_generic_load_reaches_different_spaces():
    body = """
        st.shared.u32 [smem], 5;
        cvta.shared.u64 %rd1, smem;
        setp.eq.s32 %p1, %thread, 0;
        selp.b64 %rd2, %rd1, %row, %p1;
        ld.u32 %r1, [%rd2];
        st.global.u32 [%row], %r1;
    """
    assert run(body, words(2) + 9).tolist() == [[5], [9]]


def test_atomics_take_effect_one_by_one():
    body = "atom.add.release.gpu.u32 %r1, [%data], 1; st.global.u32 [%row+4], %r1;"
    assert run(body, words(3, 2)).tolist() == [[3, 0], [0, 1], [0, 2]]


@pytest.mark.parametrize(
    ("shuffle", "expected"),
    [
        ("bfly.b32 %r1, %thread, 2", [thread ^ 2 for thread in range(64)]),
        ("idx.b32 %r1|%p1, %thread, 3", [3] * 32 + [35] * 32),
    ],
)
def test_shuffles_stay_in_their_warp(shuffle, expected):
    body = f"shfl.sync.{shuffle}, 31, -1; st.global.u32 [%row], %r1;"
    assert run(body, words(64))[:, 0].tolist() == expected


def test_one_lane_of_each_warp_is_elected():
    body = "elect.sync %r1|%p1, -1; @%p1 st.global.u32 [%row], 1;"
    assert run(body, words(64)).reshape(2, 32).sum(axis=1).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("ld.global.u32 %r1, [%row+4];", "outside global memory"),
        ("st.global.u32 [%row+-4], 0;", "outside global memory"),
        ("ld.shared.u32 %r1, [%shared+4];", "outside shared memory"),
        ("ld.param.u64 %rd1, [arguments+8];", "outside param memory"),
        ("ld.global.v2.u32 {%r1, %r2}, [%row];", "misaligned"),
    ],
)
def test_a_bad_access_stops_the_run(body, message):
    with pytest.raises(PtxError, match=message):
        run(body, words(2))


def test_a_bulk_copy_swizzles_its_box_and_fills_what_lies_outside_with_zeros():
    """The box is 8 rows of 64 values, from row 2 of a tensor of 5. Its map is in the last row."""
    data = np.zeros((16, 64), np.uint16)
    data[:5] = np.arange(1, 5 * 64 + 1).reshape(5, 64)
    data[15].view(np.uint64)[:10] = [ADDRESS, 64, 5, 1, 2, 128, 0, 64, 8, 1]
    body = """
        setp.eq.s32 %p1, %thread, 0;
        add.s64 %rd1, %data, 1920;
        @%p1 mbarrier.init.shared.b64 [smem+1024], 1;
        @%p1 mbarrier.arrive.expect_tx.shared::cta.b64 _, [smem+1024], 1024;
        mbarrier.try_wait.parity.shared.b64 %p2, [smem+1024], 0;
        @%p2 trap;
        @%p1 cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes
            [smem], [%rd1, {0, 2, 0}], [smem+1024];
        mbarrier.try_wait.parity.shared.b64 %p2, [smem+1024], 0;
        @!%p2 trap;
        ld.shared.u32 %r1, [%shared];
        st.global.u32 [%row], %r1;
    """
    # Row r starts with its r-th piece of 8 values.
    firsts = [data[2, 0], data[3, 8], data[4, 16], 0, 0, 0, 0, 0]
    assert run(body, data, shared_fill=0xFF)[:8, 0].tolist() == firsts
