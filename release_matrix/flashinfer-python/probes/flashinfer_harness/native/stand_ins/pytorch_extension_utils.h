// Stands in for the release's header of this name, and so for torch's C++ API. It gives the
// bindings just enough to compile, and lets extension.py call whatever they register.
#pragma once
#include <cuda_runtime.h>

#include <cstdint>
#include <optional>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace at {
// Also carries a number, so that every argument has one type. Mirrored by _Argument.
struct Tensor {
  void* data;
  int64_t sizes[4], strides[4], item_size;
  double number;

  void* data_ptr() const { return data; }
  template <typename T>
  T* data_ptr() const { return static_cast<T*>(data); }
  int64_t size(int axis) const { return sizes[axis]; }
  int64_t stride(int axis) const { return strides[axis]; }
  int64_t element_size() const { return item_size; }
  int device() const { return 0; }
  int scalar_type() const { return 0; }
};
}  // namespace at

namespace c10::cuda {
struct OptionalCUDAGuard {
  explicit OptionalCUDAGuard(int) {}
};
inline cudaStream_t getCurrentCUDAStream() { return nullptr; }
}  // namespace c10::cuda

#define TORCH_CHECK(condition, ...) \
  if (!(condition)) throw std::runtime_error("TORCH_CHECK failed: " #condition)

namespace stand_in {

using Integers = std::vector<int64_t>;

template <typename T>
T unpack(const at::Tensor& argument) {
  if constexpr (std::is_arithmetic_v<T>) {
    return static_cast<T>(argument.number);
  } else if constexpr (std::is_same_v<T, Integers>) {
    const auto* first = static_cast<const int64_t*>(argument.data);
    return Integers(first, first + argument.size(0));
  } else if constexpr (std::is_same_v<T, at::Tensor>) {
    return argument;
  } else {
    return argument.data ? T(argument) : std::nullopt;
  }
}

// The tensor is valid until the next call.
static at::Tensor pack(const Integers& values) {
  static Integers kept;
  kept = values;
  return {kept.data(), {static_cast<int64_t>(kept.size())}};
}
static at::Tensor pack(const at::Tensor& tensor) { return tensor; }

template <typename Result, typename... Parameters, size_t... I>
at::Tensor call(Result (*function)(Parameters...), const at::Tensor* arguments,
                std::index_sequence<I...>) {
  if constexpr (std::is_void_v<Result>) {
    function(unpack<Parameters>(arguments[I])...);
    return {};
  } else {
    return pack(function(unpack<Parameters>(arguments[I])...));
  }
}

// Plays a torch library or a pybind11 module: of all that is defined, it calls the one named.
struct Call {
  std::string name;
  const at::Tensor* arguments;
  size_t count;
  std::optional<at::Tensor> result;

  template <typename Result, typename... Parameters>
  void def(const char* defined, Result (*function)(Parameters...), const char* = "") {
    if (name != defined) return;
    TORCH_CHECK(count == sizeof...(Parameters));
    result = call(function, arguments, std::index_sequence_for<Parameters...>());
  }
};

}  // namespace stand_in

static void define_functions(stand_in::Call&);
#define TORCH_LIBRARY_FRAGMENT(name, module) static void define_functions(stand_in::Call& module)
#define PYBIND11_MODULE TORCH_LIBRARY_FRAGMENT

// Returns an error message, or null.
extern "C" const char* call_function(const char* name, const at::Tensor* arguments, size_t count,
                                     at::Tensor* result) {
  static std::string message;
  try {
    stand_in::Call call{name, arguments, count};
    define_functions(call);
    *result = call.result.value();
    return nullptr;
  } catch (const std::exception& error) {
    message = error.what();
    return message.c_str();
  }
}
