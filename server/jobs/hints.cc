#include "server/jobs/hints.h"

#include <algorithm>
#include <limits>

#include "core/spec/definition.h"
#include "kernels/catalog/catalog.h"
#include "kernels/ops/custom/custom.h"
#include "server/results/custom_kernels.h"

namespace warptune::server {
namespace {

constexpr size_t kHintsFromLastRevision = 5;
constexpr double kClearlyFaster = 1.02;
constexpr size_t kHintsFromOtherSizes = 3;

/// The trials that led to a result. For a custom kernel, only those of the result's revision count.
std::vector<v1::Trial> trials_behind(const v1::Result& result, const Store& store, const v1::Result& oldest = {}) {
  std::vector<v1::Trial> trials = store.searches.trials_like(result, oldest);
  std::erase_if(trials, [&](const v1::Trial& trial) {
    return trial.candidate().family() == kernels::custom::kFamily && trial.revision() != result.own().revision();
  });
  return trials;
}

/// The result's timed candidates: the winner first, and the others by time.
std::vector<v1::Candidate> best_behind(const v1::Result& result, const Store& store) {
  std::vector<v1::Trial> trials = trials_behind(result, store);
  std::erase_if(trials, [](const v1::Trial& trial) { return !trial.has_timing(); });
  std::ranges::sort(trials, {}, [&](const v1::Trial& trial) {
    return std::pair(trial.candidate().config() != result.own().candidate().config(), trial.timing().median_us());
  });
  std::vector<v1::Candidate> best;
  for (const v1::Trial& trial : trials) best.push_back(trial.candidate());
  return best;
}

/// A guided search of a built-in problem climbs from what it has just timed, and is over in seconds.
bool builds_on_earlier(const v1::Problem& problem, const tuner::SearchOptions& options) {
  return (problem.has_custom() || options.strategy != tuner::Strategy::kGuided) &&
         options.objective == v1::OBJECTIVE_TIME;
}

/// The trials that need not be measured again. For a custom kernel, a winner that was never audited or that has failed
/// since puts all of them in doubt.
std::vector<v1::Trial> trusted_trials(const v1::Problem& problem, const v1::Result& earlier, const Store& store) {
  if (!problem.has_custom()) return trials_behind(earlier, store);
  if (store.checks.later_failure(earlier, earlier.own())) return {};
  std::optional<v1::Result> oldest;
  for (v1::Result& result : store.searches.history(earlier.problem(), earlier.device())) {
    if (result.own().revision() != earlier.own().revision()) continue;
    if (result.own().audited_launches() == 0) break;
    oldest = std::move(result);
  }
  return oldest ? trials_behind(earlier, store, *oldest) : std::vector<v1::Trial>();
}

std::optional<v1::Candidate> known_rival(const v1::Problem& computed, const v1::Device& device,
                                         const Results& results) {
  for (const v1::Result& result : results.of(computed.text())) {
    if (result.device() == device.name() && result.has_own() &&
        result.own().revision() == kernels::revision_of(result.own().candidate()))
      return result.own().candidate();
  }
  return std::nullopt;
}

}  // namespace

std::vector<v1::Candidate> custom_hints(const v1::Problem& problem, const v1::Device& device, const Store& store) {
  const kernels::custom::ConfigSpace space(problem, device);
  std::vector<v1::Candidate> hints;
  const auto take = [&](const std::vector<v1::Candidate>& candidates, size_t count) {
    count += hints.size();
    for (auto next = candidates.begin(); next != candidates.end() && hints.size() < count; ++next) {
      if (const auto choice = space.find_like(next->config())) hints.push_back(space.candidate(*choice));
    }
  };
  if (const std::optional<v1::Result> own = earlier_result(problem, device, store)) {
    take(best_behind(*own, store), 1);
    // The space may have been narrowed for the last search, and widened since.
    std::vector<v1::Trial> faster = trials_behind(*own, store);
    std::erase_if(faster, [&](const v1::Trial& trial) {
      return !trial.has_timing() || own->own().has_joules() ||
             trial.timing().median_us() * kClearlyFaster > own->own().timing().median_us();
    });
    std::ranges::sort(faster, is_better);
    for (auto next = faster.begin(); next != faster.end() && hints.size() < 2; ++next) take({next->candidate()}, 1);
  }
  if (!hints.empty()) return hints;

  const std::vector<v1::Result> history = store.searches.history(problem.text(), device.name());
  if (!history.empty()) take(best_behind(history.front(), store), kHintsFromLastRevision);
  std::vector<v1::Candidate> winners;
  for (const v1::Result& result :
       by_closeness(problem, store.searches.of_kernel(problem.custom().kernel(), device.name())))
    winners.push_back(result.own().candidate());
  take(winners, kHintsFromOtherSizes);
  return hints;
}

std::optional<v1::Result> earlier_result(const v1::Problem& problem, const v1::Device& device, const Store& store) {
  for (v1::Result& result : store.searches.history(problem.text(), device.name())) {
    if (!problem.has_custom() || result.own().revision() == problem.custom().revision()) return std::move(result);
  }
  return std::nullopt;
}

void add_hints(const v1::Problem& problem, const v1::Device& device, const Store& store, const Results& results,
               bool fresh, v1::TimingMethod method, tuner::SearchOptions& options) {
  if (problem.custom().has_computes()) options.rival = known_rival(problem.custom().computes(), device, results);
  if (options.only || (fresh && problem.has_custom())) return;
  // Shipped winners are no hints: they never stand in for a search that was asked for.
  const std::optional<v1::Result> earlier = earlier_result(problem, device, store);
  if (problem.has_custom()) {
    options.hints = custom_hints(problem, device, store);
  } else if (earlier && earlier->has_own()) {
    options.hints.push_back(earlier->own().candidate());
  }
  if (fresh) return;
  if (earlier) {
    if (earlier->has_own()) options.incumbents.push_back(earlier->own().candidate());
    if (earlier->has_library()) options.incumbents.push_back(earlier->library().candidate());
  }
  if (earlier && builds_on_earlier(problem, options) && earlier->driver() == device.driver() &&
      earlier->compiler() == tuner::compiler_for(problem) && earlier->timing_method() == method) {
    options.known = trusted_trials(problem, *earlier, store);
  }
}

void add_interrupted(const v1::Problem& problem, const v1::Device& device, const Store& store, int64_t job_id,
                     v1::TimingMethod method, tuner::SearchOptions& options) {
  constexpr size_t kTimedAgain = 8;
  if (options.only) return;
  std::map<std::string, v1::Trial> latest;
  std::chrono::duration<double> spent{0};
  for (const v1::Result& search : store.jobs.interrupted_searches(job_id, problem.text())) {
    if (search.driver() != device.driver() || search.compiler() != tuner::compiler_for(problem) ||
        search.timing_method() != method)
      continue;
    spent += std::chrono::duration<double>(search.search_seconds());
    for (v1::Trial& trial : store.searches.trials(search.id(), 0, std::numeric_limits<int>::max()).items) {
      latest[tuner::identity_of(trial.candidate())] = trial;
    }
  }
  // A majority is counted among those that one search has run, so only the failures carry over to the next.
  const bool starts_over =
      !builds_on_earlier(problem, options) ||
      (problem.has_custom() && spec::reference_kind_of(problem.custom().definition()) == "majority");
  std::erase_if(latest, [&](const auto& entry) {
    const v1::Trial& trial = entry.second;
    return (starts_over || kernels::is_library(trial.candidate().family())) &&
           !(trial.has_failure() && trial.finalist());
  });
  if (latest.empty()) return;
  std::erase_if(options.known,
                [&](const v1::Trial& trial) { return latest.contains(tuner::identity_of(trial.candidate())); });
  std::vector<v1::Trial> fastest;
  for (const auto& [identity, trial] : latest) {
    options.known.push_back(trial);
    if (trial.has_timing()) fastest.push_back(trial);
  }
  if (starts_over) return;
  std::ranges::sort(fastest, is_better);
  fastest.resize(std::min(fastest.size(), kTimedAgain));
  for (const v1::Trial& trial : fastest) {
    if (std::ranges::count(options.hints, tuner::identity_of(trial.candidate()), tuner::identity_of) == 0)
      options.hints.push_back(trial.candidate());
  }
  // What is left must do for timing those again.
  constexpr std::chrono::duration<double> kLeastBudget{5};
  options.budget = std::max(options.budget - spent, std::min(options.budget, kLeastBudget));
  if (options.trials > 0)
    options.trials =
        std::max<int>(options.trials - std::ssize(latest), 0) + std::max<int>(std::ssize(options.hints), 1);
}

std::optional<v1::Result> standing_result(const v1::Problem& problem, const v1::Device& device, const Store& store,
                                          const tuner::SearchOptions& options) {
  if (!problem.has_custom() || options.hints.size() != 1 || !tuner::has_nothing_new(problem, device, options))
    return std::nullopt;
  std::optional<v1::Result> earlier = earlier_result(problem, device, store);
  if (!earlier || earlier->own().candidate().config() != options.hints.front().config()) return std::nullopt;
  earlier->set_tried(0);
  earlier->set_failed(0);
  earlier->set_search_seconds(0);
  earlier->set_audit_seconds(0);
  return earlier;
}

}  // namespace warptune::server
