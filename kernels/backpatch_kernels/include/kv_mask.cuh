// Which slots of a paged KV cache a request may read.
//
// A request's last page ends in slots that it never wrote. They hold whatever the page's previous
// owner left, possibly NaN. Masking their logits is not enough where the same rows serve as values,
// since 0 x NaN is NaN: they must reach shared memory as zeros.
//
// A position counts tokens along the batch's page list: entry * page size + offset in that page.
#ifndef BACKPATCH_KV_MASK_CUH_
#define BACKPATCH_KV_MASK_CUH_

#include <cstdint>

namespace backpatch {

// Below no bound, so a loader that tests `entry < bound` fills the row with zeros.
constexpr uint32_t kNoEntry = UINT32_MAX;

// The position just past a request's last token. An empty request gets 0: kernels still load one
// tile for it, which lies before its first position and belongs to its neighbour.
__host__ __device__ constexpr uint32_t kv_bound(uint32_t first_entry, uint32_t page_size,
                                                uint32_t kv_len) {
  return kv_len == 0 ? 0 : first_entry * page_size + kv_len;
}

// `entry` if the request owns the token at `offset` in that page, else kNoEntry.
__host__ __device__ constexpr uint32_t owned_entry(uint32_t entry, uint32_t offset,
                                                   uint32_t page_size, uint32_t bound) {
  return entry * page_size + offset < bound ? entry : kNoEntry;
}

}  // namespace backpatch

#endif  // BACKPATCH_KV_MASK_CUH_
