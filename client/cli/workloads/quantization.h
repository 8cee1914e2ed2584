// A model's quantization_config.
#pragma once

#include <string>
#include <vector>

#include "client/cli/workloads/config_section.h"
#include "client/cli/workloads/module_patterns.h"

namespace warptune::workloads {

struct Quantization {
  /// Why no problem expresses a quantized layer. If it is empty, either `packing` or the three after it describe one.
  std::string obstacle;
  std::vector<std::string> packing;  ///< The keys of packed weights, which multiply 16-bit activations.
  bool has_outer_scale = false;      ///< One more number scales all of those weights.
  std::string dtype;                 ///< Both operands have this type.
  bool scales_tokens = false;
  bool scales_channels = false;

  bool covers_head = false;
  bool covers_only_experts = false;
  ModulePatterns targets;  ///< If there are no targets, every linear layer is one.
  ModulePatterns exempt;

  /// Whether the layer is quantized. Throws kInvalidArgument if only some of its parts are.
  bool covers(const LinearLayer& layer);
};

/// Throws kInvalidArgument.
Quantization read_quantization(const ConfigSection& config);

}  // namespace warptune::workloads
