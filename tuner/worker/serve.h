// The worker's side: answers the server's requests until the server hangs up.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "tuner/bench/gpu_bench.h"

namespace warptune::tuner {

/// All that a worker does with CUDA.
struct WorkerServices {
  std::function<std::vector<Gpu>()> list_gpus;
  std::function<jit::Cubin(const jit::Source&, const std::filesystem::path& artifacts)> compile;
  std::function<std::unique_ptr<Bench>(int ordinal, const std::filesystem::path& cache_dir)> make_bench;
};

/// The whole of a worker program, whose arguments are `probe`, `compile`, `compile-ahead` or
/// `bench ORDINAL CACHE_DIR [LIBRARY...]`. The caller loads those libraries.
[[noreturn]] void run_worker(std::span<char* const> command_line, const WorkerServices& services);

}  // namespace warptune::tuner
