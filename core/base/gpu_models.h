// The models of GPU that are known without one at hand, and the names that server and client must agree on.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <string_view>

namespace warptune {

struct GpuModel {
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

inline constexpr std::array kGpuModels = {
    GpuModel{"h100-sxm", "h100", "NVIDIA H100 80GB HBM3", 90, 132, 228, 50, 81'079, 1980, 3352},
    GpuModel{"h200-sxm", "h200", "NVIDIA H200", 90, 132, 228, 60, 143'156, 1980, 4814},
    GpuModel{"a100-sxm", "a100", "NVIDIA A100-SXM4-80GB", 80, 108, 164, 40, 81'153, 1410, 2039},
};

/// From what the driver reports.
inline std::string gpu_model_name(std::string_view product, int sm_count) {
  const auto* model = std::ranges::find(kGpuModels, product, &GpuModel::product);
  std::string name;
  if (model != kGpuModels.end()) {
    name = model->name;
    if (model->sm_count == sm_count) return name;
  } else {
    if (product.starts_with("NVIDIA ")) product.remove_prefix(7);
    for (const unsigned char c : product) {
      if (std::isalnum(c) != 0) {
        name += static_cast<char>(std::tolower(c));
      } else if (!name.empty() && name.back() != '-') {
        name += '-';
      }
    }
  }
  return name + (name.ends_with('-') ? "" : "-") + std::to_string(sm_count) + "sm";
}

}  // namespace warptune
