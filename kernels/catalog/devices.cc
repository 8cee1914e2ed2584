#include "kernels/catalog/devices.h"

#include <algorithm>
#include <array>

#include "core/base/gpu_models.h"
#include "core/base/spelling.h"

namespace warptune::kernels {
namespace {

v1::Device description_of(const GpuModel& model) {
  v1::Device device;
  device.set_name(std::string(model.name));
  device.set_product(std::string(model.product));
  device.set_architecture(model.architecture);
  device.set_sm_count(model.sm_count);
  device.set_shared_bytes_per_sm(int64_t{model.shared_kib_per_sm} << 10);
  device.set_shared_bytes_per_block(device.shared_bytes_per_sm() - 1024);
  device.set_l2_bytes(int64_t{model.l2_mib} << 20);
  device.set_memory_bytes(int64_t{model.memory_mib} << 20);
  device.set_sm_clock_mhz(model.sm_clock_mhz);
  device.set_memory_gb_per_s(model.memory_gb_per_s);
  return device;
}

}  // namespace

std::span<const v1::Device> built_in_devices() {
  static const auto kDevices = [] {
    std::array<v1::Device, kGpuModels.size()> devices;
    std::ranges::transform(kGpuModels, devices.begin(), description_of);
    return devices;
  }();
  return kDevices;
}

std::string canonical_device_name(std::string_view name) {
  std::string lower = lower_case(name);
  const auto* model = std::ranges::find(kGpuModels, lower, &GpuModel::alias);
  return model == kGpuModels.end() ? lower : std::string(model->name);
}

std::vector<std::string> aliases_of(std::string_view name) {
  const auto* model = std::ranges::find(kGpuModels, name, &GpuModel::name);
  if (model == kGpuModels.end()) return {};
  return {std::string(model->alias)};
}

}  // namespace warptune::kernels
