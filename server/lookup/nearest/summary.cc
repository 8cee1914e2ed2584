#include "server/lookup/nearest/summary.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>

#include "core/problem/result.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/own_families.h"
#include "kernels/catalog/unfused.h"
#include "warptune/error.h"

namespace warptune::server {
namespace {

constexpr size_t kKernelsKept = 24;
constexpr size_t kKernelsForScale = 8;
constexpr size_t kBestPredicted = 6;
/// This is assumed of a result that came without its trials.
constexpr double kUsualOptimism = 1.06;

/// Whether the value of a key of two launches, such as `first.split`, suits one size only.
bool is_size_specific(const v1::Candidate& two_launches, std::string_view key) {
  const auto parts = kernels::unfused::split(two_launches.family(), "");
  const kernels::OwnFamily* family = kernels::find_own_family(parts.at(key.starts_with("first.") ? 0 : 1).family());
  return family != nullptr &&
         std::ranges::any_of(family->space.parameters(), [&](const kernels::Space::Parameter& parameter) {
           return parameter.is_size_specific && parameter.name == key.substr(key.find('.') + 1);
         });
}

void add_setting(std::string& config, std::string_view name, int64_t value) {
  config.append(config.empty() ? "" : ",").append(name).append("=").append(std::to_string(value));
}

/// Describes one problem's candidates as TimedKernels, with the predicted time in `error`.
class KernelDescriber {
 public:
  KernelDescriber(const v1::Problem& problem, const v1::Device& device) : problem_(problem), device_(device) {}

  /// Empty if the candidate does not fit the problem.
  std::optional<TimedKernel> of(const v1::Candidate& candidate) {
    try {
      return kernels::unfused::is_family(candidate.family()) ? of_two_launches(candidate) : of_one_family(candidate);
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;
      return std::nullopt;
    }
  }

 private:
  [[nodiscard]] TimedKernel of_two_launches(const v1::Candidate& candidate) const {
    TimedKernel kernel{.family = candidate.family()};
    kernel.error = kernels::complete(problem_, device_, candidate.family(), candidate.config()).predicted_us();
    for (const auto& [name, value] : kernels::parse_config(candidate.config())) {
      if (!is_size_specific(candidate, name)) add_setting(kernel.compiled, name, value);
    }
    return kernel;
  }

  std::optional<TimedKernel> of_one_family(const v1::Candidate& candidate) {
    const kernels::OwnFamily& family = kernels::own_family_named(candidate.family(), problem_);
    const auto [facts, is_new] = facts_.try_emplace(&family);
    if (is_new) facts->second = family.facts(problem_, device_);
    const kernels::Values config = kernels::parse_config(candidate.config());

    std::optional<TimedKernel> kernel;
    kernels::Values judged, knobs;
    family.space.walk(facts->second, config, kernels::Space::Reach::kLegal, [&](const kernels::Point& point) {
      if (kernel) return;
      kernel = {.family = candidate.family(), .cubin = cubin_at(family, point), .error = family.predict_us(point)};
      for (const kernels::Space::Parameter& parameter : family.space.parameters()) {
        const int64_t value = point[parameter.name];
        if (parameter.is_size_specific || !parameter.is_knob) judged.emplace(parameter.name, value);
        if (parameter.is_size_specific) continue;
        if (std::ranges::count(family.space.compiled(), parameter.name) > 0) {
          add_setting(kernel->compiled, parameter.name, value);
        } else if (!parameter.is_knob) {
          add_setting(kernel->chosen, parameter.name, value);
        } else {
          knobs.emplace(parameter.name, value);
        }
      }
    });
    if (!kernel) return std::nullopt;
    family.space.walk(facts->second, judged, kernels::Space::Reach::kLegal, [&](const kernels::Point& usual) {
      for (const auto& [name, value] : knobs) {
        if (usual[name] != value) add_setting(kernel->moved, name, value);
      }
    });
    return kernel;
  }

