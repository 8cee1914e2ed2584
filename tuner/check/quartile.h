// The typical magnitude of an output, from which its default absolute tolerance follows.
#pragma once

#include <algorithm>
#include <span>

namespace warptune::tuner {

/// `magnitudes` are positive and ascending, and there is at least one.
///
/// A mask puts a huge constant into an output, or adds one to it. If that covers the quartile, most magnitudes lie
/// close to it, and those that matter lie far below.
inline double lower_quartile_without_mask(std::span<const double> magnitudes) {
  constexpr double kMaskRatio = 64;
  const double quartile = magnitudes[magnitudes.size() / 4], reach = quartile / kMaskRatio;
  const auto below = [&](double bound) -> size_t {
    return std::ranges::lower_bound(magnitudes, bound) - magnitudes.begin();
  };
  const bool is_mask = below(reach) > 0 && 2 * (below(quartile + reach) - below(quartile - reach)) > magnitudes.size();
  return is_mask ? lower_quartile_without_mask(magnitudes.first(below(reach))) : quartile;
}

}  // namespace warptune::tuner
