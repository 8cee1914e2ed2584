#include "server/jobs/job_run.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>

#include "kernels/catalog/catalog.h"
#include "server/jobs/compile_ahead.h"
#include "server/jobs/hints.h"
#include "server/jobs/priorities.h"
#include "server/lookup/waiting.h"
#include "tuner/replay/replay_bench.h"

namespace warptune::server {
namespace {

constexpr int kCompiledWithoutGpu = 4;

/// Whether the next problem may fare better.
bool concerns_one_problem(const Error& error) {
  return error.code() == Code::kInvalidArgument || error.code() == Code::kFailedPrecondition ||
         error.code() == Code::kUnimplemented || error.code() == Code::kResourceExhausted;
}

/// Among own kernels only, or among all.
std::string commonest_reason(const std::vector<v1::Trial>& trials, bool own_only) {
  std::map<std::string, int> counts;
  for (const v1::Trial& trial : trials) {
    if (own_only && kernels::is_library(trial.candidate().family())) continue;
    if (trial.has_failure()) ++counts[trial.failure().reason()];
  }
  const auto commonest = std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; });
  return commonest == counts.end() ? "there was no candidate to try" : commonest->first;
}

}  // namespace

JobRun::JobRun(const Workshop& workshop, int64_t id, Task& task, std::function<tuner::Bench&()> gpu_bench,
               std::stop_token stop)
    : workshop_(workshop), id_(id), task_(task), gpu_bench_(std::move(gpu_bench)), stop_(std::move(stop)) {}

bool JobRun::run() {
  put_heaviest_first(task_, stop_);
  std::optional<CompileAhead> ahead;
  if (task_.kind == v1::JOB_KIND_TUNE && !task_.gpus.empty()) ahead.emplace(task_, workshop_.compiler);
  for (size_t index = 0; index < task_.problems.size(); ++index) {
    if (stop_.stop_requested()) return false;
    if (ahead) ahead->reach(index);
    workshop_.board.update(id_, [&](v1::Job& job) {
      job.set_state(v1::Job::STATE_RUNNING);
      job.clear_progress();
      job.mutable_progress()->set_problem(task_.problems[index].text());
      job.mutable_progress()->set_name(task_.problems[index].name());
    });
    if (!settle(index)) return false;
    workshop_.board.update(id_, [](v1::Job& job) { job.set_finished_count(job.finished_count() + 1); });
  }
  return true;
}

bool JobRun::settle(size_t index) {
  const v1::Problem& problem = task_.problems[index];
  // A GPU that cannot be opened ends the job, whatever the error's code.
  tuner::Bench* const gpu = task_.gpus.empty() ? nullptr : &gpu_bench_();
  try {
    if (gpu != nullptr) return search(index, *gpu);
    const auto& recording = task_.target.recording;
    if (recording && !problem.has_custom() && tuner::find_search(*recording, problem) != nullptr) {
      return search(index, *tuner::make_replay_bench(recording));
    }
    compile_and_refuse(problem);
  } catch (const Error& error) {
    if (stop_.stop_requested()) return false;
    if (!concerns_one_problem(error)) throw;
    add_error(problem, error);
  }
  return true;
}

tuner::SearchOptions JobRun::search_options(size_t index) const {
  tuner::SearchOptions options = task_.options;
  options.stop = stop_;
  if (task_.total_budget)
    options.budget = share_of(*task_.total_budget, std::chrono::steady_clock::now() - start_, task_.weights, index);
  options.on_progress = [this](const tuner::SearchProgress& progress) {
    workshop_.board.update(id_, [&](v1::Job& job) {
      job.mutable_progress()->set_tried(progress.tried);
      job.mutable_progress()->set_planned(progress.planned);
      if (progress.best_us) job.mutable_progress()->set_best_us(*progress.best_us);
    });
  };
  if (task_.kind == v1::JOB_KIND_BENCH) options.only = task_.benched[index];
  if (!task_.against.empty()) options.against = task_.against[index];
  add_hints(task_.problems[index], task_.target.device, workshop_.store, workshop_.results, task_.fresh, options);
  return options;
}

bool JobRun::search(size_t index, tuner::Bench& bench) {
  const v1::Problem& problem = task_.problems[index];
  const tuner::SearchOptions options = search_options(index);
  if (std::optional<v1::Result> standing = standing_result(problem, task_.target.device, workshop_.store, options)) {
    standing->set_job_id(id_);
    workshop_.store.add_search(*standing, {}, Outcome::kTuned);
    return true;
  }
  tuner::SearchOutcome outcome = tuner::search(problem, options, bench, workshop_.compiler);
  outcome.result.set_device(task_.target.device.name());
  outcome.result.set_job_id(id_);
  outcome.result.set_measured_unix_ms(unix_ms_now());
  if (!stop_.stop_requested()) {
    keep(problem, outcome);
    return true;
  }
  keep_best_so_far(problem, std::move(outcome));
  return false;
}

