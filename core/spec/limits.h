// How large a custom kernel may be. docs/limits.md lists these.
#pragma once

#include <cstddef>
#include <tuple>

#include "core/base/fail.h"
#include "warptune/v1/kernel.pb.h"

namespace warptune::spec {

// Each limit is in bytes, for one file.
inline constexpr size_t kLargestSpec = size_t{1} << 20;
inline constexpr size_t kLargestSource = size_t{16} << 20;
inline constexpr size_t kLargestData = size_t{8} << 30;

/// Each layout of the tensors has data of its own on the GPU.
inline constexpr size_t kMostLayouts = 64;

/// Throws kInvalidArgument. A reader calls it as the kernel grows, so that it stops early.
inline void check_counts(const v1::Kernel& kernel) {
  for (const auto& [count, most, what] : {std::tuple(kernel.buffers_size(), 128, "tensors"),
                                          {kernel.parameters_size(), 128, "parameters"},
                                          {kernel.constraints_size(), 1024, "constraints"},
                                          {kernel.files_size(), 4096, "sources and headers"}}) {
    if (count > most) fail(Code::kInvalidArgument, "the kernel has more than {} {}; use fewer", most, what);
  }
}

}  // namespace warptune::spec
