// Runs a Launch. Users' programs and the tuner both come through here, so what was timed is what is served.
#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/launch.pb.h"

namespace warptune::launch {

struct Bindings;
class Placement;
class Step;

/// What this process can run. It starts no CUDA, and with `libraries` false it opens none of them.
/// cuDNN is opened only if `problem` is the line of a convolution: a framework that loads later would be bound to the
/// copy that is found here.
v1::Capabilities capabilities(bool libraries, std::string_view problem = {});

/// Gives the image of the cubin with a key.
using CubinFetcher = std::function<std::string(const std::string& key)>;

/// What one call binds to a Launch.
struct Arguments {
  std::span<void* const> tensors;   ///< The first element of each, in the order of Launch.tensors.
  std::span<const double> scalars;  ///< In the order of Launch.scalars.
  void* stream = nullptr;           ///< A CUstream.
  void* workspace = nullptr;        ///< Null for the launcher's own. Aligned to 256 bytes.
  size_t workspace_bytes = 0;
  std::span<void* const> streams_before;  ///< The launch waits for what is queued on these.
  std::span<void* const> streams_after;   ///< What is queued on these later waits for the launch.
  void** done = nullptr;                  ///< If given, it gets the event_behind() of the launch.
};

enum class Plugins { kRefused, kAllowed };

class Launcher {
 public:
  /// Fetches the cubins and starts no CUDA. Throws kFailedPrecondition for a Launch of a higher level,
  /// and for one with host code unless that is allowed.
  Launcher(v1::Launch launch, const CubinFetcher& fetch, Plugins plugins = Plugins::kRefused);
  /// Runs `with_rows(planned.launch(), rows)`, and throws as that does. It fetches nothing, and may outlive `planned`.
  Launcher(const Launcher& planned, int64_t rows);
  ~Launcher();
  Launcher(const Launcher&) = delete;
  Launcher& operator=(const Launcher&) = delete;

  /// Queues the steps on the stream, without synchronizing. It may be captured in a graph, which may outlive this
  /// object, and it may be called from many threads. It runs on the GPU that holds the output.
  /// Throws kInvalidArgument for a pointer that is null, not aligned as the signature says, or overlaps an output, and
  /// for too small a workspace. With kResourceExhausted it has queued nothing. Shapes, strides and types are the
  /// caller's to check.
  void run(const Arguments& arguments) const;

  [[nodiscard]] const v1::Launch& launch() const { return launch_; }

 private:
  using Cubins = std::map<std::string, std::string>;

  void queue_steps(Bindings bindings) const;

  v1::Launch launch_;
  std::shared_ptr<Cubins> cubins_;  ///< Their images by key.
  std::unique_ptr<Placement> placement_;
  std::vector<std::unique_ptr<Step>> steps_;
  bool has_symbols_ = false;
};

}  // namespace warptune::launch
