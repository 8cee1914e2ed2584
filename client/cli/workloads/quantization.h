// A model's quantization_config.
#pragma once

#include <string>
#include <vector>

#include "client/cli/workloads/config_section.h"

namespace warptune::workloads {

struct Quantization {
  /// Why no problem expresses a quantized layer. If it is empty, the next three describe one.
  std::string obstacle;
  std::string dtype;  ///< Of both operands.
  bool scales_tokens = false;
  bool scales_channels = false;

  bool covers_head = false;
  bool covers_vision = true;
  std::vector<std::string> other_exceptions;  ///< Modules that are left as they are, routers aside.
};

/// Throws kInvalidArgument.
Quantization read_quantization(const ConfigSection& config);

}  // namespace warptune::workloads
