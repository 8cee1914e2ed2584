#include "tuner/bench/gpus.h"

#include "core/launch/describe_device.h"
#include "core/launch/gpu_state.h"

namespace warptune::tuner {

Gpu describe_gpu(int ordinal) {
  CUdevice handle = 0;
  WARPTUNE_CUDA(cuDeviceGet, &handle, ordinal);
  v1::Device device = launch::describe_device(handle);
  device.set_driver(launch::driver_version());
  return {ordinal, launch::uuid_of(handle), device};
}

std::vector<Gpu> list_gpus() {
  int count = 0;
  WARPTUNE_CUDA(cuDeviceGetCount, &count);
  std::vector<Gpu> gpus;
  gpus.reserve(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) gpus.push_back(describe_gpu(ordinal));
  return gpus;
}

}  // namespace warptune::tuner
