#include "server/lookup/first_checks.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/base/fail.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/unfused.h"
#include "server/jobs/bench_proxy.h"
#include "server/jobs/board.h"
#include "server/store/trouble.h"
#include "tuner/search/search.h"

namespace warptune::server {
namespace {

/// After so many failures and no pass, a family is left out until it has been tuned or the server restarts.
constexpr int kMostFailedChecks = 16;

std::string family_key(int architecture, const v1::Candidate& candidate) {
  return fmt::format("{} {} {}", architecture, candidate.family(), kernels::revision_of(candidate));
}

/// Those of the very model, or failing that those of its architecture.
std::vector<tuner::Gpu> gpus_like(const v1::Device& device, const Census& census) {
  std::vector<tuner::Gpu> same, related;
  for (const tuner::Gpu& gpu : census.gpus) {
    if (gpu.device.architecture() == device.architecture())
      (gpu.device.name() == device.name() ? same : related).push_back(gpu);
  }
  return same.empty() ? related : same;
}

/// A launch is planned from a device's description, and the lookup's may be the built-in one.
class DescribedBench final : public BenchProxy {
 public:
  DescribedBench(tuner::Bench& inner, const v1::Device& device) : BenchProxy(inner), device_(device) {}
  [[nodiscard]] const v1::Device& device() const override { return device_; }

