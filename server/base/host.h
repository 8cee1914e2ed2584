// The seam between the server and the machine that it runs on. Tests put a fake one in its place.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "core/base/embedded.h"
#include "kernels/jit/compiler.h"
#include "server/base/metrics.h"
#include "server/base/options.h"
#include "tuner/bench/gpu_bench.h"
#include "warptune/v1/tuner.pb.h"

namespace warptune::server {

struct Host {
  /// Changes whenever probe_gpus may answer otherwise. Empty if that cannot be told.
  std::string key;
  /// Throws kFailedPrecondition if there is no driver or no GPU.
  std::function<std::vector<tuner::Gpu>()> probe_gpus;
  /// The copies of a library family that are installed.
  std::function<std::vector<v1::Library>(const std::string& family)> probe_libraries;
  /// The bench runs these files of cuBLASLt and cuDNN in place of those that it would find.
  std::function<std::unique_ptr<tuner::Bench>(const tuner::Gpu&, const std::vector<std::string>& libraries)> make_bench;
  std::shared_ptr<jit::Compiler> compiler;
  /// The recordings and winners that came with the program.
  std::span<const EmbeddedFile> shipped;
  std::shared_ptr<Metrics> metrics = std::make_shared<Metrics>();
};

/// This machine. All that touches CUDA or compiles happens in warptune-worker processes, and none is started here.
Host local_host(const Options& options);

}  // namespace warptune::server
