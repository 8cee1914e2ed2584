// Device code in, cubins out. Nothing here knows what the code computes.
#pragma once

#include <filesystem>
#include <future>
#include <map>
#include <memory>
#include <stop_token>
#include <string>
#include <vector>

namespace warptune::jit {

enum class Toolchain {
  kOwn,    ///< NVRTC, on warptune's own code, which has its headers pasted in.
  kNvrtc,  ///< The rest are for users' code, which may spill.
  kNvcc,
  kPlugin,  ///< nvcc, to a shared object.
  kGiven,   ///< None: the text is the key of an artifact, which is the cubin.
};

/// One translation unit.
struct Source {
  std::string text;
  std::string architecture;  ///< "sm_90a"
  Toolchain toolchain = Toolchain::kOwn;
  bool wants_ptx = false;  ///< In place of machine code.
  std::vector<std::string> options;

  // Of users' code.
  std::string entry;                         ///< The kernel, as C++ names it.
  std::map<std::string, std::string> files;  ///< What the text may include: artifacts by path.
  std::vector<std::string> include_folders;
  std::string shown_folder;  ///< Messages and line information put it before relative paths.
};

struct Cubin {
  std::string key;
  std::string image;  ///< Empty if the source did not compile.
  std::string log;
  int registers = 0;
  int spill_bytes = 0;

  /// Why it must not be run, in one line: a compile error, a spill, or serialized wgmma. Empty if it is fit.
  std::string defect;
  std::string entry;  ///< The symbol of Source::entry.
};

/// "nvrtc 13.0". Throws kFailedPrecondition if that compiler is not installed.
const std::string& compiler_version(Toolchain toolchain = Toolchain::kOwn);

/// The hash of the source, the options and the compiler's version.
std::string key_of(const Source& source);

/// Compiles here and now, with no cache. Safe on many threads at once. A mistake in the source is a defect, not a
/// throw. Only users' code needs the folder of `artifacts`.
Cubin compile(const Source& source, const std::filesystem::path& artifacts = {});

/// Whether a cache should keep it. Users' code may have failed for a fault of the host's, which can be mended.
inline bool is_worth_keeping(const Source& source, const Cubin& cubin) {
  return source.toolchain == Toolchain::kOwn || !cubin.image.empty();
}

enum class Urgency {
  kAhead,        ///< A job will want it later.
  kNeeded,       ///< A search is about to wait for it.
  kLookup,       ///< A client is waiting: it starts at once, whatever else is queued or running.
  kExactLookup,  ///< The same for a tuned answer, which goes before the guesses for untuned problems.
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
