import pytest

from flashinfer_harness.ptx import PtxError, parse_kernel
from tests.release_matrix.ptx_snippets import run, words


def test_threads_loop_on_their_own():
    body = """
        mov.u32 %r1, 0;
    AGAIN:
        add.s32 %r1, %r1, 10;
        add.s32 %r2, %r2, 1;
        setp.le.u32 %p1, %r2, %thread;
        @%p1 bra AGAIN;
        st.global.u32 [%row], %r1;
    """
    assert run(body, words(3)).tolist() == [[10], [20], [30]]


def test_a_warp_instruction_waits_for_lanes_that_took_a_detour():
    body = """
        setp.ne.s32 %p1, %thread, 1;
        @!%p1 bra DETOUR;
    BACK:
        shfl.sync.idx.b32 %r2, %r1, 1, 31, -1;
        st.global.u32 [%row], %r2;
        ret;
    DETOUR:
        mov.u32 %r1, 7;
        bra.uni BACK;
    """
    assert (run(body, words(32)) == 7).all()


def test_inline_assembly_may_reuse_a_label():
    skip = "{ bra DONE; trap; DONE: add.s32 %r1, %r1, 1; }"
    assert run(f"{skip} {skip} st.global.u32 [%row], %r1;", words(1)).item() == 2


@pytest.mark.parametrize(
    ("setup", "wait", "signal"),
    [
        ("", "bar.sync 0;", "barrier.sync 0;"),
        ("", "bar.sync 3, 64;", "bar.arrive 3, 64;"),
        (
            "mbarrier.init.shared::cta.b64 [smem+8], 32;",
            "SPIN: mbarrier.try_wait.parity.shared::cta.b64 %p2, [smem+8], 0; @!%p2 bra SPIN;",
            "mbarrier.arrive.shared::cta.b64 _, [smem+8];",
        ),
    ],
    ids=["barrier", "named barrier", "mbarrier"],
)
def test_a_consumer_waits_for_its_own_blocks_producer(setup, wait, signal):
    """The consumer's code comes first, so it would run first if it did not wait."""
    body = f"""
        {setup}
        setp.ge.u32 %p1, %tid.x, 32;
        @%p1 bra PRODUCE;
        {wait}
        ld.shared.u32 %r1, [smem];
        st.global.u32 [%row], %r1;
        ret;
    PRODUCE:
        add.s32 %r1, %ctaid.x, 5;
        st.shared.u32 [smem], %r1;
        {signal}
    """
    assert run(body, words(128), blocks=2)[::32, 0].tolist() == [5, 0, 6, 0]


def test_a_block_that_spins_lets_another_run():
    body = """
        setp.eq.s32 %p1, %ctaid.x, 1;
        @%p1 bra SIGNAL;
    SPIN:
        ld.acquire.gpu.u32 %r1, [%data+4];
        setp.eq.s32 %p2, %r1, 0;
        @%p2 bra SPIN;
        st.global.u32 [%row], %r1;
        ret;
    SIGNAL:
        st.global.u32 [%row], 9;
    """
    assert run(body, words(2), blocks=2).tolist() == [[9], [9]]


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("popc.b32 %r1, %r2;", "not modelled: popc.b32 %r1, %r2"),
        ("add.sat.s32 %r1, 1, 1;", "not modelled: add.sat.s32"),
        ("mul.rz.f32 %f1, %f2, %f3;", "not modelled: mul.rz.f32"),
        ("cp.async.mbarrier.arrive.noinc.shared.b64 [smem];", "not modelled: cp.async"),
        ("mov.u32 %r1, %clock;", "operand %clock is not modelled"),
        (".shared .b32 fixed[4];", "directive is not modelled"),
        ("cp.async.cg.shared.global [smem], [%data], 16, 8;", "partial copy"),
        ("shfl.sync.idx.b32 %r1, %r2, 0, 0x101F, -1;", "part of a warp"),
        ("setp.eq.s32 %p1, %thread, 0; @%p1 elect.sync %r1|%p2, -1;", "part of a warp"),
        ("mapa.shared::cluster.u32 %r1, smem, 1;", "more than one block"),
        ("mbarrier.arrive.shared.b64 _, [smem];", "no mbarrier was initialised"),
        ("bra NOWHERE;", "no such label"),
        ("trap;", "trapped"),
        ("bar.sync 1, 64;", "deadlock"),
        ("SPIN: bra SPIN;", "has not ended"),
    ],
)
def test_the_run_stops_and_says_why(body, message):
    with pytest.raises(PtxError, match=message):
        run(body, words(32))


@pytest.mark.parametrize(
    ("module", "message"),
    [("", "no kernel named k"), (".entry k(.param .u64 a, .param .u64 b) {}", "only structs")],
)
def test_an_unusable_kernel_is_refused(module, message):
    with pytest.raises(PtxError, match=message):
        parse_kernel(module, "k")
