// What a config.json leaves to its model_type.
#pragma once

#include <string_view>

namespace warptune::workloads {

struct Architecture {
  enum Biases { kNone, kQkv, kAll };

  std::string_view model_types;  ///< Each between spaces.
  bool gated = true;             ///< Whether a gate is multiplied beside the up projection.
  Biases biases = kNone;         ///< Unless the file says otherwise.
  bool is_encoder = false;       ///< It has no head over the vocabulary.
  bool weights_by_rows = false;  ///< The blocks store theirs as [k, n].
  /// A JSON object of the fields that Transformers leaves out when they have these values.
  std::string_view defaults = "{}";
};

/// Null if the type is not known.
const Architecture* find_architecture(std::string_view model_type, bool is_vision);

}  // namespace warptune::workloads
