#include "server/results/importing/checks.h"

#include <cmath>

#include "core/base/fail.h"
#include "core/problem/objective.h"
#include "core/problem/problem.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/least_time.h"
#include "kernels/family/space.h"
#include "server/base/ticker.h"
#include "server/devices/devices.h"

namespace warptune::server {
namespace {

constexpr size_t kLongestConfig = 4096;

/// Checks the trials of one problem on one device.
class TrialChecker {
 public:
  /// The references must outlive it.
  TrialChecker(const v1::Problem& problem, const v1::Device& device)
      : problem_(problem), device_(device), least_(kernels::least_time(problem, device)) {}

  /// Neither of these gets a launch digest: this server has not seen it pass the check.
  [[nodiscard]] v1::Trial own(const v1::Trial& given) const {
    v1::Trial trial = measured(given);
    trial.set_revision(checked_note(given.revision(), "revision"));
    *trial.mutable_candidate() = own_candidate(given);
    return trial;
  }

  [[nodiscard]] v1::Trial library(const v1::Trial& given) const {
    v1::Trial trial = measured(given);
    v1::Candidate& candidate = *trial.mutable_candidate() = given.candidate();
    if (!kernels::is_library(checked_note(candidate.family(), "family")))
      fail(Code::kInvalidArgument, "'{}' is no library", candidate.family());
    if (candidate.library_version() == 0)
      fail(Code::kInvalidArgument, "the result of {} has no version", candidate.family());
    checked_note(candidate.config(), "configuration");
    check_library_limits(problem_, candidate);
    kernels::make_plan(problem_, device_, candidate);
    candidate.clear_predicted_us();
    trial.set_revision(kernels::revision_of(candidate));
    return trial;
  }

  /// It is never served, so it need not fit today's kernels. But it guides searches and answers for other sizes.
  [[nodiscard]] v1::Trial of_history(const v1::Trial& given) const {
    v1::Trial trial = given.has_failure() ? v1::Trial() : measured(given);
    if (given.has_failure()) *trial.mutable_failure() = given.failure();
    const v1::Candidate& candidate = *trial.mutable_candidate() = given.candidate();
    checked_note(candidate.family(), "family");
    checked_note(candidate.config(), "configuration", kLongestConfig);
    if (!(candidate.predicted_us() >= 0 && std::isfinite(candidate.predicted_us())))
      fail(Code::kInvalidArgument, "a prediction of {} us is no time", candidate.predicted_us());
    if (kernels::is_library(candidate.family()) && trial.has_timing()) check_library_limits(problem_, candidate);
    trial.set_revision(checked_note(given.revision(), "revision"));
    trial.set_finalist(given.finalist());
    *trial.mutable_resources() = given.resources();
    return trial;
  }

 private:
  /// A trial with only the time and the energy.
  [[nodiscard]] v1::Trial measured(const v1::Trial& given) const {
    v1::Trial trial;
    *trial.mutable_timing() = timing(given.timing());
    if (given.has_joules() && problem_.least_energy()) trial.set_joules(joules(given));
    return trial;
  }

  [[nodiscard]] v1::Timing timing(const v1::Timing& given) const {
    v1::Timing timing = checked_timing(given);
    if (timing.low_us() < least_.us) {
      fail(Code::kInvalidArgument,
           "a time of {:.4g} us is impossible on {}, where {} makes it {:.4g} us at least; times are in microseconds",
           timing.low_us(), device_.name(), least_.limit, least_.us);
    }
    return timing;
  }

  [[nodiscard]] double joules(const v1::Trial& given) const {
    constexpr double kLeastWatts = 1, kMostWatts = 20'000;
    const double watts = 1e6 * given.joules() / given.timing().median_us();
    if (!(given.joules() > 0)) fail(Code::kInvalidArgument, "an energy of {} J is not above 0", given.joules());
    if (std::isinf(watts) || (!is_empty(problem_) && (watts < kLeastWatts || watts > kMostWatts))) {
      fail(Code::kInvalidArgument,
           "{:.4g} J in {:.4g} us would be {:.4g} W, which no GPU draws; energies are in joules", given.joules(),
           given.timing().median_us(), watts);
    }
    return given.joules();
  }

