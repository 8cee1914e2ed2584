#include "core/launch/driver.h"

#include <map>
#include <mutex>

#include "core/base/fail.h"

namespace warptune::launch {
namespace {

std::string describe_result(const SharedLibrary& library, CUresult result) {
  const char* text = nullptr;
  library.function<decltype(cuGetErrorString)>("cuGetErrorString")(result, &text);
  return text == nullptr ? fmt::format("error {}", static_cast<int>(result)) : text;
}

Code code_of(CUresult result) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return Code::kResourceExhausted;
  return result == CUDA_ERROR_NO_BINARY_FOR_GPU ? Code::kFailedPrecondition : Code::kInternal;
}

std::string_view remedy_for(CUresult result) {
  if (result == CUDA_ERROR_OUT_OF_MEMORY) return "; free some of the GPU's memory, or use a smaller problem";
  if (result == CUDA_ERROR_INVALID_IMAGE) return "; if the driver is older than 580, the server must use NVRTC 12";
  return result == CUDA_ERROR_NO_BINARY_FOR_GPU ? "; look the problem up for this GPU's device name" : "";
}

/// Retained once and for good, since kernels and workspaces stay loaded in it.
CUcontext primary_context(int ordinal) {
  static std::mutex mutex;
  static std::map<int, CUcontext> contexts;
  const std::scoped_lock lock(mutex);
  CUcontext& context = contexts[ordinal];
  if (context == nullptr) {
    CUdevice device = 0;
    WARPTUNE_CUDA(cuDeviceGet, &device, ordinal);
    WARPTUNE_CUDA(cuDevicePrimaryCtxRetain, &context, device);
  }
  return context;
}

}  // namespace

DriverError::DriverError(CUresult result, const char* call)
    : Error(code_of(result),
            fmt::format("{} failed: {}{}", call, describe_result(driver(), result), remedy_for(result))),
      result_(result) {}

const SharedLibrary& driver() {
  static const SharedLibrary kLibrary = [] {
    SharedLibrary library({"libcuda.so.1"}, "the NVIDIA driver", "install it, or run on a machine with a GPU");
    if (const CUresult result = library.function<decltype(cuInit)>("cuInit")(0); result != CUDA_SUCCESS) {
      fail(Code::kFailedPrecondition, "the NVIDIA driver did not start: {}; check nvidia-smi and CUDA_VISIBLE_DEVICES",
           describe_result(library, result));
    }
    return library;
  }();
  return kLibrary;
}

ContextScope::ContextScope(int ordinal) {
  CUcontext context = nullptr;
  CUdevice device = -1;
  WARPTUNE_CUDA(cuCtxGetCurrent, &context);
  if (context != nullptr) WARPTUNE_CUDA(cuCtxGetDevice, &device);
  if (device != ordinal) context = primary_context(ordinal);
  WARPTUNE_CUDA(cuCtxGetId, context, &id_);
  if (device != ordinal) {
    WARPTUNE_CUDA(cuCtxPushCurrent, context);
    pushed_ = true;
  }
}

ContextScope::~ContextScope() {
  CUcontext popped = nullptr;
  if (pushed_) WARPTUNE_DRIVER(cuCtxPopCurrent)(&popped);
}

}  // namespace warptune::launch