void JobRun::keep_best_so_far(const v1::Problem& problem, tuner::SearchOutcome outcome) {
  // The signal that stops a server may reach its worker too, and that must not be held against a candidate.
  std::erase_if(outcome.trials,
                [](const v1::Trial& trial) { return trial.failure().kind() == v1::Failure::KIND_CRASH; });
  v1::Result& result = outcome.result;
  result.set_cut_short(true);
  const auto is_beaten_by = [&](const v1::Result& other) {
    const bool is_comparable = other.device() == result.device() &&
                               (!problem.has_custom() || other.own().revision() == result.own().revision());
    return is_comparable && !is_better(winner_of(result), winner_of(other));
  };
  // A miss stays one until it has had a whole search.
  const bool is_kept = task_.kind == v1::JOB_KIND_TUNE && !task_.for_miss && result.has_own() &&
                       std::ranges::none_of(workshop_.results.of(problem.text()), is_beaten_by);
  workshop_.store.add_search(result, outcome.trials, is_kept ? Outcome::kTuned : Outcome::kCutShort);
}

void JobRun::keep(const v1::Problem& problem, const tuner::SearchOutcome& outcome) {
  const v1::Result& result = outcome.result;
  const bool benched = task_.kind == v1::JOB_KIND_BENCH;
  if (result.has_own() || (result.has_library() && !benched)) {
    workshop_.store.add_search(result, outcome.trials, benched ? Outcome::kBenched : Outcome::kTuned);
    const v1::Trial& winner = winner_of(result);
    spdlog::info("job {}: {}: {} takes {:.2f} us; tried {}, failed {}, in {:.1f} s", id_, problem.text(),
                 winner.candidate().family(), winner.timing().median_us(), result.tried(), result.failed(),
                 result.search_seconds());
    return;
  }
  const int64_t stored = workshop_.store.add_search(result, outcome.trials, Outcome::kFailed);
  const std::string what = benched ? "the configuration failed"
                                   : fmt::format("all {} candidates failed, most often thus", outcome.trials.size());
  add_error(problem, Error(Code::kFailedPrecondition, fmt::format("{}: {} (the trials are stored as result {})", what,
                                                                  commonest_reason(outcome.trials, benched), stored)));
}

void JobRun::compile_and_refuse(const v1::Problem& problem) {
  const std::string& device = task_.target.device.name();
  const std::string cause =
      task_.target.recording
          ? fmt::format("the recording of {} does not hold this problem", task_.target.recording->device.name())
          : fmt::format("there is no {} to run on ({})", device, task_.why_no_gpu);
  std::vector<v1::Trial> compiled;
  if (task_.kind == v1::JOB_KIND_TUNE) {
    CompilesWhileWanted compiler(workshop_.compiler, [this] { return !stop_.stop_requested(); });
    compiled = tuner::compile_only(problem, task_.target.device, compiler, kCompiledWithoutGpu);
  }
  if (problem.has_custom() && !compiled.empty() && std::ranges::all_of(compiled, &v1::Trial::has_failure))
    return add_error(problem, Error(Code::kFailedPrecondition, commonest_reason(compiled, true)), compiled);
  add_error(problem, Error(Code::kFailedPrecondition, fmt::format("{}; {}", cause, replay_hint(problem))), compiled);
}

std::string JobRun::replay_hint(const v1::Problem& problem) const {
  const std::string_view verb = task_.kind == v1::JOB_KIND_BENCH ? "bench" : "tune";
  if (problem.has_custom()) return fmt::format("{} it on a host that has a GPU", verb);
  if (const auto& recording = task_.target.recording) {
    const tuner::RecordedSearch* nearest = tuner::nearest_search(*recording, problem);
    if (nearest == nullptr) return fmt::format("{} it on a GPU", verb);
    return fmt::format("{} it on a GPU, or replay the nearest: '{}'", verb, nearest->problem.text());
  }
  std::string elsewhere = fmt::format("{} on a host that has one", verb);
  const std::vector<std::string> names = workshop_.archive.names();
  if (names.empty()) return elsewhere;
  const auto own = std::ranges::find(names, task_.target.device.name());
  const std::string& name = own == names.end() ? names.front() : *own;
  const tuner::RecordedSearch* nearest = tuner::nearest_search(*workshop_.archive.find(name), problem);
  if (nearest == nullptr) return elsewhere;
  if (nearest->problem.text() == problem.text()) return fmt::format("this problem is recorded: use --replay {}", name);
  return fmt::format("{}, or use --replay {} with the nearest recorded problem: '{}'", elsewhere, name,
                     nearest->problem.text());
}

void JobRun::add_error(const v1::Problem& problem, const Error& error, const std::vector<v1::Trial>& compiled) {
  spdlog::warn("job {}: {}: {}", id_, problem.text(), error.what());
  v1::ProblemError entry;
  entry.set_problem(problem.text());
  entry.set_name(problem.name());
  *entry.mutable_status() = status_of(error);
  entry.mutable_compiled()->Add(compiled.begin(), compiled.end());
  workshop_.store.add_job_error(id_, entry);
  if (error_count_++ == 0) first_error_ = std::move(entry);
}

std::optional<Error> JobRun::failure() const {
  if (error_count_ == 0) return std::nullopt;
  const v1::Status& first = first_error_.status();
  const auto code = static_cast<Code>(first.code());
  if (task_.problems.size() == 1) return Error(code, first.message());
  return Error(code, fmt::format("{} of {} problems failed; the first, '{}': {}", error_count_, task_.problems.size(),
                                 first_error_.problem(), first.message()));
}

}  // namespace warptune::server
