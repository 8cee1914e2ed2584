// The linear layers of a stack of transformer blocks.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "client/cli/workloads/architectures.h"
#include "client/cli/workloads/collector.h"
#include "client/cli/workloads/config_section.h"

namespace warptune::workloads {

/// One GPU's share of a layer.
struct LinearLayer {
  std::string name;
  int64_t n = 0;
  int64_t k = 0;
  int64_t count = 0;  ///< In one forward pass.
  bool has_bias = false;
  std::string activation = "";  ///< A function of the expression language, if any.
  int64_t experts = 0;          ///< 0 in a dense layer.
  int64_t experts_per_token = 0;
};

/// Query, key and value are one layer, and so are gate and up. Throws kInvalidArgument.
std::vector<LinearLayer> linear_layers(const ConfigSection& config, const Architecture& architecture, int64_t tp,
                                       Collector& out);

}  // namespace warptune::workloads
