// Which problems can learn from each other, and how far apart they are.
#pragma once

#include <string>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune::server {

struct Place {
  /// A hash of all but the sizes: the operation, its types, layouts, alignment and epilogue.
  std::string kind;
  /// The logarithms of its sizes, weighted by how much each bears on the choice of a kernel. Every problem of a kind
  /// has as many, and the distance of two is the sum of their differences.
  std::vector<float> position;
};

/// Takes a built-in problem.
Place place_of(const v1::Problem& problem);

}  // namespace warptune::server
