// The linear layers of a model whose type is not known, from the model that transformers builds.
#pragma once

#include <vector>

#include "client/cli/workloads/collector.h"
#include "client/cli/workloads/config_section.h"
#include "client/cli/workloads/linear_layer.h"

namespace warptune::workloads {

/// Reports the layers that are left out. Throws kInvalidArgument if the model cannot be built.
std::vector<LinearLayer> layers_of_built_model(const ConfigSection& config, const ReadOptions& options, Collector& out);

}  // namespace warptune::workloads
