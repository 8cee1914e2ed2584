// Describes this host's GPUs. Nothing here makes a context.
#pragma once

#include "tuner/bench/gpu_bench.h"

namespace warptune::tuner {

Gpu describe_gpu(int ordinal);

}  // namespace warptune::tuner
