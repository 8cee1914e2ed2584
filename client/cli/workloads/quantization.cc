#include "client/cli/workloads/quantization.h"

#include <algorithm>

#include "client/cli/workloads/text.h"
#include "core/base/fail.h"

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

/// NVIDIA's Model Optimizer names its scheme in quant_algo.
void read_modelopt(const std::string& algorithm, Quantization& result) {
  result.dtype = "e4m3";
  result.scales_tokens = result.scales_channels = algorithm == "fp8_per_channel_per_token";
  if (algorithm != "fp8" && !result.scales_tokens) result.obstacle = fmt::format("modelopt's {}", algorithm);
}

std::vector<std::string> modules_under(const ConfigSection& config, std::string_view key) {
  const nlohmann::json* list = config.find({key});
  if (list == nullptr) return {};
  std::vector<std::string> modules;
  for (const nlohmann::json& module : *list) {
    if (!module.is_string()) fail(Code::kInvalidArgument, "quantization_config's {} must be a list of names", key);
    modules.push_back(module.get<std::string>());
  }
  return modules;
}

void read_targets(const ConfigSection& config, Quantization& result) {
  const std::optional<ConfigSection> groups = config.find_section({"config_groups"});
  if (!groups) return;
  ModulePatterns targets;
  for (const auto& entry : groups->object().items()) {
    if (!entry.value().is_object()) return;
    const std::vector<std::string> modules = modules_under(groups->with_object(entry.value()), "targets");
    result.covers_head |= std::ranges::any_of(modules, [](const auto& name) { return contains(name, "lm_head"); });
    if (modules.empty() || std::ranges::count(modules, "Linear") > 0) return;
    for (const std::string& module : modules) targets.add(module);
  }
  result.targets = std::move(targets);
}

}  // namespace

Quantization read_quantization(const ConfigSection& config) {
  Quantization result;
  const std::string method = config.text({"quant_method"});
  result.covers_head = config.find_flag({"lm_head"}).value_or(false);
  result.covers_only_experts = method == "mxfp4";
  if (const std::string algorithm = config.text({"quant_algo"}); !algorithm.empty()) {
    read_modelopt(algorithm, result);
  } else if (method == "compressed-tensors") {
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
  read_targets(config, result);
  for (const char* key :
       {"ignore", "ignored_layers", "exclude", "exclude_modules", "modules_to_not_convert", "llm_int8_skip_modules"}) {
    for (const std::string& module : modules_under(config, key)) result.exempt.add(module);
  }
  return result;
}

bool Quantization::covers(const LinearLayer& layer) {
  size_t covered = 0;
  for (const ModulePaths& part : layer.parts) {
    const bool is_exempt = exempt.match(part), is_target = targets.empty() || targets.match(part);
    if (is_target && !is_exempt) ++covered;
  }
  if (layer.name.ends_with("router") || (layer.name == "head" && !covers_head)) return false;
  if (covers_only_experts && layer.experts == 0) return false;
  if (covered > 0 && covered < layer.parts.size()) {
    fail(Code::kInvalidArgument,
         "only some parts of a {} layer are quantized, so it is not one product; --dtype takes it unquantized",
         layer.name);
  }
  return covered > 0;
}

}  // namespace warptune::workloads
