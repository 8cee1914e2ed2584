#include "client/cli/workloads/transformer.h"

#include <algorithm>
#include <utility>

#include "client/cli/workloads/text.h"
#include "kernels/support/fail.h"

namespace warptune::workloads {
namespace {

/// Splits as Megatron and vLLM do: a pair's first layer by its outputs, and its second by its inputs.
class LayerList {
 public:
  LayerList(const ConfigSection& config, const Architecture& architecture, int64_t tp, Collector& out)
      : config_(config),
        architecture_(architecture),
        out_(out),
        tp_(tp),
        width_(config.find_size({"embed_dim"}) ? config.size({"embed_dim"}) : config.size({"hidden_size", "n_embd"})),
        heads_(config.size({"num_attention_heads", "n_head", "num_heads"})),
        blocks_(config.size({"num_hidden_layers", "n_layer", "depth"})) {}

  std::vector<LinearLayer> list() && {
    if (config_.find_size({"kv_lora_rank"})) {
      add_latent_attention();
    } else {
      add_attention();
    }
    const int64_t experts = config_.find_size({"num_local_experts", "num_experts", "n_routed_experts"}).value_or(0);
    const int64_t sparse_blocks = experts > 1 ? count_sparse_blocks() : 0;
    if (sparse_blocks < blocks_) add_mlp("", mlp_width(), blocks_ - sparse_blocks);
    if (sparse_blocks > 0) add_experts(experts, sparse_blocks);
    if (!architecture_.is_encoder) add_head();
    return std::move(layers_);
  }

 private:
  [[nodiscard]] int64_t share(int64_t size, std::string_view what) const {
    if (size % tp_ != 0) fail(Code::kInvalidArgument, "--tp {} does not divide {}, which is {}", tp_, what, size);
    return size / tp_;
  }

  /// The bias of a layer that is split by its inputs is added once, after the GPUs' sums have been joined.
  [[nodiscard]] bool keeps_bias(bool has_bias) const { return has_bias && tp_ == 1; }

  void add_attention() {
    if (!config_.find_size({"head_dim"}) && width_ % heads_ != 0) {
      fail(Code::kInvalidArgument, "{} heads do not divide the width, {}; add head_dim", heads_, width_);
    }
    const int64_t head = config_.find_size({"head_dim"}).value_or(width_ / heads_);
    const int64_t queries = share(heads_, "the number of heads");
    const int64_t all_keys =
        config_.find_size({"num_key_value_heads"}) ? config_.size({"num_key_value_heads"}) : heads_;
    // With more GPUs than key heads, each has a copy of one.
    const int64_t keys = tp_ % all_keys == 0 ? 1 : share(all_keys, "num_key_value_heads");
    const std::optional<bool> stated = config_.find_flag({"attention_bias", "use_bias"});
    const bool qkv_bias = stated.value_or(architecture_.biases != Architecture::kNone);
    const bool out_bias = qkv_bias && architecture_.biases != Architecture::kQkv;
    layers_.push_back({"qkv", (queries + 2 * keys) * head, width_, blocks_, qkv_bias});
    layers_.push_back({"out", width_, queries * head, blocks_, keeps_bias(out_bias)});
  }

  /// As in DeepSeek-V2: queries, keys and values pass through narrow layers, which every GPU holds whole.
  void add_latent_attention() {
    const int64_t heads = share(heads_, "the number of heads"), rank = config_.size({"kv_lora_rank"});
    const int64_t plain = config_.size({"qk_nope_head_dim"}), rotary = config_.size({"qk_rope_head_dim"});
    const int64_t value = config_.size({"v_head_dim"});
    const std::optional<int64_t> query_rank = config_.find_size({"q_lora_rank"});
    if (query_rank) layers_.push_back({"q_a", *query_rank, width_, blocks_});
    layers_.push_back({query_rank ? "q_b" : "q", heads * (plain + rotary), query_rank.value_or(width_), blocks_});
    layers_.push_back({"kv_a", rank + rotary, width_, blocks_});
    layers_.push_back({"kv_b", heads * (plain + value), rank, blocks_});
    layers_.push_back({"out", width_, heads * value, blocks_});
  }

  [[nodiscard]] int64_t mlp_width() const {
    if (!config_.find_size({"intermediate_size", "n_inner"})) {
      if (const auto ratio = config_.find_size({"mlp_ratio"})) return *ratio * width_;
      if (config_.find_size({"n_embd"})) return 4 * width_;
    }
    return config_.size({"intermediate_size", "n_inner"});
  }

  std::string activation() {
    std::string name = config_.text({"hidden_act", "activation_function", "hidden_activation"});
    if (is_one_of(name, {"gelu_new", "gelu_fast", "gelu_pytorch_tanh"})) return "gelu_tanh";
    if (is_one_of(name, {"gelu", "relu", "silu"})) return name;
    out_.note(fmt::format("the activation '{}' is left out of the up layer's epilogue", name));
    return "";
  }

  void add_mlp(const std::string& prefix, int64_t whole_width, int64_t count, int64_t experts = 0) {
    const int64_t width = share(whole_width, "the MLP's width");
    const int64_t per_token = experts > 0 ? config_.size({"num_experts_per_tok"}) : 0;
    const bool gated = architecture_.gated;
    const bool bias = config_.find_flag({"mlp_bias", "use_bias"}).value_or(architecture_.biases == Architecture::kAll);
    layers_.push_back(
        {prefix + "up", gated ? 2 * width : width, width_, count, bias, gated ? "" : activation(), experts, per_token});
    layers_.push_back({prefix + "down", width_, width, count, keeps_bias(bias), "", experts, per_token});
  }

  [[nodiscard]] int64_t count_sparse_blocks() const {
    const int64_t step = std::max<int64_t>(config_.find_size({"decoder_sparse_step"}).value_or(1), 1);
    const nlohmann::json* dense = config_.find({"mlp_only_layers"});
    int64_t count = 0;
    for (int64_t block = config_.find_size({"first_k_dense_replace"}).value_or(0); block < blocks_; ++block) {
      const bool is_listed = dense != nullptr && std::find(dense->begin(), dense->end(), block) != dense->end();
      if ((block + 1) % step == 0 && !is_listed) ++count;
    }
    return count;
  }

  void add_experts(int64_t experts, int64_t count) {
    const int64_t width = config_.size({"moe_intermediate_size", "intermediate_size"});
    layers_.push_back({"router", experts, width_, count});
    add_mlp("expert_", width, count, experts);
    const int64_t shared = config_.find_size({"shared_expert_intermediate_size"})
                               .value_or(width * config_.find_size({"n_shared_experts"}).value_or(0));
    if (shared > 0) add_mlp("shared_", shared, count);
  }

  void add_head() {
    const int64_t vocabulary = config_.size({"vocab_size"});
    if (vocabulary % tp_ != 0) out_.note(fmt::format("the vocabulary is padded to a multiple of {}", tp_));
    layers_.push_back({"head", (vocabulary + tp_ - 1) / tp_, width_, 1});
  }

  const ConfigSection& config_;
  const Architecture& architecture_;
  Collector& out_;
  int64_t tp_;
  int64_t width_;
  int64_t heads_;
  int64_t blocks_;
  std::vector<LinearLayer> layers_;
};

}  // namespace

std::vector<LinearLayer> linear_layers(const ConfigSection& config, const Architecture& architecture, int64_t tp,
                                       Collector& out) {
  return LayerList(config, architecture, tp, out).list();
}

}  // namespace warptune::workloads
