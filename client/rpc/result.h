// What follows from a Result.
#pragma once

#include <optional>
#include <string_view>

#include "core/base/fail.h"
#include "warptune/v1/results.pb.h"

namespace warptune::client {

/// The better of the own kernel and the library. Null if neither has a time.
inline const v1::Trial* winner_of(const v1::Result& result) {
  const v1::Trial& own = result.own();
  const v1::Trial& library = result.library();
  if (!library.has_timing()) return own.has_timing() ? &own : nullptr;
  if (own.has_joules() && library.has_joules()) return own.joules() <= library.joules() ? &own : &library;
  return own.has_timing() && own.timing().median_us() <= library.timing().median_us() ? &own : &library;
}

/// The library's time over the own kernel's: above 1, the own kernel is faster.
inline std::optional<double> ratio_of(const v1::Result& result) {
  const double own_us = result.own().timing().median_us();
  const double library_us = result.library().timing().median_us();
  return own_us > 0 && library_us > 0 ? std::optional(library_us / own_us) : std::nullopt;
}

inline bool is_disturbed(const v1::Result& result) {
  return result.conditions().shared() || result.conditions().throttled();
}

/// Throws kInvalidArgument.
inline v1::Objective objective_named(std::string_view name) {
  if (name.empty() || name == "time") return v1::OBJECTIVE_TIME;
  if (name != "energy") fail(Code::kInvalidArgument, "unknown objective '{}'; use time or energy", name);
  return v1::OBJECTIVE_ENERGY;
}

inline bool is_replayed(std::string_view device) { return device.starts_with("replay:"); }

}  // namespace warptune::client
