#pragma once

#include "core/launch/driver.h"
#include "warptune/v1/results.pb.h"

namespace warptune::launch {

/// All of a GPU's description but the driver's version. It needs no context.
v1::Device describe_device(CUdevice handle);

}  // namespace warptune::launch
