#include "client/cli/workloads/quantization.h"

#include <fmt/core.h>

#include "client/cli/workloads/text.h"

namespace warptune::workloads {
namespace {

/// Only 8-bit weights times 8-bit activations, with scales that are constant along k, are a product and an epilogue.
void read_compressed_tensors(const ConfigSection& config, Quantization& result) {
  const std::optional<ConfigSection> groups = config.find_section({"config_groups"});
  if (!groups || groups->object().size() != 1) {
    result.obstacle = "compressed-tensors without exactly one of config_groups";
    return;
  }
  const std::optional<ConfigSection> group = groups->find_section({groups->object().begin().key()});
  const std::optional<ConfigSection> weights = group ? group->find_section({"weights"}) : std::nullopt;
  const std::optional<ConfigSection> inputs = group ? group->find_section({"input_activations"}) : std::nullopt;
  if (!weights || !inputs) {
    result.obstacle = "compressed-tensors, which quantizes one operand alone";
    return;
  }
  for (const ConfigSection* side : {&*weights, &*inputs}) {
    if (side->find_size({"num_bits"}) != 8 || side->text({"type"}) != weights->text({"type"})) {
      result.obstacle = "compressed-tensors, with operands that are not of one 8-bit type";
    } else if (!is_one_of(side->text({"strategy"}), {"tensor", "channel", "token"})) {
      result.obstacle = fmt::format("compressed-tensors, with scales by {}", side->text({"strategy"}));
    } else if (!side->find_flag({"symmetric"}).value_or(true)) {
      result.obstacle = "compressed-tensors, with zero points";
    }
  }
  result.dtype = weights->text({"type"}) == "float" ? "e4m3" : "i8";
  result.scales_tokens = inputs->text({"strategy"}) == "token";
  result.scales_channels = weights->text({"strategy"}) == "channel";
}

void read_exceptions(const ConfigSection& config, Quantization& result) {
  const nlohmann::json* modules =
      config.find({"ignore", "ignored_layers", "modules_to_not_convert", "llm_int8_skip_modules"});
  if (modules == nullptr) return;
  for (const nlohmann::json& module : *modules) {
    const std::string name = module.is_string() ? module.get<std::string>() : module.type_name();
    const bool is_router = name.ends_with("gate") || name.ends_with("gate$") || contains(name, "router");
    if (contains(name, "lm_head")) {
      result.covers_head = false;
    } else if (contains(name, "visual") || contains(name, "vision")) {
      result.covers_vision = false;
    } else if (!is_router && !contains(name, "embed") && !contains(name, "norm")) {
      result.other_exceptions.push_back(name);
    }
  }
}

}  // namespace

Quantization read_quantization(const ConfigSection& config) {
  Quantization result;
  const std::string method = config.text({"quant_method"});
  result.covers_head = config.find_flag({"lm_head"}).value_or(false);
  if (method == "compressed-tensors") {
    read_compressed_tensors(config, result);
  } else if (method == "fp8" && config.find({"weight_block_size"}) != nullptr) {
    result.obstacle = "fp8, with scales by block";
  } else if (method == "fp8" || method == "fbgemm_fp8") {
    result.dtype = "e4m3";
    result.scales_tokens = result.scales_channels = method == "fbgemm_fp8";
  } else {
    const std::optional<int64_t> bits = config.find_size({"bits"});
    result.obstacle = (method.empty() ? "an unnamed method" : method) + (bits ? fmt::format(" to {} bits", *bits) : "");
  }
  read_exceptions(config, result);
  return result;
}

}  // namespace warptune::workloads
