import numpy as np
import pytest

from tests.release_matrix.ptx_snippets import run, words

ONE, TWO, THREE, HALF, NAN = 0x3F800000, 0x40000000, 0x40400000, 0x3F000000, 0x7FC00000


def f32(*values):
    return ", ".join(f"0f{value:08X}" for value in values)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("add.s32 %r1, 2147483647, 1;", 0x80000000),
        ("sub.s32 %r1, 1, 2;", 0xFFFFFFFF),
        ("neg.s32 %r1, 5;", 0xFFFFFFFB),
        ("min.s32 %r1, -1, 1;", 0xFFFFFFFF),
        ("min.u32 %r1, -1, 1;", 1),
        ("mad.lo.s32 %r1, 65536, 65537, 3;", 0x10003),
        ("mul.hi.u32 %r1, -1, 16;", 15),
        ("mul.hi.s32 %r1, -1, 16;", 0xFFFFFFFF),
        ("mul.wide.s32 %rd1, -2, 3; mov.b64 {%r2, %r1}, %rd1;", 0xFFFFFFFF),
        ("mul.wide.u32 %rd1, -2, 3; mov.b64 {%r2, %r1}, %rd1;", 2),
        ("shr.u32 %r1, -16, 2;", 0x3FFFFFFC),
        ("shr.s32 %r1, -16, 2;", 0xFFFFFFFC),
        ("shr.s32 %r1, -16, 256;", 0xFFFFFFFF),
        ("shl.b32 %r1, 3, 31;", 0x80000000),
        ("shl.b32 %r1, 1, 32;", 0),
        ("not.b32 %r2, 0xF0; xor.b32 %r1, %r2, 0xFF;", 0xFFFFFFF0),
        ("bfi.b32 %r1, 0xFA, 0x1111, 4, 4;", 0x11A1),
        ("bfi.b64 %rd1, 7, 9, 32, 32; mov.b64 {%r2, %r1}, %rd1;", 7),
        ("mov.b32 %r1, {0x1234, 0xABCD};", 0xABCD1234),
        ("mov.s32 %r2, -1; cvt.u64.u32 %rd1, %r2; mov.b64 {%r2, %r1}, %rd1;", 0),
        ("cvt.s64.s32 %rd1, -1; mov.b64 {%r2, %r1}, %rd1;", 0xFFFFFFFF),
        (f"fma.rn.ftz.f32 %r1, {f32(TWO, ONE, ONE)};", THREE),
        # (1 + 2^-12)^2 - (1 + 2^-11) is 2^-24 only if the product is not rounded first.
        (f"fma.rn.f32 %r1, {f32(0x3F800800, 0x3F800800, 0xBF801000)};", 0x33800000),
        (f"max.ftz.f32 %r1, {f32(NAN, TWO)};", TWO),
        (f"ex2.approx.ftz.f32 %r1, {f32(ONE)};", TWO),
        (f"lg2.approx.ftz.f32 %r1, {f32(TWO)};", ONE),
        (f"rcp.approx.ftz.f32 %r1, {f32(TWO)};", HALF),
        (f"div.approx.ftz.f32 %r1, {f32(ONE, TWO)};", HALF),
        (f"cvt.rn.f16x2.f32 %r1, {f32(TWO, ONE)};", 0x40003C00),
        ("{.reg .f16 low,high; mov.b32 {low,high},0x40003C00; cvt.f32.f16 %r1, high;}", TWO),
    ],
)
def test_result(body, expected):
    assert run(f"{body} st.global.u32 [%row], %r1;", words(1)).item() == expected


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        ("lt.s32 %p1, -1, 0", True),
        ("lt.u32 %p1, -1, 0", False),
        ("ge.u32 %p1, 4, 4", True),
        ("gt.u32 %p1, 4, 4", False),
        ("ne.b32 %p1, 4, 5", True),
        (f"ne.f32 %p1, {f32(NAN, ONE)}", False),
        (f"neu.ftz.f32 %p1, {f32(NAN, ONE)}", True),
    ],
)
def test_comparison(comparison, expected):
    body = f"setp.{comparison}; selp.u32 %r1, 1, 0, %p1; st.global.u32 [%row], %r1;"
    assert run(body, words(1)).item() == expected


def test_zero_times_nan_is_nan():
    body = f"mul.ftz.f32 %f1, {f32(0, NAN)}; st.global.f32 [%row], %f1;"
    assert np.isnan(run(body, words(1)).view(np.float32)).all()
