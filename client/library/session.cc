#include "client/library/session.h"

#include "client/library/signature.h"
#include "client/rpc/result.h"
#include "kernels/spec/spec.h"
#include "kernels/support/environment.h"
#include "kernels/support/fail.h"

namespace warptune::client {
namespace {

LaunchInfo info_of(const v1::LookupResponse& answer) {
  return {
      .problem = answer.problem(),
      .device = answer.device(),
      .source = static_cast<Source>(answer.source()),
      .family = answer.family(),
      .config = answer.config(),
      .time_us = answer.has_time_us() ? std::optional(answer.time_us()) : std::nullopt,
      .predicted_us = answer.has_predicted_us() ? std::optional(answer.predicted_us()) : std::nullopt,
      .checked = answer.checked(),
      .stale = answer.stale(),
      .shipped = answer.shipped(),
      .workspace_bytes = static_cast<size_t>(answer.launch().scratch_bytes()),
      .signature = signature_of(answer.launch()),
  };
}

v1::Problem problem_to_look_up(const std::string& line) {
  v1::Problem problem;
  problem.set_text(line);
  const auto parts = spec::split_spec_line(line);
  if (!parts) return problem;
  std::vector<v1::Problem> problems = spec::problems_of(spec::read_spec(parts->first), parts->second);
  if (problems.size() > 1) fail(Code::kInvalidArgument, "a lookup takes one problem; give each size one value");
  problems.front().mutable_custom()->clear_definition();
  return problems.front();
}

}  // namespace

ServedLaunch::ServedLaunch(v1::LookupResponse answer, Connection& connection, launch::Plugins plugins)
    : answer_(std::move(answer)),
      info_(info_of(answer_)),
      launcher_(answer_.launch(), [&](const std::string& key) { return connection.get_artifact(key); }, plugins) {}

Session::Session(ClientOptions options)
    : options_(std::move(options)), connection_(std::make_shared<Connection>(options_.address, options_.db)) {}

std::shared_ptr<JobWatch> Session::tune(std::span<const std::string> problems, const TuneOptions& options) {
  v1::SubmitJobRequest request;
  for (const std::string& line : problems) {
    const auto parts = spec::split_spec_line(line);
    if (!parts) {
      request.add_problems()->set_text(line);
      continue;
    }
    const spec::Spec kernel = spec::read_spec(parts->first);
    for (v1::Problem& problem : spec::problems_of(kernel, parts->second)) *request.add_problems() = std::move(problem);
    connection_->put_missing_artifacts(kernel.artifacts);
  }
  request.set_trials(options.trials);
  request.set_seed(options.seed);
  request.set_objective(objective_named(options.objective));
  request.set_fresh(options.fresh);
  request.set_budget_seconds(options.budget.count());
  request.set_strategy(options.strategy);
  return submit(std::move(request));
}

std::shared_ptr<JobWatch> Session::submit(v1::SubmitJobRequest request) {
  request.set_device(options_.device);
  request.set_replay(options_.replay);
  return std::make_shared<JobWatch>(connection_, connection_->submit_job(request));
}

v1::LookupResponse Session::read_answer(v1::LookupRequest request) {
  request.set_device(options_.device);
  request.set_replay(options_.replay);
  return connection_->lookup(request);
}

bool Session::allows_plugins() const {
  return options_.allow_plugins || environment_variable("WARPTUNE_ALLOW_PLUGINS") == "1";
}

std::shared_ptr<const ServedLaunch> Session::lookup(const std::string& problem, bool libraries) {
  const Key spelling{problem, libraries};
  if (auto served = kept(spelling)) return served;

  v1::LookupRequest request;
  *request.mutable_problem() = problem_to_look_up(problem);
  request.set_no_libraries(!libraries);
  *request.mutable_capabilities() = launch::capabilities(libraries, problem);
  request.mutable_capabilities()->set_plugins(allows_plugins());
  v1::LookupResponse answer = read_answer(request);

  // Another spelling, or another thread, may have been answered first. That answer stands.
  const Key canonical{answer.family() == "custom" ? answer.problem() + " #" + answer.revision() : answer.problem(),
                      libraries};
  auto served = kept(canonical);
  if (!served)
    served = std::make_shared<const ServedLaunch>(
        std::move(answer), *connection_, allows_plugins() ? launch::Plugins::kAllowed : launch::Plugins::kRefused);
  const std::lock_guard lock(mutex_);
  const auto& first = answers_.try_emplace(canonical, served).first->second;
  return answers_.try_emplace(spelling, first).first->second;
}

void Session::refresh() {
  const std::lock_guard lock(mutex_);
  answers_.clear();
}

std::shared_ptr<const ServedLaunch> Session::kept(const Key& key) {
  const std::lock_guard lock(mutex_);
  const auto found = answers_.find(key);
  return found == answers_.end() ? nullptr : found->second;
}

}  // namespace warptune::client
