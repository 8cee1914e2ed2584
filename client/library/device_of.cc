#include "client/library/device_of.h"

#include <algorithm>
#include <array>
#include <atomic>

#include "core/base/error_context.h"
#include "core/base/gpu_models.h"
#include "core/launch/describe_device.h"

namespace warptune::client {
namespace {

/// Until this is set, the process may not have started CUDA, and a lookup must not start it.
std::atomic<bool> has_named_a_gpu = false;

}  // namespace

std::string device_holding(const void* address) {
  int ordinal = -1;
  const CUresult result = WARPTUNE_DRIVER(cuPointerGetAttribute)(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                                                 reinterpret_cast<CUdeviceptr>(address));
  if (result == CUDA_ERROR_INVALID_VALUE)
    fail(Code::kInvalidArgument, "the array is not in a GPU's memory; copy it there");
  launch::check_driver(result, "cuPointerGetAttribute");
  return device_numbered(ordinal);
}

std::string device_numbered(int ordinal) {
  CUdevice device = 0;
  std::array<char, 256> product{};
  int sm_count = 0;
  WARPTUNE_CUDA(cuDeviceGet, &device, ordinal);
  WARPTUNE_CUDA(cuDeviceGetName, product.data(), product.size(), device);
  WARPTUNE_CUDA(cuDeviceGetAttribute, &sm_count, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, device);
  has_named_a_gpu = true;
  return gpu_model_name(product.data(), sm_count);
}

std::optional<v1::Device> description_to_send(const std::string& name) {
  if (!has_named_a_gpu || name.empty() || std::ranges::count(kGpuModels, name, &GpuModel::name) > 0)
    return std::nullopt;
  // The driver refuses a forked child.
  return try_or_default([&]() -> std::optional<v1::Device> {
    int count = 0;
    WARPTUNE_CUDA(cuDeviceGetCount, &count);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      if (device_numbered(ordinal) != name) continue;
      CUdevice device = 0;
      WARPTUNE_CUDA(cuDeviceGet, &device, ordinal);
      return launch::describe_device(device);
    }
    return std::nullopt;
  });
}

}  // namespace warptune::client
