// Problems that are parts of another: one product of a pair, or some of its rows.
#pragma once

#include <optional>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune {

struct Subproblem {
  /// Where one of its tensors starts: in a tensor of the whole, or if none is named, in an intermediate.
  struct Place {
    std::optional<int> tensor;
    int64_t byte_offset = 0;
  };

  v1::Problem problem;  ///< It has the whole's scalars, used or not, and the workspace that the intermediate leaves.
  std::vector<Place> places;
  int64_t intermediate_bytes = 0;
};

/// Of a pair. It writes the intermediate: the activation's values, or `acc2`.
Subproblem first_product_of(const v1::Problem& pair);

/// It reads the intermediate, and writes the pair's output. That of a mixture writes another part of the intermediate.
Subproblem second_product_of(const v1::Problem& pair);

/// A convolution that gathers, with an intermediate in place of x that holds the gathered pixels.
Subproblem after_gathering(const v1::Problem& conv);

/// A convolution that does not scatter, with a channels-last intermediate in place of its output.
Subproblem before_transposing(const v1::Problem& conv);

/// `count` values of the output's coordinate along `axis`, from `first` on. That is z, i or a convolution's n.
Subproblem slice_of(const v1::Problem& problem, int axis, int64_t first, int64_t count);

}  // namespace warptune
