"""Layouts are spelt out element by element here, apart from the executor's reshapes."""

import numpy as np
import pytest

from tests.release_matrix.ptx_snippets import run

FOUR = "{%r1, %r2, %r3, %r4}"


def integers(*shape):
    """Small whole numbers, whose products and sums are exact."""
    return np.random.default_rng(sum(shape)).integers(-8, 8, shape).astype(np.float16)


def fragment(matrix, lane, offsets):
    """A lane's pairs: each starts at (lane / 4, 2 * (lane % 4)) plus one of the offsets."""
    row, column = lane // 4, lane % 4 * 2
    return [matrix[row + down, column + across + i] for down, across in offsets for i in (0, 1)]


@pytest.mark.parametrize("trans", ["", ".trans"])
def test_ldmatrix(trans):
    rows = integers(32, 8)
    body = f"""
        cp.async.cg.shared.global [%shared], [%row], 16;
        ldmatrix.sync.aligned.m8n8.x4{trans}.shared.b16 {FOUR}, [%shared];
        st.global.v4.u32 [%row], {FOUR};
    """
    tiles = [tile.T if trans else tile for tile in rows.reshape(4, 8, 8)]
    expected = [[fragment(tile, lane, [(0, 0)]) for tile in tiles] for lane in range(32)]
    assert run(body, rows).reshape(32, 4, 2).tolist() == expected


def test_stmatrix_undoes_ldmatrix():
    fragments = integers(64, 8)
    body = f"""
        ld.global.v4.u32 {FOUR}, [%row];
        stmatrix.sync.aligned.m8n8.x4.shared.b16 [%shared], {FOUR};
        ldmatrix.sync.aligned.m8n8.x4.shared.b16 {{%r5, %r6, %r7, %r8}}, [%shared];
        st.global.v4.u32 [%row], {{%r5, %r6, %r7, %r8}};
    """
    assert (run(body, fragments) == fragments).all()


def test_mma_and_its_zero_times_nan():
    a, b = integers(16, 16), integers(16, 8)
    a[:, 3], b[3, 5] = 0, np.nan
    rows = [
        fragment(a, lane, [(0, 0), (8, 0), (0, 8), (8, 8)])
        + fragment(b.T, lane, [(0, 0), (0, 8)])
        + [0] * 4
        for lane in range(32)
    ]
    body = f"""
        ld.global.v4.u32 {FOUR}, [%row];
        ld.global.v2.u32 {{%r5, %r6}}, [%row+16];
        mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32
            {{%f1, %f2, %f3, %f4}}, {FOUR}, {{%r5, %r6}}, {{0f3F800000, 0., 0., 0.}};
        st.global.v4.f32 [%row], {{%f1, %f2, %f3, %f4}};
    """
    result = run(body, np.array(rows, np.float16)).view(np.float32)[:, :4]
    product = (a[:, :, None] * b).sum(axis=1)
    expected = np.array([fragment(product, lane, [(0, 0), (8, 0)]) for lane in range(32)])
    np.testing.assert_array_equal(result, expected + np.array([1, 0, 0, 0]))
    assert np.isnan(result).sum() == 16


def place(shared, start, matrix, swizzle, stride):
    """Lines of `swizzle` bytes in groups of 8, their 16-byte chunks permuted by the address."""
    for (line, index), value in np.ndenumerate(matrix):
        offset = line // 8 * stride + line % 8 * swizzle + 2 * index
        chunk = offset // 16 ^ offset // 128 % (swizzle // 16)
        shared[(start + 16 * chunk) // 2 + index % 8] = value


@pytest.mark.parametrize("accumulate", [0, 1])
@pytest.mark.parametrize("transposed", [0, 1])
@pytest.mark.parametrize(("swizzle", "mode"), [(128, 1), (64, 2), (32, 3)])
def test_wgmma(swizzle, mode, transposed, accumulate):
    a, b = integers(64, 16), integers(16, 8)
    shared = np.full(128 * 64, np.nan, np.float16)
    place(shared, 0, a, swizzle, stride=1024)
    place(shared, 8192, b if transposed else b.T, swizzle, stride=1024)
    descriptor = mode << 62 | 1024 // 16 << 32
    body = "".join(
        f"cp.async.cg.shared.global [%shared+{i}], [%row+{i}], 16;" for i in range(0, 128, 16)
    )
    body += "".join(f"mov.f32 %f{i}, 0f3F800000;" for i in range(1, 5))
    body += f"""
        wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {{%f1, %f2, %f3, %f4}},
            {descriptor}, {descriptor | 8192 // 16}, {accumulate}, 1, 1, 0, {transposed};
        st.global.v4.f32 [%row], {{%f1, %f2, %f3, %f4}};
    """
    product = (a[:, :, None] * b).sum(axis=1) + accumulate
    expected = [
        fragment(product[thread // 32 * 16 :], thread % 32, [(0, 0), (8, 0)])
        for thread in range(128)
    ]
    assert run(body, shared.reshape(128, 64)).view(np.float32)[:, :4].tolist() == expected
