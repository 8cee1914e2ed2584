#include "client/cli/workloads/linear_layer.h"

#include "client/cli/workloads/text.h"

namespace warptune::workloads {

std::optional<std::string> function_of_activation(const std::string& name) {
  if (is_one_of(name, {"gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_python_tanh", "gelu_accurate"}))
    return "gelu_tanh";
  if (is_one_of(name, {"gelu", "gelu_python"})) return "gelu";
  if (is_one_of(name, {"silu", "swish"})) return "silu";
  if (is_one_of(name, {"", "relu", "tanh", "sigmoid"})) return name;
  return std::nullopt;
}

}  // namespace warptune::workloads
