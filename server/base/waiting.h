// Waiting for a compile, for as long as somebody wants it.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <stop_token>

#include "kernels/jit/compiler.h"

namespace warptune::server {

/// Whether the work is still of use. Empty means always.
using Wanted = std::function<bool()>;

/// gRPC's synchronous API tells of a cancellation only when asked, and thousands of calls may be waiting.
inline constexpr std::chrono::milliseconds kLongestPollInterval{250};

/// Asks a compiler for cubins on behalf of one caller. `get()` on a future from here throws kCancelled soon after
/// `wanted` turns false, and is the only way to wait for it. Compiles that have not started end with this object.
class CompilesWhileWanted final : public jit::Compiler {
 public:
  CompilesWhileWanted(jit::Compiler& compiler, Wanted wanted);
  ~CompilesWhileWanted() override;

  jit::PendingCubin request(const jit::Source& source, jit::Urgency urgency, std::stop_token /*stop*/) override;

 private:
  jit::Compiler& compiler_;
  const Wanted wanted_;
  std::stop_source done_;
};

}  // namespace warptune::server
