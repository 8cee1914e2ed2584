// The linear layers of a model whose type is known, worked out from its config.json.
#pragma once

#include <optional>
#include <vector>

#include "client/cli/workloads/collector.h"
#include "client/cli/workloads/config_section.h"
#include "client/cli/workloads/linear_layer.h"

namespace warptune::workloads {

/// Returns nothing, and adds no remark, if only transformers can work out the layers. Throws kInvalidArgument.
std::optional<std::vector<LinearLayer>> layers_of_known_model(const ConfigSection& config, Collector& out);

}  // namespace warptune::workloads
