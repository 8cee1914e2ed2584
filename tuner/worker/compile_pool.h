#pragma once

#include <memory>

#include "kernels/jit/compiler.h"
#include "tuner/worker/worker_bench.h"

namespace warptune::tuner {

/// A compiler that runs in up to `processes` worker processes, and in more for lookups. They end when idle.
std::unique_ptr<jit::Compiler> make_compile_pool(const WorkerOptions& options, int processes);

}  // namespace warptune::tuner
