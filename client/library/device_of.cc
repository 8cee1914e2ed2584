#include "client/library/device_of.h"

#include <array>

#include "core/base/fail.h"
#include "core/base/gpu_models.h"
#include "core/launch/driver.h"

namespace warptune::client {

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
  return gpu_model_name(product.data(), sm_count);
}

}  // namespace warptune::client
