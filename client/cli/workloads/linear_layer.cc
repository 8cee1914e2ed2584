#include "client/cli/workloads/linear_layer.h"

#include <algorithm>
#include <string_view>

#include "core/base/fail.h"

namespace warptune::workloads {

LinearLayer share_of(LinearLayer layer, int64_t gpus) {
  const auto share = [&](int64_t size, std::string_view what) {
    if (size % gpus != 0) fail(Code::kInvalidArgument, "--tp {} does not divide {}, which is {}", gpus, what, size);
    return size / gpus;
  };
  share(layer.heads, "the number of heads");
  if (layer.split == LinearLayer::Split::kOutputs) {
    // With more GPUs than key heads, each has a copy of one.
    const int64_t key_shares = std::clamp<int64_t>(layer.key_heads, 1, gpus);
    if (layer.key_heads > 0 && gpus % layer.key_heads != 0) share(layer.key_heads, "num_key_value_heads");
    layer.n =
        share(layer.n - layer.key_width, fmt::format("the width of {}", layer.name)) + layer.key_width / key_shares;
  } else if (layer.split == LinearLayer::Split::kInputs) {
    layer.k = share(layer.k, "the MLP's width");
    // The bias is added once, after the all-reduce.
    layer.has_bias = layer.has_bias && gpus == 1;
  } else if (layer.split == LinearLayer::Split::kVocabulary) {
    layer.n = (layer.n + gpus - 1) / gpus;
  }
  return layer;
}

}  // namespace warptune::workloads
