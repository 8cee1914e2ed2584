// `warptune tune`, and the job of `bench`.
#include <utility>

#include "client/cli/commands.h"
#include "client/cli/database_choice.h"
#include "client/cli/input.h"
#include "client/cli/job_progress.h"
#include "client/cli/output.h"
#include "client/cli/programs.h"
#include "client/cli/selection.h"
#include "client/cli/t4.h"
#include "client/rpc/json.h"
#include "client/rpc/result.h"
#include "core/base/fail.h"
#include "core/base/output_file.h"
#include "core/launch/vendor/copies.h"

namespace warptune::cli {
namespace {

/// Lists the failed configurations of a custom kernel, whose author needs to know the reasons.
void print_failures(client::Connection& connection, const v1::Result& result) {
  constexpr int kMostShown = 10;
  if (result.reference().empty() || result.failed() == 0) return;
  v1::ListTrialsRequest request;
  request.set_result_id(result.id());
  Repeated<v1::Trial> failed;
  for (const v1::ListTrialsResponse listing = connection.list_all(request); const v1::Trial& trial : listing.trials()) {
    if (trial.has_failure() && failed.size() < kMostShown) *failed.Add() = trial;
  }
  print_line("");
  print_trials(failed);
  if (result.failed() > kMostShown)
    print_remark(fmt::format("`warptune results {} --trials` lists all.", result.problem()));
}

}  // namespace

ExitStatus submit_job(const Options& options, bool is_bench) {
  if (options.stale || !options.against.empty()) require_named_database(options);
  if (!options.t4.empty()) check_output(options.t4);
  std::optional<spec::Spec> kernel = read_spec(options);
  const bool takes_all_stale = options.stale && options.words.empty() && options.file.empty();
  std::vector<v1::Problem> problems = takes_all_stale ? std::vector<v1::Problem>() : read_problems(options, kernel);
  if (options.stale) problems = stale_problems(options, std::move(problems));
  if (options.stale && problems.empty()) {
    print_remark("There is no stale result to tune.");
    return kDone;
  }
  if (!options.shard.empty()) problems = take_shard(std::move(problems), options.shard);
  if (problems.empty()) {
    print_remark(fmt::format("Shard {} has no problem to tune.", options.shard));
    return kDone;
  }
  if (!options.t4.empty() && (problems.size() > 1 || options.detach))
    fail(Code::kInvalidArgument,
         "a T4 file holds one finished search; write it afterwards with `warptune results PROBLEM --t4 FILE`");

  auto request = request_for<v1::SubmitJobRequest>(options);
  for (v1::Problem& problem : problems) *request.add_problems() = std::move(problem);
  request.set_kind(is_bench ? v1::JOB_KIND_BENCH : v1::JOB_KIND_TUNE);
  request.set_strategy(options.strategy);
  request.set_config(options.config);
  if (!options.budget.empty()) request.set_budget_seconds(parse_seconds(options.budget));
  if (!options.total_budget.empty()) request.set_total_budget_seconds(parse_seconds(options.total_budget));
  request.set_trials(options.trials);
  request.set_seed(options.seed);
  request.set_objective(client::objective_named(options.objective));
  request.set_fresh(options.fresh || options.stale);
  request.set_against(options.against);
  request.set_priority(options.priority);
  request.set_request_id(options.request_id);
  launch::name_libraries(request);
  if (kernel && !is_bench && options.budget.empty() && options.total_budget.empty() && options.trials == 0) {
    request.set_budget_seconds(kernel->budget_seconds);
    request.set_trials(kernel->trials);
  }

  const auto connection = std::make_shared<client::Connection>(options.server, options.db);
  if (kernel) {
    for (v1::Problem& problem : *request.mutable_problems()) add_cases(*kernel, problem);
    connection->put_missing_artifacts(kernel->artifacts);
  }
  cancel_on_interrupt();
  const v1::Job job = with_size_as_input([&] { return connection->submit_job(request); });
  if (!job.warning().empty()) print_remark(job.warning());
  if (!options.detach || is_interrupted()) {
    const v1::Job ended = follow_to_end(connection, job);
    const ExitStatus status = report_outcome(ended, options.json);
    if (ended.results_size() == 1 && !options.json) print_failures(*connection, ended.results(0));
    if (ended.results_size() == 1 && !options.t4.empty()) write_t4(*connection, ended.results(0), options.t4);
    return status;
  }

  print_line(options.json ? client::to_json(job) : std::to_string(job.id()));
  if (!options.json) print_remark(fmt::format("Follow it with `warptune jobs {} --watch`.", job.id()));
  return kDone;
}

ExitStatus run_tune(const Options& options) {
  if (options.space_file.empty()) return submit_job(options, /*is_bench=*/false);
  // A recorded space needs no server, only the search strategies, which are in warptune-worker.
  constexpr int kDefaultTrials = 100;
  exec_program("warptune-worker", {"space-file", "file=" + options.space_file, "strategy=" + options.strategy,
                                   fmt::format("trials={}", options.trials > 0 ? options.trials : kDefaultTrials),
                                   fmt::format("seed={}", options.seed), options.json ? "format=json" : "format=text"});
}

}  // namespace warptune::cli
