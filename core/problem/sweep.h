// Sweeps: a line that stands for many problems. docs/problems.md describes them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune {

/// The most combinations in a line. More are refused before any problem is made.
inline constexpr size_t kMaxSweepSize = 65536;

/// The distinct problems of a line, such as `gemm m=1,16,128 n=128..4096:128 k=1..4096:*2 dtype=f16`, with the last key
/// varying fastest. A line with no sweep gives one. Throws kInvalidArgument.
std::vector<v1::Problem> expand_sweep(std::string_view line);

/// How many combinations expand_sweep() would read, without reading any. Throws as it does for a mistake in a sweep.
size_t sweep_size(std::string_view line);

/// The whole numbers that a sweep such as "1,16..64:*2" stands for. `what` names it in the error.
std::vector<int64_t> expand_numbers(std::string_view sweep, std::string_view what);

}  // namespace warptune
