#pragma once

#include <memory>
#include <string>
#include <vector>

#include "kernels/jit/cubin_cache.h"
#include "tuner/bench/bench.h"

namespace warptune::tuner {

struct Gpu {
  int ordinal = 0;  ///< CUDA's number for it, which CUDA_VISIBLE_DEVICES affects.
  std::string uuid;
  v1::Device device;
};

/// Starts the driver but makes no context. Throws kFailedPrecondition if there is no driver or no GPU.
std::vector<Gpu> list_gpus();

/// A bench on a GPU in this process. `compiler` builds the reference kernels, and must outlive it.
/// After a CandidateFailure of KIND_CRASH the process can use CUDA no more. It has no deadline of its own.
std::unique_ptr<Bench> make_gpu_bench(int ordinal, jit::Compiler& compiler, jit::Artifacts artifacts);

}  // namespace warptune::tuner
