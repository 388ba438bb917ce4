// Lets one GPU run the tiles of smaller ones: a launcher sees at most BACKPATCH_SHARED_KIB of
// shared memory on a multiprocessor. Nothing else changes.
#pragma once
#include <cuda_runtime.h>

#include <cstdlib>

inline cudaError_t limited_attribute(int* value, cudaDeviceAttr attribute, int device) {
  const cudaError_t status = cudaDeviceGetAttribute(value, attribute, device);
  const char* kib = std::getenv("BACKPATCH_SHARED_KIB");
  if (kib && attribute == cudaDevAttrMaxSharedMemoryPerMultiprocessor) {
    const int limit = std::atoi(kib) << 10;
    if (limit < *value) *value = limit;
  }
  return status;
}
#define cudaDeviceGetAttribute limited_attribute
