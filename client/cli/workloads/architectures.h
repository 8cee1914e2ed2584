// The types of model that are read without transformers. test_model_config.py compares each with transformers.
#pragma once

#include <array>
#include <string_view>

namespace warptune::workloads {

/// Where a checkpoint has a block's layers. A space separates the modules that are joined into one layer.
struct ModuleNames {
  std::string_view blocks = "model.layers";  ///< Here a space separates the paths that checkpoints use.
  std::string_view qkv = "self_attn.q_proj self_attn.k_proj self_attn.v_proj";
  std::string_view out = "self_attn.o_proj";
  std::string_view up = "mlp.gate_proj mlp.up_proj";
  std::string_view down = "mlp.down_proj";
  std::string_view sparse_mlp = "mlp";
  std::string_view expert_up = "gate_proj up_proj";
  std::string_view expert_down = "down_proj";
  std::string_view head = "lm_head";  ///< An encoder has no head, so this is empty.
};

/// Each is kAlways, empty for never, or the name of the field that says whether the layer has a bias.
struct Biases {
  static constexpr std::string_view kAlways = "always";

  std::string_view qkv = "attention_bias";
  std::string_view out = "attention_bias";
  std::string_view mlp = "mlp_bias";
  std::string_view head = "";
};

/// `sizes` and `fields` hold all the fields that decide its layers, with transformers' defaults. Others are ignored.
struct Architecture {
  static constexpr std::array kSizeFields = {"hidden_size",       "num_attention_heads", "intermediate_size",
                                             "num_hidden_layers", "vocab_size",          "num_key_value_heads",
                                             "head_dim"};

  std::string_view types;          ///< A space separates the values of model_type.
  std::string_view sizes = "[]";   ///< A JSON array for as many of kSizeFields as it has.
  std::string_view fields = "{}";  ///< A JSON object of the others.
  /// A JSON object that maps each further name of a field to the field.
  std::string_view aliases = "{}";
  Biases biases = {};
  bool gated = true;             ///< Whether a gate is multiplied beside the up projection.
  bool weights_by_rows = false;  ///< Whether the blocks store their weights as [k, n].
  ModuleNames modules = {};
};

/// Returns null if the type is not known.
const Architecture* find_architecture(std::string_view model_type);

}  // namespace warptune::workloads