 private:
  const v1::Device& device_;
};

}  // namespace

FirstChecks::FirstChecks(Store& store, Devices& devices, const Results& results, jit::Compiler& compiler,
                         RunOnGpu run_on_gpu)
    : store_(store), devices_(devices), results_(results), compiler_(compiler), run_on_gpu_(std::move(run_on_gpu)) {}

FirstChecks::Verdict FirstChecks::recall(const Guess& guess) {
  if (is_replayed(guess.device.name())) return {};
  const int architecture = guess.device.architecture();
  Verdict verdict;
  for (const auto& [device, trial] : store_.first_checks(guess.problem.text(), guess.candidate)) {
    const std::optional<v1::Device> described = devices_.describe(device);
    if (!described || described->architecture() != architecture) continue;
    if (trial.has_failure())
      return {.obstacle = fmt::format("it failed its check on {}: {}", device, trial.failure().reason())};
    if (device == guess.device.name()) verdict.passed_digest = trial.launch_digest();
  }
  std::unique_lock lock(mutex_);
  const auto failures = failures_.find(family_key(architecture, guess.candidate));
  const bool is_hopeless = failures != failures_.end() && failures->second >= kMostFailedChecks;
  lock.unlock();
  if (is_hopeless && !has_passed(architecture, guess.candidate)) {
    verdict.obstacle = fmt::format("{} kernels of {} failed their check and none passed, so tune the problem",
                                   kMostFailedChecks, guess.candidate.family());
  }
  return verdict;
}

bool FirstChecks::may_be_due(const Guess& guess) {
  if (!run_on_gpu_ || is_replayed(guess.device.name())) return false;
  const std::shared_ptr<const Census> census = devices_.inventory().known();
  if (census && gpus_like(guess.device, *census).empty()) return false;
  return !has_passed(guess.device.architecture(), guess.candidate);
}

FirstChecks::Verdict FirstChecks::settle(const Guess& guess, const Wanted& wanted) {
  const int architecture = guess.device.architecture();
  const std::vector<tuner::Gpu> gpus = gpus_like(guess.device, *devices_.inventory().any());
  while (true) {
    const bool is_due = !gpus.empty() && !has_passed(architecture, guess.candidate);
    if (Verdict verdict = recall(guess); !is_due || !verdict.obstacle.empty()) return verdict;
    const auto [done, is_own] = join_or_start(guess, gpus);
    while (done.wait_for(kLongestPollInterval) == std::future_status::timeout) {
      if (wanted && !wanted()) fail(Code::kCancelled, "the call was cancelled while its kernel was being checked");
    }
    try {
      done.get();
    } catch (const Error& error) {
      const bool lacks_room = error.code() == Code::kResourceExhausted;
      if (lacks_room && !is_own) continue;  // This problem may be smaller.
      fail(lacks_room ? Code::kResourceExhausted : Code::kUnavailable,
           "no kernel of {} has been checked on sm_{} yet, and the GPU cannot check this one now: {}; {}",
           guess.candidate.family(), architecture, error.what(),
           lacks_room ? "make room, or first tune a smaller problem of this kind" : "try again");
    }
  }
}

bool FirstChecks::has_passed(int architecture, const v1::Candidate& candidate) {
  const std::string key = family_key(architecture, candidate);
  if (const std::lock_guard lock(mutex_); passed_.contains(key)) return true;
  const auto both_parts_have_passed = [&] {
    return kernels::unfused::is_family(candidate.family()) &&
           std::ranges::all_of(kernels::unfused::split(candidate.family(), candidate.config()),
                               [&](const v1::Candidate& part) { return has_passed(architecture, part); });
  };
  if (!is_shipped_as_passing(architecture, candidate) && !both_parts_have_passed() &&
      !is_stored_as_passing(architecture, candidate))
    return false;
  const std::lock_guard lock(mutex_);
  passed_.insert(key);
  return true;
}

bool FirstChecks::is_shipped_as_passing(int architecture, const v1::Candidate& candidate) const {
  const std::string revision = kernels::revision_of(candidate);
  const auto is_a_pass = [&](const v1::Trial& trial) {
    return trial.has_timing() && trial.candidate().family() == candidate.family() && trial.revision() == revision;
  };
  std::map<std::string, bool> has_winner;  // By device.
  for (const v1::Result& result : results_.shipped()) has_winner[result.device()] |= is_a_pass(result.own());
  std::erase_if(has_winner, [&](const auto& each) {
    const std::optional<v1::Device> device = devices_.describe(each.first);
    return !device || device->architecture() != architecture;
  });
  if (std::ranges::any_of(has_winner, [](const auto& each) { return each.second; })) return true;
  // A family that won nothing shows only in the recordings, which are slower to read.
  return std::ranges::any_of(has_winner, [&](const auto& each) {
    const std::shared_ptr<const tuner::Recording> recording = devices_.archive().find(each.first);
    return recording && std::ranges::any_of(recording->searches, [&](const tuner::RecordedSearch& search) {
             return std::ranges::any_of(search.trials, is_a_pass);
           });
  });
}

bool FirstChecks::is_stored_as_passing(int architecture, const v1::Candidate& candidate) const {
  return std::ranges::any_of(store_.devices(), [&](const v1::Device& device) {
    return device.architecture() == architecture && !is_replayed(device.name()) &&
           store_.has_passing_trial(device.name(), candidate.family(), kernels::revision_of(candidate));
  });
}

std::pair<std::shared_future<void>, bool> FirstChecks::join_or_start(const Guess& guess,
                                                                     const std::vector<tuner::Gpu>& gpus) {
  const std::lock_guard lock(mutex_);
  std::shared_future<void>& latest = latest_checks_[family_key(guess.device.architecture(), guess.candidate)];
  if (latest.valid() && latest.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) return {latest, false};
  // The work goes on if the call is cancelled, so it has copies.
  latest = run_on_gpu_(gpus, [this, problem = guess.problem, device = guess.device, candidate = guess.candidate](
                                 tuner::Bench& gpu) { check({problem, device, candidate}, gpu); });
  return {latest, true};
}

void FirstChecks::check(const Guess& guess, tuner::Bench& gpu) {
  // The check before this one may have ended just as this one was asked for.
  if (has_passed(guess.device.architecture(), guess.candidate) || !recall(guess).obstacle.empty()) return;
  DescribedBench bench(gpu, gpu.device().name() == guess.device.name() ? guess.device : gpu.device());
  const tuner::SearchOptions options{.races_libraries = false, .only = guess.candidate, .calming_time = {}};
  tuner::SearchOutcome outcome = tuner::search(guess.problem, options, bench, compiler_);
  v1::Result& result = outcome.result;
  result.set_driver(gpu.device().driver());
  result.set_measured_unix_ms(unix_ms_now());
  spdlog::log(result.has_own() ? spdlog::level::info : spdlog::level::warn, "the first check of {} on {}, with {}: {}",
              guess.candidate.family(), result.device(), result.problem(),
              result.has_own() ? "it passed" : outcome.trials.at(0).failure().reason());
  try {
    store_.add_search(result, outcome.trials, Outcome::kBenched);
  } catch (const StorageTrouble& trouble) {
    if (!result.has_own()) throw;
    spdlog::warn("that pass is not stored, so the next server checks again: {}", trouble.what());
  }
  const std::string key = family_key(guess.device.architecture(), guess.candidate);
  const std::lock_guard lock(mutex_);
  if (result.has_own()) {
    passed_.insert(key);
  } else {
    ++failures_[key];
  }
}

}  // namespace warptune::server
