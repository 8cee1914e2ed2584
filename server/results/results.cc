#include "server/results/results.h"

#include <algorithm>

#include "core/base/error_context.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/least_time.h"
#include "kernels/jit/compiler.h"
#include "kernels/ops/custom/custom.h"

namespace warptune::server {

const std::string& compiler_if_installed() {
  static const std::string version = []() -> std::string {
    try {
      return jit::compiler_version();
    } catch (const Error&) {
      return "";
    }
  }();
  return version;
}

bool is_stale_code(const v1::Result& result, const v1::Trial& trial, std::string_view revision) {
  if (result.timing_method() != kTimingMethod) return true;
  const std::string& family = trial.candidate().family();
  if (kernels::is_library(family)) return false;
  const bool used_nvrtc = family != kernels::custom::kFamily || result.compiler().starts_with("nvrtc");
  return trial.revision() != revision ||
         (used_nvrtc && !compiler_if_installed().empty() && result.compiler() != compiler_if_installed());
}

Results::Results(const Store& store, const Devices& devices, const std::vector<tuner::Recording>& shipped)
    : store_(store), devices_(devices) {
  for (const tuner::Recording& winners : shipped) {
    for (const tuner::RecordedSearch& search : winners.searches) shipped_.push_back(search.result);
  }
  std::ranges::stable_sort(shipped_, {}, &v1::Result::problem);
}

std::vector<v1::Result> Results::of(const std::string& problem) const {
  std::vector<v1::Result> results = store_.searches.current_of(problem);
  const auto shipped = std::ranges::equal_range(shipped_, problem, {}, &v1::Result::problem);
  results.insert(results.end(), shipped.begin(), shipped.end());
  return results;
}

// A negative cursor lies among the shipped results: -1 is the first.
Page<v1::Result> Results::list(std::string_view problem, std::string_view device, int64_t cursor, int limit) const {
  Page<v1::Result> page;
  if (cursor >= 0) page = store_.searches.current(problem, device, cursor, limit);
  for (int64_t i = cursor < 0 ? -(cursor + 1) : 0; page.next == 0 && i < std::ssize(shipped_); ++i) {
    const v1::Result& result = shipped_[i];
    if ((!problem.empty() && problem != result.problem()) || (!device.empty() && device != result.device())) continue;
    if (std::ranges::count(store_.searches.current_of(result.problem()), result.device(), &v1::Result::device) > 0)
      continue;
    if (std::ssize(page.items) == limit) {
      page.next = -(i + 1);
    } else {
      page.items.push_back(result);
    }
  }
  for (v1::Result& result : page.items) annotate(result);
  return page;
}

void Results::annotate(v1::Result& result) const {
  result.set_stale(is_stale(result));
  set_limit(result);
}

void Results::set_limit(v1::Result& result) const {
  const std::optional<v1::Device> device = devices_.describe(result.device());
  // Another release may have written the line.
  const std::optional<double> limit_us = try_or_default([&] {
    return device ? kernels::roofline_us(parse_problem(result.problem()), *device, result.flops(), result.bytes())
                  : std::nullopt;
  });
  if (limit_us) result.set_limit_us(*limit_us);
}

bool Results::is_stale(const v1::Result& result) const {
  if (is_traced(result)) return false;
  const v1::Trial& trial = result.has_own() ? result.own() : result.library();
  return is_stale_code(result, trial, latest_revision(result, trial)) ||
         is_stale_driver(result.device(), result.driver());
}

std::string Results::latest_revision(const v1::Result& result, const v1::Trial& trial) const {
  if (trial.candidate().family() != kernels::custom::kFamily) return kernels::revision_of(trial.candidate());
  const std::optional<v1::Kernel> latest = store_.kernels.find(parse_problem(result.problem()), "");
  return latest ? spec::revision_of(*latest) : "";
}

bool Results::is_stale_driver(std::string_view device, std::string_view driver) const {
  const std::string installed = devices_.driver_of(device);
  return !installed.empty() && driver != installed;
}

}  // namespace warptune::server
