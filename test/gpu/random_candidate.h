#pragma once

#include <optional>

#include "kernels/catalog/own_families.h"
#include "kernels/catalog/unfused.h"
#include "test/random_problems.h"

namespace warptune::test {

/// Any legal configuration, however slow, with random steps along its knobs. Empty if the family has none.
inline std::optional<v1::Candidate> random_candidate(Dice& dice, const kernels::OwnFamily& family,
                                                     const v1::Problem& problem, const v1::Device& device) {
  const kernels::Values facts = family.facts(problem, device);
  kernels::Values pinned;
  if (!family.space.allows(facts, pinned)) return std::nullopt;
  for (const kernels::Space::Parameter& parameter : family.space.parameters()) {
    const std::string name(parameter.name);
    std::vector<int64_t> values = parameter.values;
    while (!pinned.contains(name) && !values.empty()) {  // A knob whose steps do not fit keeps its default.
      const auto value = values.begin() + dice.below(std::ssize(values));
      pinned[name] = *value;
      values.erase(value);
      if (!family.space.allows(facts, pinned)) pinned.erase(name);
    }
  }
  std::optional<v1::Candidate> found;
  family.space.walk(facts, pinned, kernels::Space::Reach::kLegal,
                    [&](const kernels::Point& point) { found = kernels::candidate_at(family, point); });
  return found;
}

/// A random kernel for each of a mixture's two products.
inline v1::Candidate random_mixture(Dice& dice, const v1::Problem& problem, const v1::Device& device) {
  kernels::unfused::Both<v1::Candidate> parts;
  const auto products = kernels::unfused::products_of(problem).value();
  for (size_t n = 0; n < parts.size(); ++n) {
    for (const char* name : {"portable_experts", dice.one_in(4) ? "portable_experts" : "hopper_experts"}) {
      if (auto found = random_candidate(dice, kernels::own_family_named(name, products.at(n)), products.at(n), device))
        parts.at(n) = *found;
    }
  }
  return kernels::unfused::join(problem, parts);
}

}  // namespace warptune::test
