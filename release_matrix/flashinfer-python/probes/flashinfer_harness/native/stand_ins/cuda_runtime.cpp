// Stands in for the CUDA runtime. Device memory is host memory, and a launch calls extension.py.
#include <cstdint>
#include <cstring>

namespace {

struct Dim3 {
  unsigned x, y, z;
};

constexpr int kSuccess = 0, kNotSupported = 801;
constexpr int kMultiprocessorCount = 16, kSharedBytesPerMultiprocessor = 81;

// Filled by the compiled code's static constructors, so it cannot need one of its own.
struct Kernel {
  const void* handle;
  const char* name;
  Kernel* next;
}* kernels;

}  // namespace

extern "C" {

int multiprocessors, shared_bytes_per_multiprocessor;
void (*on_launch)(const char* kernel, const Dim3* grid, const Dim3* block, void** parameters,
                  size_t shared_bytes);

int cudaGetDevice(int* device) {
  *device = 0;
  return kSuccess;
}

int cudaDeviceGetAttribute(int* value, int attribute, int) {
  switch (attribute) {
    case kMultiprocessorCount:
      *value = multiprocessors;
      return kSuccess;
    case kSharedBytesPerMultiprocessor:
      *value = shared_bytes_per_multiprocessor;
      return kSuccess;
    default:
      return kNotSupported;
  }
}

int cudaMemcpyAsync(void* target, const void* source, size_t size, int, void*) {
  std::memcpy(target, source, size);
  return kSuccess;
}

int cudaLaunchKernel(const void* handle, Dim3 grid, Dim3 block, void** arguments,
                     size_t shared_bytes, void*) {
  for (const Kernel* kernel = kernels; kernel; kernel = kernel->next) {
    if (kernel->handle == handle) {
      on_launch(kernel->name, &grid, &block, arguments, shared_bytes);
      return kSuccess;
    }
  }
  return kNotSupported;
}

int cudaLaunchCooperativeKernel(const void* handle, Dim3 grid, Dim3 block, void** arguments,
                                size_t shared_bytes, void* stream) {
  return cudaLaunchKernel(handle, grid, block, arguments, shared_bytes, stream);
}

// The driver's descriptor is opaque. This one is read by ptx/tensor_maps.py.
int cuTensorMapEncodeTiled(uint64_t* map, int type, unsigned rank, void* address,
                           const uint64_t* sizes, const uint64_t* strides, const uint32_t* box,
                           const uint32_t* steps, int interleave, int swizzle, int, int nan_fill) {
  constexpr int kFloat16 = 6, kSwizzle128 = 3;
  if (type != kFloat16 || rank != 3 || interleave || swizzle != kSwizzle128 || nan_fill) {
    return kNotSupported;
  }
  map[0] = reinterpret_cast<uint64_t>(address);
  for (unsigned axis = 0; axis < rank; ++axis) {
    if (steps[axis] != 1) return kNotSupported;
    map[1 + axis] = sizes[axis];
    map[4 + axis] = axis ? strides[axis - 1] : 2;
    map[7 + axis] = box[axis];
  }
  return kSuccess;
}

int cudaGetLastError() { return kSuccess; }
int cudaFuncSetAttribute(const void*, int, int) { return kSuccess; }
const char* cudaGetErrorString(int) { return "not supported by the stand-in for the CUDA runtime"; }

// What nvcc's generated code calls. Only the names of the kernels matter here.
void __cudaRegisterFunction(void**, const void* handle, char*, const char* name) {
  kernels = new Kernel{handle, name, kernels};
}
void** __cudaRegisterFatBinary() { return nullptr; }
void __cudaRegisterFatBinaryEnd() {}
void __cudaUnregisterFatBinary() {}
void __cudaRegisterVar() {}
int __cudaInitModule() { return kNotSupported; }
int __cudaGetKernel() { return kNotSupported; }
int __cudaLaunchKernel() { return kNotSupported; }
int __cudaPopCallConfiguration() { return kNotSupported; }
}
