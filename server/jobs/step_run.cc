#include "server/jobs/step_run.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <map>
#include <thread>

#include "core/problem/objective.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "kernels/catalog/catalog.h"
#include "server/base/ticker.h"
#include "server/base/waiting.h"
#include "server/jobs/hints.h"
#include "server/jobs/journal.h"
#include "server/jobs/watched_bench.h"
#include "tuner/replay/replay_bench.h"

namespace warptune::server {
namespace {

constexpr int kCompiledWithoutGpu = 4;

/// Whether the next problem may fare better.
bool concerns_one_problem(const Error& error) {
  return error.code() == Code::kInvalidArgument || error.code() == Code::kFailedPrecondition ||
         error.code() == Code::kUnimplemented || error.code() == Code::kResourceExhausted;
}

/// Among own kernels only, or among all. Wrong results come first: a space may well have more configurations that do
/// not compile or fit, but its author has to hear about those that ran.
std::string commonest_reason(const std::vector<v1::Trial>& trials, bool own_only) {
  std::map<std::pair<bool, std::string>, int> counts;
  for (const v1::Trial& trial : trials) {
    if (own_only && kernels::is_library(trial.candidate().family())) continue;
    if (trial.has_failure()) ++counts[{trial.failure().kind() == v1::Failure::KIND_WRONG, trial.failure().reason()}];
  }
  const auto commonest = std::ranges::max_element(
      counts, {}, [](const auto& entry) { return std::pair(entry.first.first, entry.second); });
  return commonest == counts.end() ? "there was no candidate to try" : commonest->first.second;
}

}  // namespace

StepRun::StepRun(const JobContext& context, Assignment assignment)
    : context_(context), assignment_(std::move(assignment)) {}

StepRun::Ending StepRun::run(tuner::Bench* gpu) {
  show({});
  try {
    if (gpu != nullptr) return search_with_files(*gpu);
    const auto& recording = task_.target.recording;
    if (recording && !problem_.has_custom() && tuner::find_search(*recording, problem_) != nullptr) {
      return search(*tuner::make_replay_bench(recording));
    }
    compile_and_refuse();
  } catch (const Error& error) {
    if (stop_.stop_requested()) return {};
    if (!concerns_one_problem(error)) throw;
    add_error(error);
  }
  return {.is_finished = true};
}

void StepRun::retry_while_storage_fails(const std::function<void()>& work) const {
  constexpr std::chrono::milliseconds kPause{250};
  const auto show_obstacle = [&](const char* text) {
    context_.tracker.update(step_.job_id, [&](v1::Job& job) { job.mutable_progress()->set_obstacle(text); });
  };
  for (bool has_waited = false;; std::this_thread::sleep_for(kPause)) {
    try {
      work();
      if (has_waited) show_obstacle("");
      return;
    } catch (const sql::TransientError& error) {
      if (stop_.stop_requested()) throw;
      if (std::exchange(has_waited, true)) continue;
      spdlog::error("job {} waits: {}", step_.job_id, error.what());
      show_obstacle(error.what());
    }
  }
}

void StepRun::show(const tuner::SearchProgress& progress) const {
  context_.tracker.update(step_.job_id, [&](v1::Job& job) {
    job.set_state(v1::Job::STATE_RUNNING);
    v1::Progress& shown = *job.mutable_progress() = {};
    shown.set_problem(problem_.text());
    shown.set_name(problem_.name());
    shown.set_tried(progress.tried);
    shown.set_planned(progress.planned);
    if (progress.best_us) shown.set_best_us(*progress.best_us);
  });
}

v1::TimingMethod StepRun::timing_method() const {
  const auto& recording = task_.target.recording;
  const tuner::RecordedSearch* recorded = recording ? tuner::find_search(*recording, problem_) : nullptr;
  return recorded != nullptr ? recorded->result.timing_method() : kTimingMethod;
}

tuner::SearchOptions StepRun::search_options() const {
  tuner::SearchOptions options = task_.options;
  options.objective = objective_of(problem_);
  options.stop = stop_;
  options.budget = assignment_.budget;
  if (task_.kind == v1::JOB_KIND_BENCH) options.only = task_.benched[step_.position];
  if (!task_.against.empty()) options.against = task_.against[step_.position];
  add_hints(problem_, task_.target.device, context_.store, context_.results, task_.fresh, timing_method(), options);
  return options;
}

StepRun::Ending StepRun::search_with_files(tuner::Bench& bench) {
  constexpr int kMostStarts = 3;
  context_.custom.files().restore(problem_);
  for (int starts = 1;; ++starts) {
    try {
      return search(bench);
    } catch (const Error& error) {
      if (error.code() != Code::kFailedPrecondition || starts == kMostStarts ||
          !context_.custom.files().restore(problem_))
        throw;
      spdlog::warn("job {}: {}: begins again, with the files that the cache had lost", step_.job_id, problem_.text());
    }
  }
}

StepRun::Ending StepRun::search(tuner::Bench& bench) {
  tuner::SearchOptions options;
  Ending ending;
  retry_while_storage_fails([&] {
    options = search_options();
    if (std::optional<v1::Result> standing = standing_result(problem_, task_.target.device, context_.store, options)) {
      standing->set_job_id(step_.job_id);
      ending = {true, store(*standing, {}, Outcome::kTuned)};
    } else {
      add_interrupted(problem_, task_.target.device, context_.store, step_.job_id, timing_method(), options);
    }
  });
  if (ending.is_finished) return ending;
  tuner::SearchOutcome outcome = search_with_journal(std::move(options), bench);
  outcome.result.set_device(task_.target.device.name());
  outcome.result.set_timing_method(timing_method());
  outcome.result.set_job_id(step_.job_id);
  outcome.result.set_measured_unix_ms(unix_ms_now());
  context_.metrics.count_search(outcome.result);
  if (stop_.stop_requested()) {
    keep_best_so_far(std::move(outcome));
  } else {
    retry_while_storage_fails([&] { ending = {true, keep(outcome)}; });
  }
  return ending;
}

tuner::SearchOutcome StepRun::search_with_journal(tuner::SearchOptions options, tuner::Bench& bench) {
  if (task_.kind == v1::JOB_KIND_BENCH) {  // Its trials must not pass for those of a search.
    return tuner::search(problem_, options, bench, context_.compiler);
  }
  v1::Result heading;
  heading.set_problem(problem_.text());
  heading.set_name(problem_.name());
  heading.set_device(task_.target.device.name());
  heading.set_driver(task_.target.device.driver());
  heading.set_compiler(tuner::compiler_for(problem_));
  heading.set_timing_method(timing_method());
  heading.set_job_id(step_.job_id);
  heading.set_objective(objective_of(problem_));
  heading.set_cut_short(true);
  if (problem_.has_custom()) heading.set_reference(spec::reference_kind_of(problem_.custom().definition()));
  Journal journal(context_.store, step_, heading, [this](const tuner::SearchProgress& progress) { show(progress); });
  const auto note_crash = [this](const v1::Trial& trial) {
    if (trial.failure().kind() == v1::Failure::KIND_CRASH && !stop_.stop_requested())
      crashed_before_stop_.insert(tuner::identity_of(trial.candidate()));
  };
  options.on_progress = [&](const tuner::SearchProgress& progress) {
    note_crash(progress.latest);
    journal.add(progress);
  };
  WatchedBench watched(bench, problem_, options.known, [&](const v1::Trial& trial) {
    note_crash(trial);
    journal.add_failure(trial);
  });
  try {
    tuner::SearchOutcome outcome = tuner::search(problem_, options, watched, context_.compiler);
    watched.mark_finalists(outcome.trials);
    return outcome;
  } catch (...) {
    journal.close_and_flush();
    throw;
  }
}

bool StepRun::replaces_all(const std::vector<v1::Result>& incumbents, Challenger::Origin origin,
                           const tuner::SearchOutcome& outcome) const {
  return std::ranges::all_of(incumbents, [&](const v1::Result& incumbent) {
    return reason_to_keep(incumbent, {origin, outcome.result, outcome.trials}, context_.store, context_.results)
        .empty();
  });
}

int64_t StepRun::store(const v1::Result& result, std::span<const v1::Trial> trials, Outcome outcome) {
  const int64_t id = context_.store.searches.add(result, trials, outcome, step_);
  if (outcome == Outcome::kTuned) context_.precomputer.catch_up();
  return id;
}

void StepRun::keep_best_so_far(tuner::SearchOutcome outcome) {
  // The signal that stops a server may reach its worker too, and that must not be held against a candidate. Nor must
  // the lack of a majority among the few that ran.
  const bool is_given_up = assignment_.is_given_up();
  std::erase_if(outcome.trials, [&](const v1::Trial& trial) {
    if (trial.failure().kind() == v1::Failure::KIND_CRASH)
      return !is_given_up && !crashed_before_stop_.contains(tuner::identity_of(trial.candidate()));
    return !outcome.common_failure.empty() && trial.failure().reason() == outcome.common_failure;
  });
  v1::Result& result = outcome.result;
  result.set_cut_short(true);
  // A miss stays one until it has had a whole search.
  const bool is_kept = task_.kind == v1::JOB_KIND_TUNE && !task_.for_miss && !task_.trials_only && is_given_up &&
                       result.has_own() &&
                       replaces_all(context_.results.of(problem_.text()), Challenger::Origin::kStoppedSearch, outcome);
  store(result, outcome.trials, is_kept ? Outcome::kTuned : Outcome::kCutShort);
}

int64_t StepRun::keep(const tuner::SearchOutcome& outcome) {
  const v1::Result& result = outcome.result;
  const bool benched = task_.kind == v1::JOB_KIND_BENCH;
  if (result.has_own() || (result.has_library() && !benched)) {
    const auto origin = task_.fresh ? Challenger::Origin::kFreshSearch : Challenger::Origin::kSearch;
    const bool gains = benched || (!task_.trials_only &&
                                   replaces_all(context_.store.searches.current_of(problem_.text()), origin, outcome));
    const v1::Trial& winner = winner_of(result);
    spdlog::info("job {}: {}: {} takes {:.2f} us; tried {}, failed {}, in {:.1f} s{}", step_.job_id, problem_.text(),
                 winner.candidate().family(), winner.timing().median_us(), result.tried(), result.failed(),
                 result.search_seconds(), gains ? "" : "; the stored winner stays");
    const Outcome tuned = gains ? Outcome::kTuned : Outcome::kNoGain;
    return store(result, outcome.trials, benched ? Outcome::kBenched : tuned);
  }
  const int64_t stored = store(result, outcome.trials, Outcome::kFailed);
  if (!outcome.common_failure.empty()) {
    add_error(Error(Code::kFailedPrecondition, outcome.common_failure));
    return 0;
  }
  const std::string what = benched ? "the configuration failed"
                                   : fmt::format("all {} candidates failed, most often thus", outcome.trials.size());
  add_error(Error(Code::kFailedPrecondition, fmt::format("{}: {} (the trials are stored as result {})", what,
                                                         commonest_reason(outcome.trials, benched), stored)));
  return 0;
}

void StepRun::compile_and_refuse() {
  const std::string& device = task_.target.device.name();
  const std::string cause =
      task_.target.recording
          ? fmt::format("the recording of {} does not hold this problem", task_.target.recording->device.name())
          : fmt::format("there is no {} to run on ({})", device, task_.why_no_gpu);
  std::vector<v1::Trial> compiled;
  if (task_.kind == v1::JOB_KIND_TUNE) {
    CompilesWhileWanted compiler(context_.compiler, [this] { return !stop_.stop_requested(); });
    compiled = tuner::compile_only(problem_, task_.target.device, compiler, kCompiledWithoutGpu);
  }
  if (problem_.has_custom() && !compiled.empty() && std::ranges::all_of(compiled, &v1::Trial::has_failure))
    return add_error(Error(Code::kFailedPrecondition, commonest_reason(compiled, true)), compiled);
  add_error(Error(Code::kFailedPrecondition, fmt::format("{}; {}", cause, replay_hint())), compiled);
}

std::string StepRun::replay_hint() const {
  const std::string_view verb = task_.kind == v1::JOB_KIND_BENCH ? "bench" : "tune";
  if (problem_.has_custom()) return fmt::format("{} it on a host that has a GPU", verb);
  if (const auto& recording = task_.target.recording) {
    const tuner::RecordedSearch* nearest = tuner::nearest_search(*recording, problem_);
    if (nearest == nullptr) return fmt::format("{} it on a GPU", verb);
    return fmt::format("{} it on a GPU, or replay the nearest: '{}'", verb, nearest->problem.text());
  }
  std::string elsewhere = fmt::format("{} on a host that has one", verb);
  const std::vector<std::string> names = context_.devices.archive().names();
  if (names.empty()) return elsewhere;
  const auto own = std::ranges::find(names, task_.target.device.name());
  const std::string& name = own == names.end() ? names.front() : *own;
  const tuner::RecordedSearch* nearest = tuner::nearest_search(*context_.devices.archive().find(name), problem_);
  if (nearest == nullptr) return elsewhere;
  if (nearest->problem.text() == problem_.text()) return fmt::format("this problem is recorded: use --replay {}", name);
  return fmt::format("{}, or use --replay {} with the nearest recorded problem: '{}'", elsewhere, name,
                     nearest->problem.text());
}

void StepRun::add_error(const Error& error, const std::vector<v1::Trial>& compiled) {
  spdlog::warn("job {}: {}: {}", step_.job_id, problem_.text(), error.what());
  v1::ProblemError entry;
  entry.set_problem(problem_.text());
  entry.set_name(problem_.name());
  *entry.mutable_status() = status_of(error);
  entry.mutable_compiled()->Add(compiled.begin(), compiled.end());
  retry_while_storage_fails([&] { context_.store.jobs.add_error(step_, entry); });
}

}  // namespace warptune::server
