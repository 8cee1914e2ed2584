// What an operation computes, written as loops over named indices:
//
//   for each batch, row and column:  output[...] = epilogue(sum over the reduction of factors[0][...] *
//   factors[1][...])
//
// Each file of ops/ writes this from its operation's definition, and shares nothing with the kernels.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune::tuner {

struct Loop {
  char index;
  int64_t extent;
};
using Loops = std::vector<Loop>;  ///< The innermost loop comes first.

/// The position along one axis of a tensor, as a sum of multiples of indices. In a window the position is
/// (start + sum) / divisor, and the element is zero unless that is an integer and inside the tensor.
struct Subscript {
  std::vector<std::pair<char, int64_t>> terms;
  bool is_window = false;
  int64_t start = 0, divisor = 1;
};

struct TensorAccess {
  std::string tensor;
  std::vector<Subscript> axes;
};

/// The element whose subscripts are plain indices: a[i,k] is element("a", "ik").
inline TensorAccess element(std::string tensor, std::string_view indices) {
  TensorAccess access{std::move(tensor)};
  for (const char index : indices) access.axes.push_back({{{index, 1}}});
  return access;
}

/// Any group of loops may be empty. With no reduction, `acc` is the plain product of the factors.
struct LoopNest {
  Loops batch, rows, columns, reduction;
  /// There are at most two, and they are the problem's first tensors. The first may not use the columns' indices, nor
  /// the second the rows'. With none there is no `acc`.
  std::vector<TensorAccess> factors;
  TensorAccess output;  ///< Its axes are the problem's coordinates, in their order.
  /// These are added to the second factor. With windows, they join several tensors into one.
  std::vector<TensorAccess> right_addends;
};

/// The number of iterations of the loops together.
inline int64_t trip_count(const Loops& loops) {
  int64_t count = 1;
  for (const Loop& loop : loops) count *= loop.extent;
  return count;
}

/// It describes one product, so only the factors are right for a chain that has not been split into its two.
LoopNest loop_nest_of(const v1::Problem& problem);

}  // namespace warptune::tuner
