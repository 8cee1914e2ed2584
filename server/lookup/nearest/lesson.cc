#include "server/lookup/nearest/lesson.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <set>

#include "kernels/catalog/catalog.h"
#include "kernels/catalog/own_families.h"
#include "kernels/catalog/unfused.h"
#include "warptune/error.h"

namespace warptune::server {
namespace {

constexpr size_t kLeadsKept = 24;
constexpr size_t kLeadsForScale = 8;
constexpr size_t kFavourites = 6;
/// For a result that came without its trials.
constexpr double kUsualOptimism = 1.06;

/// These deal the tiles out over the SMs, so they hold for one size only.
bool divides_work(std::string_view parameter) {
  constexpr std::array<std::string_view, 6> kNames = {"stream", "split", "settle", "balance", "order", "band"};
  return std::ranges::count(kNames, parameter.substr(parameter.find('.') + 1)) > 0;
}

void add_setting(std::string& config, std::string_view name, int64_t value) {
  config.append(config.empty() ? "" : ",").append(name).append("=").append(std::to_string(value));
}

/// Turns one problem's candidates into leads, whose `error` is for now their predicted time.
class LeadMaker {
 public:
  LeadMaker(const v1::Problem& problem, const v1::Device& device) : problem_(problem), device_(device) {}

  /// Empty if it no longer fits.
  std::optional<Lead> of(const v1::Candidate& candidate) {
    try {
      return kernels::unfused::is_family(candidate.family()) ? of_two_launches(candidate) : of_one_family(candidate);
    } catch (const Error& error) {
      if (error.code() != Code::kInvalidArgument) throw;
      return std::nullopt;
    }
  }

 private:
  [[nodiscard]] Lead of_two_launches(const v1::Candidate& candidate) const {
    Lead lead{.family = candidate.family()};
    lead.error = kernels::complete(problem_, device_, candidate.family(), candidate.config()).predicted_us();
    for (const auto& [name, value] : kernels::parse_config(candidate.config())) {
      if (!divides_work(name)) add_setting(lead.compiled, name, value);
    }
    return lead;
  }

  std::optional<Lead> of_one_family(const v1::Candidate& candidate) {
    const kernels::OwnFamily& family = kernels::own_family_named(candidate.family(), problem_);
    const auto [facts, is_new] = facts_.try_emplace(&family);
    if (is_new) facts->second = family.facts(problem_, device_);
    const kernels::Values config = kernels::parse_config(candidate.config());

    std::optional<Lead> lead;
    kernels::Values judged, knobs;
    family.space.walk(facts->second, config, kernels::Space::Reach::kLegal, [&](const kernels::Point& point) {
      if (lead) return;
      lead = {.family = candidate.family(), .cubin = cubin_at(family, point), .error = family.predict_us(point)};
      for (const kernels::Space::Parameter& parameter : family.space.parameters()) {
        const int64_t value = point[parameter.name];
        if (divides_work(parameter.name) || !parameter.is_knob) judged.emplace(parameter.name, value);
        if (divides_work(parameter.name)) continue;
        if (std::ranges::count(family.space.compiled(), parameter.name) > 0) {
          add_setting(lead->compiled, parameter.name, value);
        } else if (!parameter.is_knob) {
          add_setting(lead->chosen, parameter.name, value);
        } else {
          knobs.emplace(parameter.name, value);
        }
      }
    });
    if (!lead) return std::nullopt;
    family.space.walk(facts->second, judged, kernels::Space::Reach::kLegal, [&](const kernels::Point& usual) {
      for (const auto& [name, value] : knobs) {
        if (usual[name] != value) add_setting(lead->moved, name, value);
      }
    });
    return lead;
  }

  const v1::Problem& problem_;
  const v1::Device& device_;
  std::map<const kernels::OwnFamily*, kernels::Values> facts_;
};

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

std::optional<Lesson> lesson_of(const v1::Problem& problem, const v1::Device& device, const v1::Result& result,
                                std::span<const v1::Trial> trials) {
  if (!result.own().has_timing() || is_empty(problem)) return std::nullopt;
  std::vector<const v1::Trial*> timed = {&result.own()};
  for (const v1::Trial& trial : trials) {
    if (trial.has_timing() && !kernels::is_library(trial.candidate().family())) timed.push_back(&trial);
  }
  std::ranges::stable_sort(timed.begin() + 1, timed.end(), {},
                           [](const v1::Trial* trial) { return trial->timing().median_us(); });

  Lesson lesson{.best_us = result.own().timing().median_us(),
                .flops = flops_of(problem),
                .bytes = traffic_bytes_of(problem),
                .is_compiled = !trials.empty()};
  LeadMaker maker(problem, device);
  std::set<std::pair<std::string, uint64_t>> cubins;
  std::vector<double> errors;
  std::multimap<double, double> errors_by_prediction;
  for (const v1::Trial* trial : timed) {
    std::optional<Lead> lead = maker.of(trial->candidate());
    if (!lead || !(lead->error > 0 && trial->timing().median_us() > 0)) continue;
    const double predicted_us = std::exchange(lead->error, trial->timing().median_us() / lead->error);
    errors_by_prediction.emplace(predicted_us, lead->error);
    if (lesson.leads.size() == kLeadsKept || !cubins.emplace(lead->family, lead->cubin).second) continue;
    if (errors.size() < kLeadsForScale) errors.push_back(lead->error);
    lesson.leads.push_back(std::move(*lead));
  }
  if (lesson.leads.empty()) return std::nullopt;

  lesson.scale = median_of(errors);
  for (Lead& lead : lesson.leads) lead.error /= lesson.scale;
  errors.clear();
  for (const auto& [predicted_us, error] : errors_by_prediction) {
    if (errors.size() < kFavourites) errors.push_back(error / lesson.scale);
  }
  lesson.optimism = errors.size() < kFavourites ? kUsualOptimism : std::max(1.0, median_of(errors));
  return lesson;
}

std::string format_lesson(const Lesson& lesson) {
  std::string text = fmt::format("{} {} {} {:.5g} {:.5g} {:d}\n", lesson.best_us, lesson.flops, lesson.bytes,
                                 lesson.scale, lesson.optimism, lesson.is_compiled);
  for (const Lead& lead : lesson.leads) {
    text += fmt::format("{} {} {} {} {} {:.5g}\n", lead.family, lead.compiled, lead.chosen, lead.moved, lead.cubin,
                        lead.error);
  }
  return text;
}

Lesson parse_lesson(std::string_view text, size_t most_leads) {
  Lesson lesson;
  for (double* number : {&lesson.best_us, &lesson.flops, &lesson.bytes, &lesson.scale, &lesson.optimism})
    take_number(text, *number);
  lesson.is_compiled = take_field(text) == "1";
  while (!text.empty() && lesson.leads.size() < most_leads) {
    Lead& lead = lesson.leads.emplace_back();
    for (std::string* field : {&lead.family, &lead.compiled, &lead.chosen, &lead.moved}) *field = take_field(text);
    take_number(text, lead.cubin);
    take_number(text, lead.error);
  }
  return lesson;
}

}  // namespace warptune::server
