#include "kernels/catalog/devices.h"

#include <algorithm>
#include <array>
#include <cctype>

namespace warptune::kernels {
namespace {

struct Model {
  std::string_view name;
  std::string_view alias;
  std::string_view product;
  int architecture;
  int sm_count;
  int shared_kib_per_sm;
  int l2_mib;
  int memory_mib;
  int sm_clock_mhz;
  int memory_gb_per_s;
};

constexpr std::array kModels = {
    Model{"h100-sxm", "h100", "NVIDIA H100 80GB HBM3", 90, 132, 228, 50, 81'079, 1980, 3352},
    Model{"h200-sxm", "h200", "NVIDIA H200", 90, 132, 228, 60, 143'156, 1980, 4814},
    Model{"a100-sxm", "a100", "NVIDIA A100-SXM4-80GB", 80, 108, 164, 40, 81'153, 1410, 2039},
};

v1::Device description_of(const Model& model) {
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

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

}  // namespace

std::span<const v1::Device> built_in_devices() {
  static const auto kDevices = [] {
    std::array<v1::Device, kModels.size()> devices;
    std::ranges::transform(kModels, devices.begin(), description_of);
    return devices;
  }();
  return kDevices;
}

std::string canonical_device_name(std::string_view name) {
  std::string lower = lower_case(name);
  const auto* model = std::ranges::find(kModels, lower, &Model::alias);
  return model == kModels.end() ? lower : std::string(model->name);
}

std::vector<std::string> aliases_of(std::string_view name) {
  const auto* model = std::ranges::find(kModels, name, &Model::name);
  if (model == kModels.end()) return {};
  return {std::string(model->alias)};
}

std::string device_name(std::string_view product, int sm_count) {
  const auto* model = std::ranges::find(kModels, product, &Model::product);
  std::string name;
  if (model != kModels.end()) {
    name = model->name;
    if (model->sm_count == sm_count) return name;
  } else {
    if (product.starts_with("NVIDIA ")) product.remove_prefix(7);
    for (const char c : lower_case(product)) {
      if (std::isalnum(static_cast<unsigned char>(c)) != 0) {
        name += c;
      } else if (!name.empty() && name.back() != '-') {
        name += '-';
      }
    }
  }
  return name + (name.ends_with('-') ? "" : "-") + std::to_string(sm_count) + "sm";
}

}  // namespace warptune::kernels
