#include "kernels/family/own_family.h"

#include <algorithm>
#include <optional>

#include "core/base/fail.h"

namespace warptune::kernels {
namespace {

/// The values to try in place of `current`: all the others if there are few, else the next on each side.
std::vector<int64_t> steps_from(const Space::Parameter& parameter, int64_t current) {
  const std::vector<int64_t>& values = parameter.values;
  const auto below = std::ranges::lower_bound(values, current), above = std::ranges::upper_bound(values, current);
  const bool few = values.size() <= 4;
  std::vector<int64_t> steps(few || below == values.begin() ? values.begin() : below - 1, below);
  steps.insert(steps.end(), above, few || above == values.end() ? values.end() : above + 1);
  return steps;
}

}  // namespace

v1::Candidate candidate_at(const OwnFamily& family, const Point& point) {
  v1::Candidate candidate;
  candidate.set_family(std::string(family.name));
  candidate.set_config(point.config());
  candidate.set_predicted_us(family.predict_us(point));
  return candidate;
}

Point best_point(const OwnFamily& family, const Values& facts, const Values& pinned) {
  std::optional<Point> best;
  double best_us = 0;
  std::string reason;
  for (const Space::Reach reach : {Space::Reach::kPreferred, Space::Reach::kLegal}) {
    reason = family.space.walk(facts, pinned, reach, [&](const Point& point) {
      if (const double us = family.predict_us(point); !best || us < best_us) {
        best = point;
        best_us = us;
      }
    });
    if (best) return *std::move(best);
  }
  fail(Code::kInvalidArgument, "this configuration of {} does not fit the problem: {}", family.name, reason);
}

Point closest_point(const OwnFamily& family, const Values& facts, std::string_view config) {
  Values pinned = parse_config(config);
  // Later parameters depend on earlier ones, so they are the first to be given up.
  const std::span<const Space::Parameter> parameters = family.space.parameters();
  for (size_t kept = parameters.size(); !family.space.allows(facts, pinned);) {
    if (kept == 0) fail(Code::kInvalidArgument, "no configuration of {} fits every part of the problem", family.name);
    pinned.erase(std::string(parameters[--kept].name));
  }
  return best_point(family, facts, pinned);
}

std::vector<v1::Candidate> neighbours_of(const OwnFamily& family, const Values& facts, const Values& config) {
  // Knobs that are at their defaults follow the parameter that moves. The others stay where the search put them.
  Values kept = config;
  std::vector<int64_t> cubin;
  for (const Space::Parameter& parameter : family.space.parameters()) {
    if (!parameter.is_knob) continue;
    Values others = config;
    const auto own = others.extract(std::string(parameter.name));
    family.space.walk(facts, others, Space::Reach::kLegal, [&](const Point& point) {
      if (point[parameter.name] == own.mapped()) kept.erase(own.key());
    });
  }
  family.space.walk(facts, config, Space::Reach::kLegal, [&](const Point& point) { cubin = point.compiled_values(); });

  std::vector<v1::Candidate> found;
  for (const Space::Parameter& parameter : family.space.parameters()) {
    const std::string name(parameter.name);
    for (const int64_t value : steps_from(parameter, config.at(name))) {
      Values pinned = kept;
      pinned[name] = value;
      family.space.walk(facts, pinned, Space::Reach::kPreferred, [&](const Point& point) {
        if (point.compiled_values() == cubin) found.push_back(candidate_at(family, point));
      });
    }
  }
  return found;
}

}  // namespace warptune::kernels
