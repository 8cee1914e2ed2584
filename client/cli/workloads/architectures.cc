#include "client/cli/workloads/architectures.h"

#include <fmt/core.h>

#include <array>
#include <span>

#include "client/cli/workloads/text.h"

namespace warptune::workloads {
namespace {

constexpr auto kTextArchitectures = std::to_array<Architecture>({
    {.model_types = " llama ",
     .defaults = R"({"hidden_size": 4096, "num_attention_heads": 32, "intermediate_size": 11008,
                     "num_hidden_layers": 32, "vocab_size": 32000})"},
    {.model_types = " mistral ",
     .defaults = R"({"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8,
                     "intermediate_size": 14336, "num_hidden_layers": 32, "vocab_size": 32000})"},
    {.model_types = " mixtral ",
     .defaults = R"({"hidden_size": 4096, "num_attention_heads": 32, "num_key_value_heads": 8,
                     "intermediate_size": 14336, "num_hidden_layers": 32, "vocab_size": 32000,
                     "num_local_experts": 8, "num_experts_per_tok": 2})"},
    {.model_types = " qwen3 qwen3_vl_text ", .defaults = R"({"head_dim": 128})"},
    {.model_types = " gemma gemma2 ", .defaults = R"({"head_dim": 256})"},
    {.model_types = " gemma3_text ",
     .defaults = R"({"head_dim": 256, "num_attention_heads": 8, "num_key_value_heads": 4, "vocab_size": 262208})"},
    {.model_types = " qwen3_moe qwen3_vl_moe_text phi3 olmo olmo2 olmoe granite cohere "
                    "deepseek_v2 deepseek_v3 kimi_k2 glm4_moe "},
    {.model_types = " qwen2 qwen2_moe qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text ",
     .biases = Architecture::kQkv},
    {.model_types = " gpt_neox phi starcoder2 ", .gated = false, .biases = Architecture::kAll},
    {.model_types = " gpt2 ",
     .gated = false,
     .biases = Architecture::kAll,
     .weights_by_rows = true,
     .defaults = R"({"n_embd": 768, "n_head": 12, "n_layer": 12, "vocab_size": 50257,
                     "activation_function": "gelu_new"})"},
    {.model_types = " bert roberta xlm-roberta camembert ",
     .gated = false,
     .biases = Architecture::kAll,
     .is_encoder = true,
     .defaults = R"({"hidden_size": 768, "num_attention_heads": 12, "intermediate_size": 3072,
                     "num_hidden_layers": 12, "hidden_act": "gelu"})"},
});

constexpr auto kVisionArchitectures = std::to_array<Architecture>({
    {.model_types = " qwen3_vl qwen3_vl_moe vit siglip_vision_model ",
     .gated = false,
     .biases = Architecture::kAll,
     .is_encoder = true},
    {.model_types = " clip_vision_model qwen2_vl ",
     .gated = false,
     .biases = Architecture::kAll,
     .is_encoder = true,
     .defaults = R"({"hidden_act": "quick_gelu"})"},
    {.model_types = " qwen2_5_vl ", .biases = Architecture::kAll, .is_encoder = true},
    {.model_types = " pixtral ", .is_encoder = true},
});

}  // namespace

const Architecture* find_architecture(std::string_view model_type, bool is_vision) {
  using List = std::span<const Architecture>;
  for (const Architecture& architecture : is_vision ? List(kVisionArchitectures) : List(kTextArchitectures)) {
    if (contains(architecture.model_types, fmt::format(" {} ", model_type))) return &architecture;
  }
  return nullptr;
}

}  // namespace warptune::workloads
