// What follows from a Result.
#pragma once

#include <optional>
#include <string_view>

#include "core/base/fail.h"
#include "core/problem/result.h"

namespace warptune::client {

/// The library's time over the own kernel's: above 1, the own kernel is faster.
inline std::optional<double> ratio_of(const v1::Result& result) {
  const double own_us = result.own().timing().median_us();
  const double library_us = result.library().timing().median_us();
  return own_us > 0 && library_us > 0 ? std::optional(library_us / own_us) : std::nullopt;
}

/// Throws kInvalidArgument.
inline v1::Objective objective_named(std::string_view name) {
  if (name.empty() || name == "time") return v1::OBJECTIVE_TIME;
  if (name != "energy") fail(Code::kInvalidArgument, "unknown objective '{}'; use time or energy", name);
  return v1::OBJECTIVE_ENERGY;
}

}  // namespace warptune::client
