// The search space and the cost model of the portable main loop.
#pragma once

#include "kernels/family/own_family.h"

namespace warptune::kernels {

/// Expressions that say what a family's loaders cost.
struct PortableLoaders {
  std::string_view registers = "0";  ///< Those that they take beyond the loaders of matrices.
  /// Whether they split the indices of every piece into digits. By default, those that take more registers do.
  std::string_view splits_each_piece = "loader_registers > 0";
};

/// Adds to a space that may have facts and requirements of its own.
Space portable_space(Space space = {}, PortableLoaders loaders = {});
double predict_portable_us(const Point& point);

}  // namespace warptune::kernels
