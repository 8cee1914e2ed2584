// The types of model that are read without transformers. test_model_config.py compares each with transformers.
#pragma once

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

struct Architecture {
  /// A bias is kAlways, empty for never, or the name of the field that says whether there is one.
  static constexpr std::string_view kAlways = "always";

  std::string_view model_type;
  /// A JSON object of all the fields that decide its layers, with transformers' defaults. Others are ignored.
  std::string_view fields;
  /// A JSON object that maps each further name of a field to the field.
  std::string_view aliases = "{}";
  std::string_view qkv_bias = "attention_bias";
  std::string_view out_bias = "attention_bias";
  std::string_view mlp_bias = "mlp_bias";
  bool head_bias = false;
  bool gated = true;             ///< Whether a gate is multiplied beside the up projection.
  bool weights_by_rows = false;  ///< Whether the blocks store their weights as [k, n].
  ModuleNames modules = {};
};

/// Returns null if the type is not known.
const Architecture* find_architecture(std::string_view model_type);

}  // namespace warptune::workloads
