#include "kernels/family/parts.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/problem/problem.h"

namespace warptune::kernels {

void build_part(const OwnFamily& family, const Values& facts, Values config,
                const std::function<void(const Point&)>& build) {
  if (visit_if_whole(family, facts, config, build)) return;
  // Later parameters depend on earlier ones, so they are the first to be given up.
  const std::span<const Space::Parameter> parameters = family.space.parameters();
  for (size_t kept = parameters.size(); !family.space.allows(facts, config);
       config.erase(std::string(parameters[--kept].name))) {
    if (kept == 0) fail(Code::kInvalidArgument, "no configuration of {} fits every part of the problem", family.name);
  }
  family.space.walk(facts, parse_config(best_with(family, facts, config).config()), Space::Reach::kLegal, build);
}

void build_like(const OwnFamily& family, const v1::Problem& part, const v1::Device& device, const Values& config,
                Plan& plan) {
  if (is_empty(part)) return;
  build_part(family, family.facts(part, device), config,
             [&](const Point& point) { family.build(part, device, point, plan); });
}

WorkspaceReuse::WorkspaceReuse(Plan& plan)
    : launch_(plan.launch),
      first_scratch_(launch_.scratch_bytes()),
      first_counter_(launch_.counter_bytes()),
      most_scratch_(first_scratch_),
      most_counters_(first_counter_) {}

void WorkspaceReuse::rewind() {
  finish();
  launch_.set_scratch_bytes(first_scratch_);
  launch_.set_counter_bytes(first_counter_);
}

void WorkspaceReuse::finish() {
  launch_.set_scratch_bytes(most_scratch_ = std::max(most_scratch_, launch_.scratch_bytes()));
  launch_.set_counter_bytes(most_counters_ = std::max(most_counters_, launch_.counter_bytes()));
}

}  // namespace warptune::kernels
