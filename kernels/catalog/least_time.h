// The time that no launch of a problem can beat.
#pragma once

#include <optional>

#include "warptune/v1/problem.pb.h"
#include "warptune/v1/results.pb.h"

namespace warptune::kernels {

struct LeastTime {
  double us = 0;
  const char* limit = "";  ///< What sets it, for a message: "its memory's bandwidth".
};

/// From the device's arithmetic peak for the operands' type, its memory's bandwidth and the cost of any launch.
/// It is a bound and not an estimate: work that a mask or padding lets a kernel skip is not counted. Nor are
/// `cached_bytes`, which each launch may find in L2.
LeastTime least_time(const v1::Problem& problem, const v1::Device& device, double cached_bytes = 0);

/// The longer of `flops` at the device's arithmetic peak for the problem's types and `bytes` at its memory's bandwidth.
/// Empty if that peak is not known: on architectures other than sm_80 and sm_90, and for a custom kernel.
std::optional<double> roofline_us(const v1::Problem& problem, const v1::Device& device, double flops, double bytes);

}  // namespace warptune::kernels
