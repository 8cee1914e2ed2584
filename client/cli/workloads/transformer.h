// The linear layers of a model, from its config.json.
#pragma once

#include <vector>

#include "client/cli/workloads/collector.h"
#include "client/cli/workloads/config_section.h"
#include "client/cli/workloads/linear_layer.h"

namespace warptune::workloads {

/// Works out the layers of a known type, and has transformers build any other. Throws kInvalidArgument.
std::vector<LinearLayer> layers_of_model(const ConfigSection& config, const ReadOptions& options, Collector& out);

}  // namespace warptune::workloads
