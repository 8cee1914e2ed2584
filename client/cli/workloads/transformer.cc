#include "client/cli/workloads/transformer.h"

#include <algorithm>
#include <utility>

#include "client/cli/workloads/architectures.h"
#include "client/cli/workloads/text.h"
#include "core/base/fail.h"

namespace warptune::workloads {

// A layer as client/python/warptune/_models writes it.
NLOHMANN_JSON_SERIALIZE_ENUM(LinearLayer::Split, {{LinearLayer::Split::kUnknown, "unknown"},
                                                  {LinearLayer::Split::kNone, "none"},
                                                  {LinearLayer::Split::kOutputs, "outputs"},
                                                  {LinearLayer::Split::kInputs, "inputs"},
                                                  {LinearLayer::Split::kVocabulary, "vocabulary"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(LinearLayer, name, n, k, split, has_bias, parts, weights_by_rows, count, activation,
                                   experts, experts_per_token, gate, heads, key_heads, key_width, is_vision)

namespace {

using Split = LinearLayer::Split;

constexpr int64_t kMostBlocks = 4096;

/// The fields that transformers reads for this architecture, and no others.
ConfigSection fields_of(const ConfigSection& stated, const Architecture& architecture, Collector& out) {
  nlohmann::json given = stated.object();
  for (const auto aliases = nlohmann::json::parse(architecture.aliases); const auto& [alias, key] : aliases.items()) {
    if (given.contains(alias)) given[key.get<std::string>()] = stated.object().at(alias);
  }
  nlohmann::json fields = nlohmann::json::parse(architecture.fields);
  const nlohmann::json sizes = nlohmann::json::parse(architecture.sizes);
  for (size_t n = 0; n < sizes.size(); ++n) fields[Architecture::kSizeFields.at(n)] = sizes[n];
  for (const auto& [key, value] : fields.items()) {
    if (given.contains(key)) {
      value = given[key];
    } else if (value.is_number() || value.is_string()) {
      out.note(fmt::format("{} is not given, so it is the architecture's {}", key, value.dump()));
    }
  }
  return stated.with_object(std::move(fields));
}

class LayerList {
 public:
  LayerList(const ConfigSection& stated, const Architecture& architecture, Collector& out)
      : config_(fields_of(stated, architecture, out)),
        architecture_(architecture),
        names_(architecture.modules),
        width_(config_.size({"hidden_size", "n_embd"})),
        heads_(config_.size({"num_attention_heads", "n_head", "num_heads"})) {}

  std::vector<LinearLayer> list(bool with_head) && {
    const int64_t blocks = config_.size({"num_hidden_layers", "n_layer", "depth"});
    if (blocks > kMostBlocks)
      fail(Code::kInvalidArgument, "the model has {} blocks, and at most {} are read", blocks, kMostBlocks);
    const int64_t experts = config_.find_size({"num_local_experts", "num_experts", "n_routed_experts"}).value_or(0);
    for (block_ = 0; block_ < blocks; ++block_) {
      if (config_.object().contains("kv_lora_rank")) {
        add_latent_attention();
      } else {
        add_attention();
      }
      if (experts > 0 && is_sparse_block()) {
        add_experts(experts);
      } else {
        const bool has_default_width = config_.find({"n_embd"}) != nullptr && config_.find({"n_inner"}) == nullptr;
        add_mlp("", has_default_width ? 4 * width_ : config_.size({"intermediate_size", "n_inner"}), names_.up,
                names_.down);
      }
    }
    if (with_head) {
      layers_.push_back({"head", config_.size({"vocab_size"}), width_, Split::kVocabulary,
                         has_bias(architecture_.biases.head),
                         std::vector<ModulePaths>{ModulePaths{std::string(names_.head)}}});
    }
    return std::move(layers_);
  }

 private:
  [[nodiscard]] bool has_bias(std::string_view rule) const {
    return rule == Biases::kAlways || config_.find_flag({rule}).value_or(false);
  }

  /// One part for each of the `modules`, which lie under `inside` in this block.
  [[nodiscard]] std::vector<ModulePaths> parts_of(std::string_view modules, std::string_view inside = "") const {
    std::vector<ModulePaths> parts;
    for (const std::string_view module : split_at_blanks(modules)) {
      ModulePaths& paths = parts.emplace_back();
      for (const std::string_view blocks : split_at_blanks(names_.blocks))
        paths.push_back(fmt::format("{}.{}.{}{}", blocks, block_, inside, module));
    }
    return parts;
  }

  LinearLayer& add(std::string name, int64_t n, int64_t k, Split split, bool bias, std::vector<ModulePaths> parts) {
    layers_.push_back({std::move(name), n, k, split, bias, std::move(parts), architecture_.weights_by_rows});
    return layers_.back();
  }

  void add_attention() {
    // A type that has head_dim rounds the default down, and the others demand that it be whole.
    if (!config_.object().contains("head_dim") && width_ % heads_ != 0)
      fail(Code::kInvalidArgument, "{} heads do not divide the width, {}; correct one of them", heads_, width_);
    const int64_t head = config_.find({"head_dim"}) != nullptr ? config_.size({"head_dim"}) : width_ / heads_;
    if (head == 0) fail(Code::kInvalidArgument, "{} heads do not fit in the width, {}; add head_dim", heads_, width_);
    const int64_t keys =
        config_.find({"num_key_value_heads"}) != nullptr ? config_.size({"num_key_value_heads"}) : heads_;
    LinearLayer& qkv = add("qkv", (heads_ + 2 * keys) * head, width_, Split::kOutputs,
                           has_bias(architecture_.biases.qkv), parts_of(names_.qkv));
    qkv.heads = heads_;
    qkv.key_heads = keys;
    qkv.key_width = 2 * keys * head;
    add("out", width_, heads_ * head, Split::kInputs, has_bias(architecture_.biases.out), parts_of(names_.out)).heads =
        heads_;
  }

  /// As in DeepSeek-V2: queries, keys and values pass through narrow layers, which every GPU holds whole.
  void add_latent_attention() {
    const int64_t rank = config_.size({"kv_lora_rank"}), value = config_.size({"v_head_dim"});
    const int64_t plain = config_.size({"qk_nope_head_dim"}), rotary = config_.size({"qk_rope_head_dim"});
    const bool bias = has_bias(architecture_.biases.qkv);
    const std::optional<int64_t> query_rank = config_.find_size({"q_lora_rank"});
    if (query_rank) add("q_a", *query_rank, width_, Split::kNone, bias, parts_of("self_attn.q_a_proj"));
    add(query_rank ? "q_b" : "q", heads_ * (plain + rotary), query_rank.value_or(width_), Split::kOutputs, false,
        parts_of(query_rank ? "self_attn.q_b_proj" : "self_attn.q_proj"))
        .heads = heads_;
    add("kv_a", rank + rotary, width_, Split::kNone, bias, parts_of("self_attn.kv_a_proj_with_mqa"));
    add("kv_b", heads_ * (plain + value), rank, Split::kOutputs, false, parts_of("self_attn.kv_b_proj"));
    add("out", width_, heads_ * value, Split::kInputs, bias, parts_of(names_.out));
  }

  void add_mlp(const std::string& prefix, int64_t width, std::string_view up, std::string_view down,
               std::string_view inside = "") {
    const bool gated = architecture_.gated, bias = has_bias(architecture_.biases.mlp);
    add(prefix + "up", gated ? 2 * width : width, width_, Split::kOutputs, bias, parts_of(up, inside)).activation =
        gated ? "" : config_.text({"hidden_act", "activation_function"});
    add(prefix + "down", width_, width, Split::kInputs, bias, parts_of(down, inside));
  }

  [[nodiscard]] bool is_sparse_block() const {
    const int64_t step = std::max<int64_t>(config_.find_size({"decoder_sparse_step"}).value_or(1), 1);
    const nlohmann::json* dense = config_.find({"mlp_only_layers"});
    return block_ >= config_.find_size({"first_k_dense_replace"}).value_or(0) && (block_ + 1) % step == 0 &&
           (dense == nullptr || std::find(dense->begin(), dense->end(), block_) == dense->end());
  }

  void add_experts(int64_t experts) {
    const int64_t width = config_.size({"moe_intermediate_size", "intermediate_size"});
    const std::string inside = fmt::format("{}.", names_.sparse_mlp);
    add("router", experts, width_, Split::kNone, false, parts_of("gate", inside));
    const auto add_each = [&](const char* name, int64_t n, int64_t k, Split split, std::string_view modules) {
      // The first and the last expert stand for all.
      LinearLayer& layer = add(name, n, k, split, false, parts_of(modules, inside + "experts.0."));
      for (ModulePaths& part : parts_of(modules, fmt::format("{}experts.{}.", inside, experts - 1)))
        layer.parts.push_back(std::move(part));
      layer.experts = experts;
      layer.experts_per_token = config_.size({"num_experts_per_tok"});
    };
    add_each("expert_up", 2 * width, width_, Split::kOutputs, names_.expert_up);
    // transformers writes the others out in powers, which the running model then computes on its own.
    if (const std::string name = config_.text({"hidden_act"});
        is_one_of(name, {"silu", "swish", "relu", "gelu", "gelu_pytorch_tanh", "sigmoid", "tanh"}))
      layers_.back().gate = function_of_activation(name).value_or("") + "(gate) * up";
    add_each("expert_down", width_, width, Split::kInputs, names_.expert_down);

    // Qwen has one shared expert with a gate of its own, and DeepSeek several that are stored as one.
    const std::optional<int64_t> gated_width = config_.find_size({"shared_expert_intermediate_size"});
    const int64_t shared = gated_width.value_or(width * config_.find_size({"n_shared_experts"}).value_or(0));
    if (shared > 0) {
      add_mlp("shared_", shared, names_.expert_up, names_.expert_down,
              inside + (gated_width ? "shared_expert." : "shared_experts."));
    }
    if (gated_width) add("shared_router", 1, width_, Split::kNone, false, parts_of("shared_expert_gate", inside));
  }

  const ConfigSection config_;
  const Architecture& architecture_;
  const ModuleNames& names_;
  int64_t width_;
  int64_t heads_;
  int64_t block_ = 0;
  std::vector<LinearLayer> layers_;
};

/// Whether it has a setting that adds layers to a known type, or makes its blocks differ.
bool has_unknown_blocks(const ConfigSection& config) {
  return config.find_flag({"add_cross_attention"}).value_or(false) || config.find({"per_layer_config"}) != nullptr;
}

/// The class that the file names, such as LlamaForCausalLM. Empty if it names none.
std::string class_of(const ConfigSection& config) {
  const nlohmann::json* classes = config.find({"architectures"});
  const bool has_one = classes != nullptr && classes->is_array() && !classes->empty() && classes->front().is_string();
  return has_one ? classes->front().get<std::string>() : "";
}

/// Reports the layers that are left out.
std::vector<LinearLayer> layers_of_built_model(const ConfigSection& config, const ReadOptions& options,
                                               Collector& out) {
  if (!options.build_model)
    fail(Code::kInvalidArgument, "model_type '{}' can only be read with transformers", config.text({"model_type"}));
  const nlohmann::json answer = nlohmann::json::parse(options.build_model(config.object().dump()));
  if (answer.contains("refusal")) fail(Code::kInvalidArgument, "{}", answer.at("refusal").get<std::string>());
  for (const nlohmann::json& reason : answer.at("skipped")) out.skip(0, reason.get<std::string>());
  for (const nlohmann::json& note : answer.at("notes")) out.note(note.get<std::string>());
  std::vector<LinearLayer> layers = answer.at("layers");
  if (layers.empty()) out.skip(0, "the model has no linear layer that can be listed; use `warptune capture`");
  return layers;
}

}  // namespace

std::vector<LinearLayer> layers_of_model(const ConfigSection& config, const ReadOptions& options, Collector& out) {
  const std::string type = config.text({"model_type"});
  const bool has_vision = type == "qwen3_vl";
  const auto section = [&](std::string_view key) {
    return config.find_section({key}).value_or(config.with_object(nlohmann::json::object()));
  };
  const ConfigSection language = has_vision ? section("text_config") : config;
  const Architecture* architecture = find_architecture(has_vision ? "qwen3_vl_text" : type);
  const bool is_part_of_a_model = type.starts_with("qwen3_vl_");
  if (architecture == nullptr || is_part_of_a_model || has_unknown_blocks(language))
    return layers_of_built_model(config, options, out);

  const std::string model_class = class_of(config);
  const bool generates = model_class.empty() || model_class.ends_with("ForCausalLM") ||
                         model_class.ends_with("LMHeadModel") || model_class.ends_with("ForConditionalGeneration");
  const bool with_head = generates && !architecture->modules.head.empty();
  std::vector<LinearLayer> layers = LayerList(language, *architecture, out).list(with_head);
  if (!with_head) out.note("any layers after the blocks, such as a pooler or a task's head, are left out");
  if (has_vision) {
    for (LinearLayer& layer :
         LayerList(section("vision_config"), *find_architecture("qwen3_vl_vision"), out).list(false)) {
      layer.is_vision = true;
      layers.push_back(std::move(layer));
    }
    out.note("the vision blocks are listed with --tokens as their patches; the layers around them are left out");
  }
  return layers;
}

}  // namespace warptune::workloads
