// Fills the rows of a tile that lie past the end of a request.
//
// Their weights are 0, but 0 x NaN is NaN, so they must not keep what shared memory held before.
#ifndef BACKPATCH_ZERO_FILL_CUH_
#define BACKPATCH_ZERO_FILL_CUH_

#include <cute/arch/copy_sm80.hpp>
#include <cute/tensor.hpp>

namespace backpatch {

// Zero each 16-byte piece of `tile` that copy_if skips, given the same predicate.
//
// These are asynchronous copies of no bytes from `any_global`, so the loader's barrier covers them.
// A zero-filling atom in copy_if would also look up each skipped row, past the end of the page list.
template <typename Predicate, typename Tile>
__device__ __forceinline__ void zero_skipped(const Predicate& is_loaded, Tile& tile,
                                             const void* any_global) {
  using Piece = cute::uint128_t;
  auto pieces = cute::recast<Piece>(tile);
#pragma unroll
  for (int i = 0; i < cute::size<1>(pieces); ++i) {
    if (!is_loaded(i)) {
      cute::SM80_CP_ASYNC_CACHEGLOBAL_ZFILL<Piece>::copy(*static_cast<const Piece*>(any_global),
                                                         pieces(0, i), false);
    }
  }
}

}  // namespace backpatch

#endif  // BACKPATCH_ZERO_FILL_CUH_
