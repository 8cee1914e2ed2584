#include "server/lookup/first_checks.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "core/base/fail.h"
#include "kernels/catalog/catalog.h"
#include "kernels/catalog/unfused.h"
#include "server/base/bench_proxy.h"
#include "server/base/ticker.h"
#include "tuner/search/search.h"

namespace warptune::server {
namespace {

/// After so many failures and no pass, a family is left out until it has been tuned or the server restarts.
constexpr int kMostFailedChecks = 16;

std::string family_key(int architecture, const v1::Candidate& candidate) {
  return fmt::format("{} {} {}", architecture, candidate.family(), kernels::revision_of(candidate));
}

/// The GPUs of the device's model, or failing that those of its architecture.
std::vector<tuner::Gpu> gpus_like(const v1::Device& device, const GpuList& gpu_list) {
  std::vector<tuner::Gpu> same, related;
  for (const tuner::Gpu& gpu : gpu_list.gpus) {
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

FirstChecks::Status FirstChecks::status_of(const Untuned& untuned) {
  if (is_replayed(untuned.device.name())) return {};
  const int architecture = untuned.device.architecture();
  Status status;
  for (const auto& [device, trial] :
       store_.checks.first_checks(untuned.problem.text(), untuned.candidate, kernels::revision_of(untuned.candidate))) {
    const std::optional<v1::Device> described = devices_.describe(device);
    if (!described || described->architecture() != architecture) continue;
    if (trial.has_failure())
      return {.obstacle = fmt::format("it failed its check on {}: {}", device, trial.failure().reason())};
    if (device == untuned.device.name()) status.passed_digest = trial.launch_digest();
  }
  std::unique_lock lock(mutex_);
  const auto failures = failures_.find(family_key(architecture, untuned.candidate));
  const bool is_hopeless = failures != failures_.end() && failures->second >= kMostFailedChecks;
  lock.unlock();
  if (is_hopeless && !has_passed(architecture, untuned.candidate)) {
    status.obstacle = fmt::format("{} kernels of {} failed their check and none passed, so tune the problem",
                                  kMostFailedChecks, untuned.candidate.family());
  }
  return status;
}

bool FirstChecks::may_be_due(const Untuned& untuned) {
  if (!run_on_gpu_ || is_replayed(untuned.device.name())) return false;
  const std::shared_ptr<const GpuList> gpu_list = devices_.inventory().known();
  if (gpu_list && gpus_like(untuned.device, *gpu_list).empty()) return false;
  return !has_passed(untuned.device.architecture(), untuned.candidate);
}

FirstChecks::Status FirstChecks::run_or_join(const Untuned& untuned, const Wanted& wanted) {
  const int architecture = untuned.device.architecture();
  const std::vector<tuner::Gpu> gpus = gpus_like(untuned.device, *devices_.inventory().any());
  while (true) {
    const bool is_due = !gpus.empty() && !has_passed(architecture, untuned.candidate);
    if (Status status = status_of(untuned); !is_due || !status.obstacle.empty()) return status;
    const auto [done, is_own] = join_or_start(untuned, gpus);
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
           untuned.candidate.family(), architecture, error.what(),
           lacks_room ? "make room, or first tune a smaller problem of this kind" : "try again");
    }
  }
}

bool FirstChecks::has_passed(int architecture, const v1::Candidate& candidate) {
  const std::string key = family_key(architecture, candidate);
  if (const std::lock_guard lock(mutex_); passed_.contains(key)) return true;
  const auto both_parts_have_passed = [&] {
    return kernels::unfused::is_family(candidate.family()) && !kernels::unfused::is_mixture(candidate.family()) &&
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
  return std::ranges::any_of(store_.devices.all(), [&](const v1::Device& device) {
    return device.architecture() == architecture && !is_replayed(device.name()) &&
           store_.checks.has_passing_trial(device.name(), candidate.family(), kernels::revision_of(candidate));
  });
}

std::pair<std::shared_future<void>, bool> FirstChecks::join_or_start(const Untuned& untuned,
                                                                     const std::vector<tuner::Gpu>& gpus) {
  const std::lock_guard lock(mutex_);
  std::shared_future<void>& latest = latest_checks_[family_key(untuned.device.architecture(), untuned.candidate)];
  if (latest.valid() && latest.wait_for(std::chrono::seconds(0)) == std::future_status::timeout) return {latest, false};
  // The work goes on if the call is cancelled, so it has copies.
  latest = run_on_gpu_(gpus, [this, problem = untuned.problem, device = untuned.device, candidate = untuned.candidate](
                                 tuner::Bench& gpu) { check({problem, device, candidate}, gpu); });
  return {latest, true};
}

void FirstChecks::check(const Untuned& untuned, tuner::Bench& gpu) {
  // The check before this one may have ended just as this one was asked for.
  if (has_passed(untuned.device.architecture(), untuned.candidate) || !status_of(untuned).obstacle.empty()) return;
  DescribedBench bench(gpu, gpu.device().name() == untuned.device.name() ? untuned.device : gpu.device());
  const tuner::SearchOptions options{.races_libraries = false, .only = untuned.candidate, .retry_delay = {}};
  tuner::SearchOutcome outcome = tuner::search(untuned.problem, options, bench, compiler_);
  v1::Result& result = outcome.result;
  result.set_driver(gpu.device().driver());
  result.set_timing_method(kTimingMethod);
  result.set_measured_unix_ms(unix_ms_now());
  spdlog::log(result.has_own() ? spdlog::level::info : spdlog::level::warn, "the first check of {} on {}, with {}: {}",
              untuned.candidate.family(), result.device(), result.problem(),
              result.has_own() ? "it passed" : outcome.trials.at(0).failure().reason());
  try {
    store_.searches.add(result, outcome.trials, Outcome::kBenched);
  } catch (const sql::TransientError& error) {
    if (!result.has_own()) throw;
    spdlog::warn("that pass is not stored, so the next server checks again: {}", error.what());
  }
  const std::string key = family_key(untuned.device.architecture(), untuned.candidate);
  const std::lock_guard lock(mutex_);
  if (result.has_own()) {
    passed_.insert(key);
  } else {
    ++failures_[key];
  }
}

}  // namespace warptune::server
