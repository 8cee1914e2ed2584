// Pairs two sets of results by problem, and tells a change from noise.
#pragma once

#include <string>
#include <vector>

#include "core/problem/result.h"

namespace warptune {

/// A timing's interval covers the noise within one run. This fraction allows for the drift between runs.
inline constexpr double kDefaultNoise = 0.02;

inline constexpr std::string_view kFaster = "faster", kSlower = "slower", kTooClose = "too close to tell";
inline constexpr std::string_view kTimedDifferently = "timed differently";

/// One side's measurement of a problem.
struct Figure {
  const v1::Result* result = nullptr;
  const v1::Trial* trial = nullptr;
};

/// One of the figures may be absent.
struct Match {
  Figure a;
  Figure b;
  std::string verdict;

  [[nodiscard]] bool has_both() const { return a.trial != nullptr && b.trial != nullptr; }
  [[nodiscard]] bool is_comparable() const { return has_both() && are_timed_alike(*a.result, *b.result); }
  [[nodiscard]] const v1::Result& any() const { return a.result != nullptr ? *a.result : *b.result; }
  [[nodiscard]] double change() const { return b.trial->timing().median_us() / a.trial->timing().median_us() - 1; }
};

/// The results of A or of B. They must outlive the matches.
using ComparedSide = std::vector<const v1::Result*>;

ComparedSide side_of(const google::protobuf::RepeatedPtrField<v1::Result>& results);
bool has_several_devices(const ComparedSide& side);

/// In A's order and then B's. If a side has several devices, the devices of a match agree too.
std::vector<Match> match_up(const ComparedSide& a, const ComparedSide& b, bool own_only, double noise);

/// What else differs between the two sides, since it may be the cause of the change, and what makes a time doubtful.
std::string remarks_on(const Match& match);

/// The change of the geometric mean of the comparable times. Empty if there are none.
std::optional<double> mean_change(const std::vector<Match>& matches);

/// "3%" gives 0.03. A bare number is refused, since 0.03 and 3 could each mean either.
double parse_percentage(std::string_view text, std::string_view flag);

}  // namespace warptune