  const v1::Problem& problem_;
  const v1::Device& device_;
  std::map<const kernels::OwnFamily*, kernels::Values> facts_;
};

/// It ends the first line of a summary's text. Those of earlier builds are read until they are computed again.
constexpr std::string_view kInterleavedMark = "i";

double median_of(std::vector<double> values) {
  std::ranges::sort(values);
  return (values[(values.size() - 1) / 2] + values[values.size() / 2]) / 2;
}

std::string_view take_field(std::string_view& text) {
  const auto* end = std::ranges::find_if(text, [](char c) { return c == ' ' || c == '\n'; });
  const std::string_view field(text.begin(), end);
  text.remove_prefix(std::min(field.size() + 1, text.size()));
  return field;
}

template <class Number>
void take_number(std::string_view& text, Number& number) {
  const std::string_view field = take_field(text);
  std::from_chars(field.begin(), field.end(), number);
}

}  // namespace

uint64_t cubin_at(const kernels::OwnFamily& family, const kernels::Point& point) {
  constexpr uint64_t kPrime = 1099511628211;
  uint64_t hash = 1;
  for (const std::string_view name : family.space.compiled()) hash = (hash ^ point[name]) * kPrime;
  return hash;
}

std::optional<SearchSummary> summarize(const v1::Problem& problem, const v1::Device& device, const v1::Result& result,
                                       std::span<const v1::Trial> trials) {
  if (!result.own().has_timing() || is_empty(problem)) return std::nullopt;
  std::vector<const v1::Trial*> timed = {&result.own()};
  for (const v1::Trial& trial : trials) {
    if (trial.has_timing() && !kernels::is_library(trial.candidate().family())) timed.push_back(&trial);
  }
  std::ranges::stable_sort(timed.begin() + 1, timed.end(), {},
                           [](const v1::Trial* trial) { return trial->timing().median_us(); });

  SearchSummary summary{.best_us = result.own().timing().median_us(),
                        .flops = flops_of(problem),
                        .bytes = traffic_bytes_of(problem),
                        .is_compiled = !trials.empty(),
                        .is_chained = is_chained(result)};
  KernelDescriber maker(problem, device);
  std::set<std::pair<std::string, uint64_t>> cubins;
  std::vector<double> errors;
  std::multimap<double, double> errors_by_prediction;
  for (const v1::Trial* trial : timed) {
    std::optional<TimedKernel> kernel = maker.of(trial->candidate());
    if (!kernel || !(kernel->error > 0 && trial->timing().median_us() > 0)) continue;
    const double predicted_us = std::exchange(kernel->error, trial->timing().median_us() / kernel->error);
    errors_by_prediction.emplace(predicted_us, kernel->error);
    if (summary.kernels.size() == kKernelsKept || !cubins.emplace(kernel->family, kernel->cubin).second) continue;
    if (errors.size() < kKernelsForScale) errors.push_back(kernel->error);
    summary.kernels.push_back(std::move(*kernel));
  }
  if (summary.kernels.empty()) return std::nullopt;

  summary.scale = median_of(errors);
  for (TimedKernel& kernel : summary.kernels) kernel.error /= summary.scale;
  errors.clear();
  for (const auto& [predicted_us, error] : errors_by_prediction) {
    if (errors.size() < kBestPredicted) errors.push_back(error / summary.scale);
  }
  summary.optimism = errors.size() < kBestPredicted ? kUsualOptimism : std::max(1.0, median_of(errors));
  return summary;
}

std::string format_summary(const SearchSummary& summary) {
  std::string text =
      fmt::format("{} {} {} {:.5g} {:.5g} {:d}{}\n", summary.best_us, summary.flops, summary.bytes, summary.scale,
                  summary.optimism, summary.is_compiled, summary.is_chained ? "" : kInterleavedMark);
  for (const TimedKernel& kernel : summary.kernels) {
    text += fmt::format("{} {} {} {} {} {:.5g}\n", kernel.family, kernel.compiled, kernel.chosen, kernel.moved,
                        kernel.cubin, kernel.error);
  }
  return text;
}

SearchSummary parse_summary(std::string_view text, size_t most_kernels) {
  SearchSummary summary;
  for (double* number : {&summary.best_us, &summary.flops, &summary.bytes, &summary.scale, &summary.optimism})
    take_number(text, *number);
  const std::string_view flags = take_field(text);
  summary.is_compiled = flags.starts_with('1');
  summary.is_chained = !flags.ends_with(kInterleavedMark);
  while (!text.empty() && summary.kernels.size() < most_kernels) {
    TimedKernel& kernel = summary.kernels.emplace_back();
    for (std::string* field : {&kernel.family, &kernel.compiled, &kernel.chosen, &kernel.moved})
      *field = take_field(text);
    take_number(text, kernel.cubin);
    take_number(text, kernel.error);
  }
  return summary;
}

}  // namespace warptune::server
