#include "server/results/custom_kernels.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "core/base/fail.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "core/spec/limits.h"

namespace warptune::server {
namespace {

/// The distance is in doublings of sizes. Two values that differ and are not sizes count as many doublings.
double size_distance(const v1::Custom& a, const v1::Custom& b) {
  constexpr double kUnlike = 16;
  double distance = 0;
  for (const auto& [name, text] : a.sizes()) {
    const spec::Value x = spec::Value::read(text),
                      y = spec::Value::read(b.sizes().contains(name) ? b.sizes().at(name) : "");
    if (x.text() == y.text()) continue;
    const bool are_sizes = x.is_integer() && y.is_integer() && x.real() > 0 && y.real() > 0;
    distance += are_sizes ? std::abs(std::log2(x.real() / y.real())) : kUnlike;
  }
  return distance;
}

/// The caller's spec may rule configurations out, but add none: a parameter's value is code.
void narrow_space(const v1::Custom& given, v1::Kernel& stored) {
  const auto& parameters = given.definition().parameters();
  bool overlaps = parameters.size() == stored.parameters_size();
  for (v1::Kernel::Parameter& parameter : *stored.mutable_parameters()) {
    const auto same = std::ranges::find(parameters, parameter.name(), &v1::Kernel::Parameter::name);
    auto& values = *parameter.mutable_values();
    const auto is_gone = [&](const std::string& value) {
      return same == parameters.end() || std::ranges::count(same->values(), value) == 0;
    };
    values.erase(std::remove_if(values.begin(), values.end(), is_gone), values.end());
    overlaps &= !values.empty();
  }
  if (!overlaps)
    fail(Code::kNotFound, "{} was tuned with other parameters; run `warptune tune` on its spec", given.kernel());
  *stored.mutable_constraints() = given.definition().constraints();
  *stored.mutable_sizes() = given.definition().sizes();
}

}  // namespace

v1::Problem CustomKernels::stored(const v1::Problem& problem) const {
  if (!problem.has_custom()) return problem;
  v1::Problem known = problem.custom().has_definition() ? spec::bind(problem) : problem;
  const std::string& revision = known.custom().revision();
  std::optional<v1::Kernel> definition = store_.kernels.find(known, revision);
  if (!definition) {
    fail(Code::kNotFound, "{} has not been tuned{}; if it has a spec, run `warptune tune` on that", known.text(),
         revision.empty() ? "" : " at revision " + revision);
  }
  for (const auto& [path, key] : definition->files()) {
    if (!files_.cache().has(key)) files_.restore(key);
  }
  if (problem.custom().has_definition()) narrow_space(known.custom(), *definition);
  *known.mutable_custom()->mutable_definition() = std::move(*definition);
  return spec::bind(known);
}

v1::Problem CustomKernels::given(const v1::Problem& problem) const {
  if (!problem.custom().has_definition()) return stored(problem);
  v1::Problem bound = spec::bind(problem);
  for (const std::string& key : spec::artifacts_of(bound.custom())) {
    if (!files_.has(key))
      fail(Code::kFailedPrecondition, "the server lacks the file {}; send it with PutArtifact", key);
  }
  for (const auto& [path, key] : bound.custom().definition().files()) {
    if (files_.get(key).size() > spec::kLargestSource)
      fail(Code::kInvalidArgument, "{} is larger than {} MiB; shorten it", path, spec::kLargestSource >> 20);
  }
  return bound;
}

void CustomKernels::admit(const v1::Problem& problem, bool is_tuned) {
  if (!problem.has_custom()) return;
  const std::set<std::string> needed = spec::artifacts_of(problem.custom());
  store_.kernels.put(problem, is_tuned, [&](const std::string& key) {
    return needed.contains(key) ? std::optional(files_.cache().get(key)) : files_.cache().find(key);
  });
}

std::vector<v1::Result> by_closeness(const v1::Problem& problem, std::vector<v1::Result> results) {
  std::set<std::string> seen{problem.text()};
  std::multimap<double, v1::Result*> ranked;
  for (v1::Result& result : results) {
    if (result.objective() == v1::OBJECTIVE_ENERGY && !problem.least_energy()) continue;
    if (seen.insert(result.problem()).second)
      ranked.emplace(size_distance(problem.custom(), parse_problem(result.problem()).custom()), &result);
  }
  std::vector<v1::Result> closest;
  for (const auto& entry : ranked) closest.push_back(std::move(*entry.second));
  return closest;
}

}  // namespace warptune::server
