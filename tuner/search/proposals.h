#pragma once

#include "warptune/v1/tuner.pb.h"

namespace warptune::tuner {

/// Asks the guided search about a list of configurations. Throws kInvalidArgument.
v1::ProposeConfigsResponse propose_configs(const v1::ProposeConfigsRequest& request);

}  // namespace warptune::tuner
