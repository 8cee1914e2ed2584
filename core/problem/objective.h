// The objective is part of a problem's key: the fastest launch and the thriftiest are two results.
#pragma once

#include <string>
#include <string_view>

#include "warptune/v1/problem.pb.h"
#include "warptune/v1/results.pb.h"

namespace warptune {

inline v1::Objective objective_of(const v1::Problem& problem) {
  return problem.least_energy() ? v1::OBJECTIVE_ENERGY : v1::OBJECTIVE_TIME;
}

/// A canonical line with its objective changed.
inline std::string with_objective(std::string_view line, v1::Objective objective) {
  constexpr std::string_view kLastWord = " objective=energy";
  if (line.ends_with(kLastWord)) line.remove_suffix(kLastWord.size());
  return std::string(line).append(objective == v1::OBJECTIVE_ENERGY ? kLastWord : "");
}

/// Makes a normalized problem the one whose best launch takes the least energy.
inline void aim_at_least_energy(v1::Problem& problem) {
  problem.set_least_energy(true);
  problem.set_text(with_objective(problem.text(), v1::OBJECTIVE_ENERGY));
}

}  // namespace warptune
