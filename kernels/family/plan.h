#pragma once

#include <vector>

#include "kernels/jit/compiler.h"
#include "warptune/v1/launch.pb.h"

namespace warptune::kernels {

/// A Launch, and what must be compiled for it.
struct Plan {
  v1::Launch launch;
  std::vector<jit::Source> sources;  ///< One for each step, or none if it calls a library.

  /// `jit::key_of(sources[n])`, which the step holds already.
  [[nodiscard]] const std::string& key_of(size_t n) const {
    const v1::Step& step = launch.steps(static_cast<int>(n));
    return step.has_plugin() ? step.plugin().object() : step.kernel().cubin();
  }
};

}  // namespace warptune::kernels
