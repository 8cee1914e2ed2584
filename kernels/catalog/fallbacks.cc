#include "kernels/catalog/fallbacks.h"

#include <algorithm>
#include <map>

#include "kernels/catalog/own_families.h"
#include "kernels/catalog/unfused.h"

namespace warptune::kernels {
namespace {

using ByRegisters = std::map<int64_t, v1::Candidate>;

/// The best-predicted candidate for each estimate of registers.
ByRegisters best_by_registers(const OwnFamily& family, const Values& facts, Space::Reach reach) {
  Values pinned;
  for (const Space::Parameter& parameter : family.space.parameters()) {
    // A block that shares its SM has half the registers, which would undo what a smaller tile gains.
    if (parameter.name == "occupancy") pinned.emplace(parameter.name, 1);
  }
  ByRegisters best;
  family.space.walk(facts, pinned, reach, [&](const Point& point) {
    const auto [entry, is_new] = best.try_emplace(point["registers"]);
    if (is_new || family.predict_us(point) < entry->second.predicted_us()) {
      entry->second = candidate_at(family, point);
    }
  });
  return best;
}

ByRegisters::const_iterator fastest_up_to(const ByRegisters& all, int64_t registers) {
  return std::ranges::min_element(all.begin(), all.upper_bound(registers), {},
                                  [](const auto& entry) { return entry.second.predicted_us(); });
}

std::vector<v1::Candidate> lighter_kernels(const v1::Problem& problem, const v1::Device& device, Space::Reach reach) {
  std::vector<v1::Candidate> lighter;
  for (const OwnFamily& family : own_families()) {
    if (family.form != form_of(problem)) continue;
    const ByRegisters all = best_by_registers(family, family.facts(problem, device), reach);
    if (all.empty()) continue;
    // What a kernel takes beyond the family's least is mostly accumulators, and each step halves that at least.
    const int64_t least = all.begin()->first;
    auto step = fastest_up_to(all, all.rbegin()->first);
    do {
      step = fastest_up_to(all, least + (step->first - least) / 2);
      lighter.push_back(step->second);
    } while (step->first > least);
  }
  return lighter;
}

}  // namespace

std::vector<v1::Candidate> lighter_candidates(const v1::Problem& problem, const v1::Device& device) {
  std::vector<v1::Candidate> lighter = lighter_kernels(problem, device, Space::Reach::kPreferred);
  if (lighter.empty()) lighter = lighter_kernels(problem, device, Space::Reach::kLegal);
  if (const auto products = unfused::products_of(problem)) {
    const std::vector<v1::Candidate> first = lighter_candidates(products->front(), device);
    const std::vector<v1::Candidate> second = lighter_candidates(products->back(), device);
    for (size_t n = 0; n < std::max(first.size(), second.size()); ++n) {
      const auto nth = [&](const auto& all) { return all.at(std::min(n, all.size() - 1)); };
      lighter.push_back(unfused::join(problem, {nth(first), nth(second)}));
    }
  }
  std::ranges::stable_sort(lighter, {}, &v1::Candidate::predicted_us);
  return lighter;
}

}  // namespace warptune::kernels
