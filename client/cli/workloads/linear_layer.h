#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warptune::workloads {

/// The paths by which a quantization_config may name one module, such as model.layers.0.mlp.up_proj.
using ModulePaths = std::vector<std::string>;

/// A layer of one block. Query, key and value are one layer, and so are gate and up.
struct LinearLayer {
  /// How tensor parallelism divides it, as in Megatron and vLLM.
  enum class Split { kNone, kOutputs, kInputs, kVocabulary, kUnknown };

  std::string name;
  int64_t n = 0;
  int64_t k = 0;
  Split split = Split::kNone;
  bool has_bias = false;
  std::vector<ModulePaths> parts = {};  ///< The layer fuses these modules.
  bool weights_by_rows = false;         ///< Whether the weights are stored as [k, n].
  int64_t count = 1;                    ///< One forward pass calls the layer this often.
  std::string activation = "";          ///< The activation after the layer, as a config.json names it.
  int64_t experts = 0;                  ///< A dense layer has 0 experts.
  int64_t experts_per_token = 0;
  std::string gate = "";  ///< Of the experts' gate and up, their activation as an expression. Their down layer follows.
  int64_t heads = 0;      ///< A layer outside attention has 0 heads.
  int64_t key_heads = 0;  ///< A layer that makes no keys has 0 key heads.
  int64_t key_width = 0;  ///< How much of n is keys and values.
  bool is_vision = false;
};

/// The function of the expression language for an activation that a config.json names, if there is one.
std::optional<std::string> function_of_activation(const std::string& name);

}  // namespace warptune::workloads
