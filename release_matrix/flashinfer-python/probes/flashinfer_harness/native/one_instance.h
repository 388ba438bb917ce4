// Narrows the bindings to the causal kernel and the usual scheduler. Each other choice is one more
// instance of the same template, with the same loader, and takes as long to compile.
#pragma once
#include <flashinfer/utils.cuh>
#include <pytorch_extension_utils.h>

#undef DISPATCH_MASK_MODE
#define DISPATCH_MASK_MODE(mode, MODE, ...)    \
  TORCH_CHECK(mode == MaskMode::kCausal);      \
  constexpr MaskMode MODE = MaskMode::kCausal; \
  __VA_ARGS__

#undef DISPATCH_BOOL
#define DISPATCH_BOOL(value, VALUE, ...) \
  TORCH_CHECK(!value);                   \
  constexpr bool VALUE = false;          \
  __VA_ARGS__()
