// Device code in, cubins out. Nothing here knows what the code computes.
#pragma once

#include <future>
#include <memory>
#include <stop_token>
#include <string>

namespace warptune::jit {

/// One translation unit, with its headers pasted in.
struct Source {
  std::string text;
  std::string architecture;  ///< "sm_90a"
};

struct Cubin {
  std::string key;
  std::string image;  ///< Empty if the source did not compile.
  std::string log;
  int registers = 0;
  int spill_bytes = 0;

  /// Why it must not be run, in one line: a compile error, a spill, or serialized wgmma. Empty if it is fit.
  std::string defect;
};

/// "nvrtc 13.0". Throws kFailedPrecondition if NVRTC is not installed.
const std::string& compiler_version();

/// The hash of the source, the options and the compiler's version.
std::string key_of(const Source& source);

/// Compiles here and now, with no cache. Safe on many threads at once. A mistake in the source is a defect, not a
/// throw.
Cubin compile(const Source& source);

enum class Urgency {
  kAhead,   ///< A job will want it later.
  kNeeded,  ///< A search is about to wait for it.
  kLookup,  ///< A client is waiting: it starts at once, whatever else is queued or running.
};

using PendingCubin = std::shared_future<std::shared_ptr<const Cubin>>;

/// Compiles in the background, through a cache. Thread-safe.
class Compiler {
 public:
  virtual ~Compiler() = default;

  /// Equal requests share one compile, at the highest urgency among them. One that has not started when all who asked
  /// for it have stopped is dropped, and its future throws kCancelled.
  virtual PendingCubin request(const Source& source, Urgency urgency, std::stop_token stop) = 0;
};

}  // namespace warptune::jit
