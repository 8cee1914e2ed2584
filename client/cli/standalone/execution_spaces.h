#pragma once

#include <string>
#include <string_view>

namespace warptune::cli {

/// Puts __device__ on each function that states no execution space. NVRTC assumes that, and nvcc cannot be told to.
/// It understands as much C++ as warptune's own kernels are written in.
std::string with_execution_spaces(std::string_view code);

}  // namespace warptune::cli
