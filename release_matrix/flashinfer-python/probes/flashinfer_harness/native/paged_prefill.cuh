// Stands in for the JIT's lists of prefill kernels to instantiate. With the templates in view, the
// bindings instantiate only what they call; and ragged prefill, which has another loader, is left out.
#pragma once
#define BatchPrefillWithRaggedKVCacheDispatched UnusedRaggedPrefill
#include <flashinfer/attention/hopper/prefill_sm90.cuh>
#undef BatchPrefillWithRaggedKVCacheDispatched

namespace flashinfer {
template <uint32_t, uint32_t, MaskMode, bool, bool, typename, typename Params>
cudaError_t BatchPrefillWithRaggedKVCacheDispatched(Params&, cudaStream_t) {
  return cudaErrorNotSupported;
}
}  // namespace flashinfer
