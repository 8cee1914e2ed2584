// The server's side of warptune-worker: CUDA is used only in other processes.
#pragma once

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "tuner/bench/gpu_bench.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::tuner {

struct WorkerOptions {
  std::filesystem::path program;               ///< The path of warptune-worker.
  std::filesystem::path cache_dir;             ///< The cubin cache.
  std::chrono::milliseconds deadline{10'000};  ///< The time for one check or sample. It grows with the problem.
  std::chrono::milliseconds compile_deadline{120'000};
  std::chrono::milliseconds compiler_idle{30'000};  ///< A compile process with no work ends after this.
  std::vector<std::string> libraries;  ///< The copies of cuBLASLt and cuDNN that a bench loads in place of its own.
};

/// Calls list_gpus() in a process that ends at once.
std::vector<Gpu> probe_gpus(const WorkerOptions& options);

/// Each copy of a library family that a worker can find and load.
std::vector<v1::Library> probe_libraries(const WorkerOptions& options, const std::string& family);

/// A bench in a worker process, which starts now and ends with this object. A crash or a missed deadline is thrown as
/// a CandidateFailure, and the next call goes on in a new process. A process that is killed from outside costs no
/// candidate: the call is repeated, and throws kUnavailable after five such attempts.
std::unique_ptr<Bench> make_worker_bench(const WorkerOptions& options, const Gpu& gpu);

}  // namespace warptune::tuner
