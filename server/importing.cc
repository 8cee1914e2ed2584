#include "server/importing.h"

#include <cmath>

#include "kernels/catalog/catalog.h"
#include "kernels/catalog/devices.h"
#include "kernels/catalog/space.h"
#include "kernels/problem/problem.h"
#include "kernels/support/fail.h"
#include "server/jobs/board.h"
#include "tuner/search/statistics.h"

namespace warptune::server {
namespace {

using Imported = v1::ImportResultsResponse;

v1::Device device_of_import(const std::string& name, Devices& devices) {
  if (name.empty()) fail(Code::kInvalidArgument, "it names no device");
  // The server's --replay must not turn a real device into a replayed one.
  if (auto real = is_replayed(name) ? std::nullopt : devices.describe(kernels::canonical_device_name(name)))
    return *real;
  return devices.resolve(name, "").device;
}

std::string checked_note(const std::string& text, std::string_view what) {
  constexpr size_t kLongest = 200;
  if (text.size() > kLongest || std::ranges::any_of(text, [](unsigned char c) { return c < ' '; }))
    fail(Code::kInvalidArgument, "the {} must be one line of at most {} characters", what, kLongest);
  return text;
}

v1::Timing checked_timing(const v1::Timing& given) {
  const double median = given.median_us();
  if (!(median > 0 && std::isfinite(median))) fail(Code::kInvalidArgument, "a time of {} us is not above 0", median);
  v1::Timing timing;
  timing.set_median_us(median);
  timing.set_low_us(given.low_us() == 0 ? median : given.low_us());
  timing.set_high_us(given.high_us() == 0 ? median : given.high_us());
  if (!(timing.low_us() > 0 && timing.low_us() <= median && median <= timing.high_us()) ||
      std::isinf(timing.high_us())) {
    fail(Code::kInvalidArgument, "the time of {} us lies outside its interval, {} to {}", median, timing.low_us(),
         timing.high_us());
  }
  return timing;
}

/// Only another revision of a family may have had fewer parameters.
v1::Candidate checked_own_kernel(const v1::Problem& problem, const v1::Device& device, const v1::Trial& trial) {
  const v1::Candidate& given = trial.candidate();
  if (given.family().empty()) fail(Code::kInvalidArgument, "it names no family");
  v1::Candidate candidate = kernels::complete(problem, device, given.family(), given.config());
  const kernels::Values stated = kernels::parse_config(given.config());
  for (const auto& [name, value] : kernels::parse_config(candidate.config())) {
    if (stated.contains(name)) continue;
    if (trial.revision().empty() || trial.revision() == kernels::revision_of(candidate))
      fail(Code::kInvalidArgument, "the configuration leaves {} out, so it does not say what was timed", name);
    candidate.set_config(given.config());
    break;
  }
  return candidate;
}

v1::Candidate checked_library(const v1::Problem& problem, const v1::Device& device, v1::Candidate given) {
  if (!kernels::is_library(given.family())) fail(Code::kInvalidArgument, "'{}' is no library", given.family());
  if (given.library_version() == 0) fail(Code::kInvalidArgument, "the result of {} has no version", given.family());
  checked_note(given.config(), "configuration");
  kernels::make_plan(problem, device, given);
  given.clear_predicted_us();
  return given;
}

/// It gets no launch digest: this server has not seen it pass the check.
v1::Trial trial_of_import(const v1::Trial& given, v1::Candidate candidate) {
  v1::Trial trial;
  trial.set_revision(kernels::is_library(candidate.family()) ? kernels::revision_of(candidate)
                                                             : checked_note(given.revision(), "revision"));
  *trial.mutable_candidate() = std::move(candidate);
  *trial.mutable_timing() = checked_timing(given.timing());
  if (given.has_joules()) {
    if (!(given.joules() > 0 && std::isfinite(given.joules())))
      fail(Code::kInvalidArgument, "an energy of {} J is not above 0", given.joules());
    trial.set_joules(given.joules());
  }
  return trial;
}

v1::Result checked_import(const v1::Result& given, const v1::Device& device) {
  constexpr int64_t kClockSlackMs = 24 * 3600 * 1000;
  v1::Problem problem;
  problem.set_text(given.problem());
  problem.set_name(given.name());
  problem = normalize(problem);
  if (problem.has_custom()) fail(Code::kInvalidArgument, "a custom kernel's result needs its code; tune its spec here");
  check_fits_memory(problem, device);
  if (!given.has_own() && !given.has_library()) fail(Code::kInvalidArgument, "it has no configuration");
  if (given.measured_unix_ms() < 0 || given.measured_unix_ms() > unix_ms_now() + kClockSlackMs)
    fail(Code::kInvalidArgument, "it was measured in the future or before 1970; check the date");

  v1::Result result;
  result.set_problem(problem.text());
  result.set_name(problem.name());
  result.set_device(device.name());
  if (given.has_own())
    *result.mutable_own() = trial_of_import(given.own(), checked_own_kernel(problem, device, given.own()));
  if (given.has_library()) {
    *result.mutable_library() =
        trial_of_import(given.library(), checked_library(problem, device, given.library().candidate()));
  }
  if (winner_of(result).has_joules()) result.set_objective(v1::OBJECTIVE_ENERGY);
  result.set_flops(flops_of(problem));
  result.set_bytes(traffic_bytes_of(problem));
  result.set_compiler(checked_note(given.compiler(), "compiler"));
  result.set_driver(checked_note(given.driver(), "driver"));
  result.set_measured_unix_ms(given.measured_unix_ms());
  result.set_tie(given.tie());
  result.set_cut_short(given.cut_short());
  if (given.has_conditions()) *result.mutable_conditions() = given.conditions();
  return result;
}

/// They are history, and are never served, so they need not fit today's kernels.
Store::Search with_trials(v1::Result result, const v1::ImportResultsRequest::Trials& given) {
  Store::Search search{std::move(result), {given.trials().begin(), given.trials().end()}};
  for (v1::Trial& trial : search.trials) {
    trial.clear_launch_digest();
    checked_note(trial.candidate().family(), "family");
    if (!trial.has_failure()) *trial.mutable_timing() = checked_timing(trial.timing());
  }
  search.result.set_tried(given.trials_size());
  search.result.set_failed(static_cast<int>(std::ranges::count_if(search.trials, &v1::Trial::has_failure)));
  return search;
}

void learn_device(const v1::Device& device, Devices& devices, Store& store) {
  if (devices.describe(checked_note(device.name(), "device's name"))) return;
  const int64_t least = std::min<int64_t>({std::ssize(device.name()), device.architecture(), device.sm_count(),
                                           device.shared_bytes_per_block(), device.shared_bytes_per_sm(),
                                           device.l2_bytes(), device.memory_bytes(), device.sm_clock_mhz()});
  if (least <= 0 || !(device.memory_gb_per_s() > 0 && std::isfinite(device.memory_gb_per_s())))
    fail(Code::kInvalidArgument, "the description of the device '{}' is incomplete", device.name());
  store.put_device(device);
}

/// A spreadsheet may have rounded the time.
bool is_same_trial(const v1::Trial& a, const v1::Trial& b) {
  constexpr double kRounding = 1e-6;
  return a.candidate().family() == b.candidate().family() && a.candidate().config() == b.candidate().config() &&
         a.revision() == b.revision() &&
         std::abs(a.timing().median_us() - b.timing().median_us()) <= kRounding * a.timing().median_us();
}

Imported::Entry judge_import(const v1::Result& result, const std::optional<v1::Result>& held, bool replace) {
  Imported::Entry entry;
  entry.set_verdict(held ? Imported::VERDICT_REPLACED : Imported::VERDICT_ADDED);
  if (!held) return entry;
  if (is_same_trial(result.own(), held->own()) && is_same_trial(result.library(), held->library())) {
    entry.set_verdict(Imported::VERDICT_UNCHANGED);
    return entry;
  }
  const bool is_newer = held->measured_unix_ms() > result.measured_unix_ms();
  const bool is_faster = is_better(winner_of(*held), winner_of(result));
  const v1::Trial &challenger = winner_of(result), &holder = winner_of(*held);
  const bool is_same_world = result.driver() == held->driver() && result.compiler() == held->compiler() &&
                             result.own().revision() == held->own().revision();
  const bool is_noise =
      is_same_world && !challenger.has_joules() && !tuner::is_clear_gain(challenger.timing(), holder.timing());
  if (replace || !(is_newer || is_faster || is_noise)) return entry;
  entry.set_verdict(Imported::VERDICT_PASSED_OVER);
  entry.set_reason(fmt::format("the server's result is {}: {:.4g} us against this one's {:.4g} us",
                               is_newer && is_faster ? "newer and better"
                               : is_newer            ? "newer"
                               : is_faster           ? "better"
                                                     : "as good, within the noise",
                               winner_of(*held).timing().median_us(), winner_of(result).timing().median_us()));
  return entry;
}

}  // namespace

v1::ImportResultsResponse import_results(const v1::ImportResultsRequest& request, Devices& devices, Store& store) {
  Imported response;
  if (!request.trials().empty() && request.trials_size() != request.results_size())
    fail(Code::kInvalidArgument, "give trials for every result, or for none");
  for (const v1::Device& device : request.devices()) learn_device(device, devices, store);
  std::vector<Store::Search> valid;
  std::vector<Imported::Entry*> entries;
  std::map<std::string, v1::Device> named;
  for (const v1::Result& given : request.results()) {
    Imported::Entry& entry = *response.add_entries();
    try {
      if (!named.contains(given.device())) named.emplace(given.device(), device_of_import(given.device(), devices));
      v1::Result result = checked_import(given, named.at(given.device()));
      valid.push_back(request.trials().empty()
                          ? Store::Search{std::move(result)}
                          : with_trials(std::move(result), request.trials(response.entries_size() - 1)));
      entries.push_back(&entry);
    } catch (const Error& error) {
      if (error.code() == Code::kInternal) throw;
      entry.set_verdict(Imported::VERDICT_REFUSED);
      entry.set_reason(error.what());
    }
  }
  for (const auto& [name, device] : named) {
    if (!store.device(device.name())) store.put_device(device);
  }
  store.add_imported(valid, [&](size_t index, const std::optional<v1::Result>& held) {
    *entries[index] = judge_import(valid[index].result, held, request.replace());
    return entries[index]->verdict() == Imported::VERDICT_ADDED ||
           entries[index]->verdict() == Imported::VERDICT_REPLACED;
  });
  return response;
}

}  // namespace warptune::server
