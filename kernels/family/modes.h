// The axes of a problem, each with its stride in every tensor.
#pragma once

#include <string>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune::kernels {

/// One axis, or several that every tensor walks as one.
struct Mode {
  std::string letters;  ///< The finest first.
  int64_t extent = 1;
  /// In the tensors up to the output, then in the expression's elements. 0 in one that lacks the axis.
  std::vector<int64_t> strides;
  bool is_counted = false;  ///< The expression uses its coordinate as a value.
};

/// The finest first.
using Modes = std::vector<Mode>;

/// Of an elementwise problem or a contraction, in no order, and without those of extent 1.
Modes modes_of(const v1::Problem& problem);

int64_t count_of(const Modes& modes);

/// Sorts by the stride in one tensor. Those that it lacks come last.
void sort_by_stride(Modes& modes, size_t tensor);

/// Joins the neighbours that allow it.
Modes merged(const Modes& modes);

/// The modes as one tensor sees them: with its stride alone, and merged.
Modes seen_by(Modes modes, size_t tensor);

/// The mode with a tensor's smallest stride other than 0. Null if it has none.
const Mode* finest_of(const Modes& modes, size_t tensor);

}  // namespace warptune::kernels
