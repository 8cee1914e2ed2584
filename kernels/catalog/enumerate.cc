// The part of catalog.h that lists candidates.
#include <algorithm>
#include <map>

#include "core/base/fail.h"
#include "core/problem/exactness.h"
#include "core/problem/experts/experts.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/own_families.h"
#include "kernels/catalog/unfused.h"
#include "kernels/family/slices.h"

namespace warptune::kernels {
namespace {

/// A candidate this much slower than the best, by prediction, is not worth a compile.
constexpr double kWorstSeed = 1.6;
/// How much slower a cubin counts for each chosen one of its kind, since those would share the model's error.
constexpr double kSamenessPenalty = 0.04;
/// The same for each chosen one of its family.
constexpr double kFamilyPenalty = 0.02;

/// The family's position in the registry, then the values that its cubin is compiled for.
using CubinId = std::vector<int64_t>;

CubinId cubin_of(const OwnFamily& family, const Point& point) {
  CubinId id = point.compiled_values();
  id.insert(id.begin(), &family - own_families().data());
  return id;
}

/// Throws if there is no point, unless there is another candidate.
void walk_families(const v1::Problem& problem, const v1::Device& device, bool has_other,
                   const std::function<void(const OwnFamily&, const Point&)>& visit) {
  check_exact(problem);
  std::string reasons;
  for (const Space::Reach reach : {Space::Reach::kPreferred, Space::Reach::kLegal}) {
    bool found = false;
    reasons.clear();
    for (const OwnFamily& family : own_families()) {
      if (family.form != form_of(problem)) continue;
      const std::string reason = family.space.walk(family.facts(problem, device), {}, reach, [&](const Point& point) {
        found = true;
        visit(family, point);
      });
      reasons += fmt::format("{}{}: {}", reasons.empty() ? "" : "; ", family.name, reason);
    }
    if (found) return;
  }
  if (has_other) return;
  if (problem.has_moe()) {
    fail(Code::kFailedPrecondition, "the workspace is too small for this mixture's results; give workspace={} or more",
         MixtureLayout(problem.moe()).bytes);
  }
  if (is_pair(form_of(problem))) reasons += "; two launches: " + Slices(problem, first_product_of).remedy();
  fail(Code::kFailedPrecondition, "no kernel computes this problem on {} ({})", device.name(), reasons);
}

}  // namespace

std::vector<v1::Candidate> candidates(const v1::Problem& problem, const v1::Device& device) {
  std::vector<v1::Candidate> all;
  if (const std::optional<v1::Candidate> two = unfused::best(problem, device)) all.push_back(*two);
  walk_families(problem, device, !all.empty(),
                [&](const OwnFamily& family, const Point& point) { all.push_back(candidate_at(family, point)); });
  std::ranges::stable_sort(all, {}, &v1::Candidate::predicted_us);
  return all;
}

std::vector<v1::Candidate> best_of_each_family(const v1::Problem& problem, const v1::Device& device) {
  std::vector<v1::Candidate> best;
  const std::optional<v1::Candidate> two = unfused::best(problem, device);
  walk_families(problem, device, two.has_value(), [&](const OwnFamily& family, const Point& point) {
    if (best.empty() || best.back().family() != family.name) {
      best.push_back(candidate_at(family, point));
    } else if (family.predict_us(point) < best.back().predicted_us()) {
      best.back() = candidate_at(family, point);
    }
  });
  if (two) best.push_back(*two);
  return best;
}

std::vector<v1::Candidate> diverse_candidates(const v1::Problem& problem, const v1::Device& device, int count,
                                              int variants) {
  std::map<CubinId, std::vector<v1::Candidate>> by_cubin;
  double best_us = 1e300;
  if (const std::optional<v1::Candidate> two = unfused::best(problem, device)) {
    by_cubin[{std::ssize(own_families()), 0}] = {*two};
    best_us = two->predicted_us();
  }
  walk_families(problem, device, !by_cubin.empty(), [&](const OwnFamily& family, const Point& point) {
    const double us = family.predict_us(point);
    best_us = std::min(best_us, us);
    if (us > kWorstSeed * best_us) return;
    std::vector<v1::Candidate>& best = by_cubin[cubin_of(family, point)];
    const auto place = std::ranges::upper_bound(best, us, {}, &v1::Candidate::predicted_us);
    if (place - best.begin() >= variants) return;
    best.insert(place, candidate_at(family, point));
    if (std::ssize(best) > variants) best.pop_back();
  });

  const auto too_slow = [&](const v1::Candidate& each) { return each.predicted_us() > kWorstSeed * best_us; };
  const auto kind_of = [](const CubinId& values) { return CubinId(values.begin(), values.end() - 1); };
  std::map<CubinId, int> chosen_of_kind;
  std::map<int64_t, int> chosen_of_family;
  std::vector<v1::Candidate> chosen;
  std::erase_if(by_cubin, [&](const auto& cubin) { return too_slow(cubin.second.front()); });
  for (; count > 0 && !by_cubin.empty(); --count) {
    const auto next = std::ranges::min_element(by_cubin, {}, [&](const auto& cubin) {
      const double sameness = kSamenessPenalty * chosen_of_kind[kind_of(cubin.first)] +
                              kFamilyPenalty * chosen_of_family[cubin.first.front()];
      return cubin.second.front().predicted_us() * (1 + sameness);
    });
    ++chosen_of_kind[kind_of(next->first)];
    ++chosen_of_family[next->first.front()];
    std::ranges::remove_copy_if(next->second, std::back_inserter(chosen), too_slow);
    by_cubin.erase(next);
  }
  return chosen;
}

}  // namespace warptune::kernels
