#pragma once

#include <string_view>

namespace warptune::jit {

struct CubinFacts {
  int registers = 0;
  int frame_bytes = 0;  ///< A thread's stack, which holds its spills.
  int static_shared_bytes = 0;
};

/// Reads a cubin's ELF sections. What it cannot find there is 0.
CubinFacts facts_of_kernel(std::string_view image, std::string_view entry);

}  // namespace warptune::jit
