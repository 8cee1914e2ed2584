// Whether one measurement is faster than another that was made in a separate run.
#pragma once

#include <string_view>

#include "warptune/v1/results.pb.h"

namespace warptune::cli {

/// An interval holds the noise within a run. This is what is allowed for the drift between runs.
inline constexpr double kDefaultNoise = 0.02;

enum class Verdict { kFaster, kSlower, kTooClose };

/// B against A. They differ only if their intervals are further apart than `noise`, which is a share of the time.
inline Verdict verdict_of(const v1::Timing& a, const v1::Timing& b, double noise) {
  if (b.low_us() > a.high_us() * (1 + noise)) return Verdict::kSlower;
  return a.low_us() > b.high_us() * (1 + noise) ? Verdict::kFaster : Verdict::kTooClose;
}

inline std::string_view words_for(Verdict verdict) {
  return verdict == Verdict::kTooClose ? "too close to tell" : verdict == Verdict::kFaster ? "faster" : "slower";
}

}  // namespace warptune::cli
