#pragma once

#include <memory>

#include "kernels/jit/compiler.h"
#include "tuner/worker/worker_bench.h"

namespace warptune::tuner {

/// A compiler that runs in up to `processes` worker processes, and in more for lookups. They end when idle.
/// A cubin is in the cache by the time its future is ready. A compiler that crashes or hangs gives a defect, which is
/// not cached. What is unfinished when the pool ends throws kCancelled.
std::unique_ptr<jit::Compiler> make_compile_pool(const WorkerOptions& options, int processes);

}  // namespace warptune::tuner
