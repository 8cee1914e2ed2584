#include "client/cli/workloads/quantization.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "client/cli/workloads/text.h"
#include "core/base/fail.h"
#include "core/problem/gemm/packing.h"

namespace warptune::workloads {
namespace {

/// As warptune.pack stores such scales: larger groups repeat them. `inputs` is 0 if all inputs share one.
void set_group(int64_t outputs, int64_t inputs, Quantization& result) {
  const int64_t group = std::gcd(inputs, kPanelInputs);
  const bool is_shared = outputs % kPanelOutputs == 0 && group == kPanelInputs;
  result.packing.push_back(fmt::format("group={}{}", is_shared ? "16x" : "", group));
  if (group < 16) result.obstacle = fmt::format("groups of {} inputs", inputs);
}

int64_t group_size_of(const ConfigSection& config) {
  const nlohmann::json* size = config.find({"group_size", "q_group_size"});
  return size != nullptr && *size == -1 ? 0 : config.find_size({"group_size", "q_group_size"}).value_or(kPanelInputs);
}

void set_block(const ConfigSection& config, std::string_view key, Quantization& result) {
  const nlohmann::json* block = config.find({key});
  const auto is_size = [](const nlohmann::json& size) {
    return size.is_number_integer() && size > 0 && size < 1 << 24;
  };
  if (block == nullptr || !block->is_array() || block->size() != 2 ||
      !std::all_of(block->begin(), block->end(), is_size))
    fail(Code::kInvalidArgument, "quantization_config's {} must be two sizes, such as [128, 128]", key);
  set_group(block->front(), block->back(), result);
}

void set_e2m1(bool is_nvfp4, Quantization& result) {
  result.packing = {"packed=e2m1", is_nvfp4 ? "group=16" : "group=32", is_nvfp4 ? "scales=e4m3" : "scales=e8m0"};
  result.has_outer_scale = is_nvfp4;
}

void read_gptq_or_awq(const ConfigSection& config, const std::string& method, Quantization& result) {
  const int64_t bits = config.find_size({"bits", "w_bit"}).value_or(4);
  result.packing = {fmt::format("packed=u{}", bits), "scales=f16"};
  set_group(1, group_size_of(config), result);
  if (method == "awq" || !config.find_flag({"sym"}).value_or(true)) result.packing.emplace_back("zeros=1");
  if (bits != 4 && (bits != 8 || method == "awq")) result.obstacle = fmt::format("{} to {} bits", method, bits);
}

void read_compressed_weights(const ConfigSection& weights, Quantization& result) {
  const int64_t bits = weights.find_size({"num_bits"}).value_or(8);
  const bool is_float = weights.text({"type"}) == "float";
  const std::string strategy = weights.text({"strategy"});
  if (bits != 4 && bits != 8) result.obstacle = fmt::format("compressed-tensors to {} bits", bits);
  if (is_float && bits == 4) return set_e2m1(group_size_of(weights) != 32, result);
  result.packing = {is_float ? "packed=e4m3" : fmt::format("packed=u{}", bits)};
  const bool has_zero_points = !is_float && !weights.find_flag({"symmetric"}).value_or(true);
  if (strategy == "block") {
    set_block(weights, "block_structure", result);
  } else {
    const bool is_whole = is_one_of(strategy, {"tensor", "channel"});
    set_group(strategy == "tensor" && !has_zero_points ? 0 : 1, is_whole ? 0 : group_size_of(weights), result);
  }
  if (has_zero_points) result.packing.emplace_back("zeros=1");
  if (contains(weights.text({"scale_dtype"}), "uint8")) result.packing.emplace_back("scales=e8m0");
}

/// 8-bit weights times 8-bit activations, with scales that are constant along k, are a product and an epilogue.
bool is_8_bit_product(const ConfigSection& weights, const ConfigSection& inputs) {
  return std::ranges::all_of(std::array{&weights, &inputs}, [&](const ConfigSection* side) {
    return side->find_size({"num_bits"}) == 8 && side->text({"type"}) == weights.text({"type"}) &&
           is_one_of(side->text({"strategy"}), {"tensor", "channel", "token"}) &&
           side->find_flag({"symmetric"}).value_or(true);
  });
}

void read_compressed_tensors(const ConfigSection& config, Quantization& result) {
  const std::optional<ConfigSection> groups = config.find_section({"config_groups"});
  if (!groups || groups->object().size() != 1) {
    result.obstacle = "compressed-tensors without exactly one of config_groups";
    return;
  }
  const std::optional<ConfigSection> group = groups->find_section({groups->object().begin().key()});
  const std::optional<ConfigSection> weights = group ? group->find_section({"weights"}) : std::nullopt;
  const std::optional<ConfigSection> inputs = group ? group->find_section({"input_activations"}) : std::nullopt;
  if (!weights) {
    result.obstacle = "compressed-tensors, which quantizes the activations alone";
  } else if (inputs && is_8_bit_product(*weights, *inputs)) {
    result.dtype = weights->text({"type"}) == "float" ? "e4m3" : "i8";
    result.scales_tokens = inputs->text({"strategy"}) == "token";
    result.scales_channels = weights->text({"strategy"}) == "channel";
  } else {
    read_compressed_weights(*weights, result);
  }
}

/// NVIDIA's Model Optimizer names its scheme in quant_algo.
void read_modelopt(const std::string& algorithm, Quantization& result) {
  if (algorithm == "nvfp4") return set_e2m1(true, result);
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
    result.packing = {"packed=e4m3", "scales=f32"};
    set_block(config, "weight_block_size", result);
  } else if (method == "mxfp4") {
    set_e2m1(false, result);
  } else if (method == "gptq" || method == "awq") {
    read_gptq_or_awq(config, method, result);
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
