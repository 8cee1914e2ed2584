#include "client/library/session.h"

#include "client/library/signature.h"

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

}  // namespace

ServedLaunch::ServedLaunch(v1::LookupResponse answer, Connection& connection)
    : answer_(std::move(answer)),
      info_(info_of(answer_)),
      launcher_(answer_.launch(), [&](const std::string& key) { return connection.get_artifact(key); }) {}

Session::Session(ClientOptions options)
    : options_(std::move(options)), connection_(std::make_shared<Connection>(options_.address, options_.db)) {}

std::shared_ptr<JobWatch> Session::tune(std::span<const std::string> problems, const TuneOptions& options) {
  v1::SubmitJobRequest request;
  for (const std::string& problem : problems) request.add_problems()->set_text(problem);
  request.set_device(options_.device);
  request.set_replay(options_.replay);
  request.set_budget_seconds(options.budget.count());
  request.set_strategy(options.strategy);
  return std::make_shared<JobWatch>(connection_, connection_->submit_job(request));
}

std::shared_ptr<const ServedLaunch> Session::lookup(const std::string& problem, bool libraries) {
  const Key spelling{problem, libraries};
  if (auto served = kept(spelling)) return served;

  v1::LookupRequest request;
  request.mutable_problem()->set_text(problem);
  request.set_device(options_.device);
  request.set_replay(options_.replay);
  request.set_no_libraries(!libraries);
  *request.mutable_capabilities() = launch::capabilities(libraries, problem);
  v1::LookupResponse answer = connection_->lookup(request);

  // Another spelling, or another thread, may have been answered first. That answer stands.
  const Key canonical{answer.problem(), libraries};
  auto served = kept(canonical);
  if (!served) served = std::make_shared<const ServedLaunch>(std::move(answer), *connection_);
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
