// What the client and the server both read from a Result.
#pragma once

#include <optional>
#include <string_view>

#include "warptune/v1/results.pb.h"

namespace warptune {

/// Replayed results are stored under this prefix and the recorded device's name.
inline constexpr std::string_view kReplayPrefix = "replay:";

inline bool is_replayed(std::string_view device) { return device.starts_with(kReplayPrefix); }

/// How this release times a launch on a GPU.
inline constexpr v1::TimingMethod kTimingMethod = v1::TIMING_METHOD_INTERLEAVED;

inline bool is_chained(const v1::Result& result) { return result.timing_method() == v1::TIMING_METHOD_CHAINED; }

/// Whether it is the time of a client's own function, of which the server has no code.
inline bool is_traced(const v1::Result& result) { return result.timing_method() == v1::TIMING_METHOD_TRACED; }

/// If not, their times must be neither compared nor pooled.
inline bool are_timed_alike(const v1::Result& a, const v1::Result& b) { return a.timing_method() == b.timing_method(); }

/// The method's name in files and tables.
inline std::string_view timing_word(const v1::Result& result) {
  return is_chained(result) ? "chained" : is_traced(result) ? "traced" : "interleaved";
}

/// Empty if the word names no method.
inline std::optional<v1::TimingMethod> timing_method_named(std::string_view word) {
  if (word == "chained") return v1::TIMING_METHOD_CHAINED;
  return word == "interleaved" ? std::optional(v1::TIMING_METHOD_INTERLEAVED) : std::nullopt;
}

/// Compares two timed trials by energy if both have measured it, and otherwise by time.
inline bool is_better(const v1::Trial& a, const v1::Trial& b) {
  return a.has_joules() && b.has_joules() ? a.joules() < b.joules() : a.timing().median_us() < b.timing().median_us();
}

/// The better of the own kernel and the library. The own kernel wins a tie, and is returned if neither has a time.
inline const v1::Trial& winner_of(const v1::Result& result) {
  const v1::Trial &own = result.own(), &library = result.library();
  return library.has_timing() && (!own.has_timing() || is_better(library, own)) ? library : own;
}

/// The one of the own kernel and the library that did not win.
inline const v1::Trial& loser_of(const v1::Result& result) {
  return &winner_of(result) == &result.own() ? result.library() : result.own();
}

/// How near a trial comes to the result's roofline, which is 1. It is 0 if that is not known.
inline double share_of_limit(const v1::Result& result, const v1::Trial& trial) {
  return trial.timing().median_us() > 0 ? result.limit_us() / trial.timing().median_us() : 0;
}

/// Whether the GPU was shared or throttled during the final timing.
inline bool is_disturbed(const v1::Result& result) {
  return result.conditions().shared() || result.conditions().throttled();
}

}  // namespace warptune
