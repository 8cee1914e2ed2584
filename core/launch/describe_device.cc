#include "core/launch/describe_device.h"

#include <array>

#include "core/base/gpu_models.h"

namespace warptune::launch {

v1::Device describe_device(CUdevice handle) {
  const auto attribute = [handle](CUdevice_attribute which) {
    int value = 0;
    WARPTUNE_CUDA(cuDeviceGetAttribute, &value, which, handle);
    return value;
  };
  std::array<char, 256> product{};
  size_t memory_bytes = 0;
  WARPTUNE_CUDA(cuDeviceGetName, product.data(), product.size(), handle);
  WARPTUNE_CUDA(cuDeviceTotalMem, &memory_bytes, handle);

  v1::Device device;
  device.set_product(product.data());
  device.set_sm_count(attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  device.set_name(gpu_model_name(device.product(), device.sm_count()));
  device.set_architecture(10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                          attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
  device.set_shared_bytes_per_block(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
  device.set_shared_bytes_per_sm(attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR));
  device.set_l2_bytes(attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
  device.set_memory_bytes(static_cast<int64_t>(memory_bytes));
  device.set_sm_clock_mhz(attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1000);
  // Two transfers a clock, which is in kHz.
  device.set_memory_gb_per_s(2e-6 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                             attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8);
  return device;
}

}  // namespace warptune::launch