  /// Only another revision of a family may have had fewer parameters.
  [[nodiscard]] v1::Candidate own_candidate(const v1::Trial& trial) const {
    const v1::Candidate& given = trial.candidate();
    if (checked_note(given.family(), "family").empty()) fail(Code::kInvalidArgument, "it names no family");
    v1::Candidate candidate = kernels::complete(problem_, device_, given.family(),
                                                checked_note(given.config(), "configuration", kLongestConfig));
    try {
      kernels::make_plan(problem_, device_, candidate);
    } catch (const Error& error) {
      if (error.code() != Code::kFailedPrecondition) throw;  // A host with no compiler can still keep results.
    }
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

  const v1::Problem& problem_;
  const v1::Device& device_;
  const kernels::LeastTime least_;
};

/// Clocks differ a little. A date that is ahead of this one would keep every honest result out until then.
int64_t checked_date(int64_t unix_ms) {
  constexpr int64_t kClockSlackMs = 3600 * 1000;
  const int64_t now = unix_ms_now();
  if (unix_ms < 0 || unix_ms > now + kClockSlackMs)
    fail(Code::kInvalidArgument, "it was measured in the future or before 1970; check the date, which is in UTC");
  return std::min(unix_ms, now);
}

v1::Problem problem_of_import(const v1::Result& given) {
  v1::Problem problem;
  problem.set_text(given.problem());
  problem.set_name(given.name());
  // An export of format 2 shows the objective only by its energies.
  problem.set_least_energy(given.objective() == v1::OBJECTIVE_ENERGY || winner_of(given).has_joules());
  problem = normalize(problem);
  if (problem.has_custom()) fail(Code::kInvalidArgument, "a custom kernel's result needs its code; tune its spec here");
  return problem;
}

}  // namespace

std::string checked_note(const std::string& text, std::string_view what, size_t longest) {
  // In UTF-8, the second set of control characters is 0xC2 and then 0x80 to 0x9F.
  const auto is_second_set = [](unsigned char first, unsigned char next) { return first == 0xC2 && next < 0xA0; };
  if (text.size() > longest || std::ranges::any_of(text, [](unsigned char c) { return c < ' ' || c == 0x7F; }) ||
      std::ranges::adjacent_find(text, is_second_set) != text.end()) {
    fail(Code::kInvalidArgument, "the {} must be one line of at most {} bytes, with no control characters", what,
         longest);
  }
  return text;
}

v1::Timing checked_timing(const v1::Timing& given) {
  constexpr double kHourUs = 3600e6;
  const double median = given.median_us();
  if (!(median > 0)) fail(Code::kInvalidArgument, "a time of {} us is not above 0", median);
  v1::Timing timing;
  timing.set_median_us(median);
  timing.set_low_us(given.low_us() == 0 ? median : given.low_us());
  timing.set_high_us(given.high_us() == 0 ? median : given.high_us());
  if (!(timing.low_us() > 0 && timing.low_us() <= median && median <= timing.high_us())) {
    fail(Code::kInvalidArgument, "the time of {} us lies outside its interval, {} to {}", median, timing.low_us(),
         timing.high_us());
  }
  if (timing.high_us() > kHourUs)
    fail(Code::kInvalidArgument, "a time of {} us is over an hour; times are in microseconds", timing.high_us());
  return timing;
}

v1::Conditions checked_conditions(const v1::Conditions& given) {
  if (std::min({given.sm_clock_mhz(), given.memory_clock_mhz(), given.power_limit_w()}) < 0 ||
      !(given.copy_us() >= 0 && std::isfinite(given.copy_us()))) {
    fail(Code::kInvalidArgument,
         "its conditions have a clock, a power limit or a copy's time that is negative or no number");
  }
  return given;
}

void check_device(const v1::Device& device) {
  const std::string name = checked_note(device.name(), "device's name");
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.:") != std::string::npos)
    fail(Code::kInvalidArgument, "'{}' cannot name a device; use small letters, digits and -", name);
  checked_note(device.product(), "device's product");
  checked_note(device.driver(), "device's driver");
  const auto require = [&](std::string_view what, auto value, double least, double most) {
    if (static_cast<double>(value) >= least && static_cast<double>(value) <= most) return;
    fail(Code::kInvalidArgument,
         "the description of the device '{}' is impossible: its {} is {}, and not from {} to {}", name, what, value,
         least, most);
  };
  // The largest chips up to Hopper are known. Later ones get room to grow.
  const bool is_known_generation = device.architecture() <= 90;
  require("architecture", device.architecture(), 50, 200);
  require("sm_count", device.sm_count(), 1, is_known_generation ? 144 : 1024);
  require("sm_clock_mhz", device.sm_clock_mhz(), 100, is_known_generation ? 3300 : 5000);
  require("memory_gb_per_s", device.memory_gb_per_s(), 1, is_known_generation ? 6000 : 50'000);
  require("shared_bytes_per_sm", device.shared_bytes_per_sm(), 0x1p15, is_known_generation ? 228 << 10 : 0x1p21);
  require("shared_bytes_per_block", device.shared_bytes_per_block(), 0x1p15, device.shared_bytes_per_sm());
  require("l2_bytes", device.l2_bytes(), 1, 0x1p31);
  require("memory_bytes", device.memory_bytes(), 0x1p28, 0x1p42);
}

StoredSearch checked_search(const v1::Result& given, const v1::ImportResultsRequest::Trials& trials,
                            const v1::Device& device) {
  const v1::Problem problem = problem_of_import(given);
  check_fits_memory(problem, device);
  if (!given.has_own() && !given.has_library()) fail(Code::kInvalidArgument, "it has no configuration");
  const TrialChecker checker(problem, device);

  StoredSearch search;
  v1::Result& result = search.result;
  result.set_problem(problem.text());
  result.set_name(problem.name());
  result.set_device(device.name());
  result.set_objective(objective_of(problem));
  if (given.has_own()) *result.mutable_own() = checker.own(given.own());
  if (given.has_library()) *result.mutable_library() = checker.library(given.library());
  if (problem.least_energy() && !winner_of(result).has_joules())
    fail(Code::kInvalidArgument, "its objective is energy, and its winner has no joules");
  result.set_flops(flops_of(problem));
  result.set_bytes(traffic_bytes_of(problem));
  result.set_compiler(checked_note(given.compiler(), "compiler"));
  result.set_driver(checked_note(given.driver(), "driver"));
  result.set_measured_unix_ms(checked_date(given.measured_unix_ms()));
  if (!v1::TimingMethod_IsValid(given.timing_method()) || is_traced(given))
    fail(Code::kInvalidArgument, "its timing method is unknown here; upgrade the server");
  result.set_timing_method(given.timing_method());
  result.set_tie(given.tie());
  result.set_cut_short(given.cut_short());
  if (given.has_conditions()) *result.mutable_conditions() = checked_conditions(given.conditions());

  for (const v1::Trial& trial : trials.trials()) {
    try {
      search.trials.push_back(checker.of_history(trial));
    } catch (const Error& error) {
      fail(error.code(), "trial {} of its search: {}", search.trials.size() + 1, error.what());
    }
  }
  result.set_tried(trials.trials_size());
  result.set_failed(static_cast<int>(std::ranges::count_if(search.trials, &v1::Trial::has_failure)));
  return search;
}

}  // namespace warptune::server
