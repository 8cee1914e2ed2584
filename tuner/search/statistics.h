#pragma once

#include <span>

#include "warptune/v1/results.pb.h"

namespace warptune::tuner {

/// `samples` must not be empty.
double median_of(std::span<const double> samples);

/// The median with its 95% interval. That comes from the samples' ranks, so it assumes no distribution.
v1::Timing timing_of(std::span<const double> samples);

bool intervals_overlap(const v1::Timing& a, const v1::Timing& b);

/// Whether the challenger is ahead by more than the noise: by 1%, which two runs may differ by, and its whole interval.
bool is_clear_gain(const v1::Timing& challenger, const v1::Timing& holder);

}  // namespace warptune::tuner
