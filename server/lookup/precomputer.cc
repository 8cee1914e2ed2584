#include "server/lookup/precomputer.h"

#include <spdlog/spdlog.h>

#include "core/problem/problem.h"
#include "server/base/ticker.h"
#include "server/lookup/stamp.h"

namespace warptune::server {

Precomputer::Precomputer(PrecomputedStore& store, const Devices& devices, const Lookup& lookup)
    : store_(store),
      devices_(devices),
      lookup_(lookup),
      thread_(every(std::chrono::milliseconds(500), "cannot plan the stored results ahead, so lookups are slower",
                    [this] { refresh(); })) {
  catch_up();
}

void Precomputer::catch_up() {
  const std::lock_guard lock(catch_up_mutex_);
  try {
    while (store_.fill_new(compute_)) {
    }
  } catch (const Error& error) {
    spdlog::warn("cannot plan the new results ahead yet: {}", error.what());
  }
}

void Precomputer::refresh() {
  store_.repair(compute_, stop_.get_token());
  for (const std::string& name : store_.devices()) {
    const std::optional<v1::Device> device = devices_.describe(name);
    while (device && !stop_.stop_requested() && store_.replace_outdated(name, stamp_for(*device), compute_)) {
    }
  }
}

Precomputed Precomputer::compute(const StoredSearch& search) const {
  const std::optional<v1::Device> device = devices_.describe(search.result.device());
  if (!device) return {.stamp = "unknown device"};
  Precomputed computed{.stamp = stamp_for(*device)};
  try {
    const v1::Problem problem = parse_problem(search.result.problem());
    if (problem.has_custom()) return computed;
    // Neighbours are ranked by time, so the winners of searches for the least energy would mislead.
    if (const auto summary =
            problem.least_energy() ? std::nullopt : summarize(problem, *device, search.result, search.trials)) {
      Place place = place_of(problem);
      std::string text = format_summary(*summary);
      std::string brief = format_summary(parse_summary(text, kBriefKernels));
      computed.summary = {std::move(place.kind), std::move(place.position), std::move(brief), std::move(text)};
    }
    check_fits_memory(problem, *device);
    computed.answers = lookup_.answers_to_cache(problem, *device, search.result);
  } catch (const Error& error) {
    // A lookup will meet the same error, and deal with it.
    spdlog::debug("cannot plan {} ahead: {}", search.result.problem(), error.what());
  }
  return computed;
}

}  // namespace warptune::server
