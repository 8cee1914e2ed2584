#include "client/library/session.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <mutex>

#include "client/library/device_of.h"
#include "client/library/signature.h"
#include "client/rpc/forks.h"
#include "client/rpc/result.h"
#include "core/base/environment.h"
#include "core/base/fail.h"
#include "core/launch/vendor/copies.h"
#include "core/problem/problem.h"
#include "core/problem/sweep.h"
#include "core/spec/files/spec.h"

namespace warptune::client {
namespace {

constexpr size_t kParallelLookups = 16;

/// Guards every session's answers, and the opening of libraries. A fork waits for it, so a child never finds it held.
std::mutex session_mutex;
[[maybe_unused]] const int kForkHandlers =
    pthread_atfork([] { session_mutex.lock(); }, [] { session_mutex.unlock(); }, [] { session_mutex.unlock(); });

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
      .imported = answer.imported(),
  };
}

/// A spec's problems have its definition, which names their revision and space. Other problems have only text.
std::vector<v1::Problem> problems_to_look_up(const std::string& line, bool is_sweep) {
  std::vector<v1::Problem> problems;
  if (const auto parts = spec::split_spec_line(line)) {
    problems = spec::problems_of(spec::read_spec(parts->first), parts->second);
  } else if (is_sweep) {
    for (const v1::Problem& problem : expand_sweep(line)) problems.emplace_back().set_text(problem.text());
  } else {
    problems.emplace_back().set_text(line);
  }
  return problems;
}

std::string with_revision(const std::string& line, const std::string& revision) { return line + "\n" + revision; }

void add_line_or_sweep(const std::string& line, v1::SubmitJobRequest& request) {
  if (sweep_size(line) == 1) return request.add_problems()->set_text(line);  // The server validates it.
  for (v1::Problem& problem : expand_sweep(line)) *request.add_problems() = std::move(problem);
}

std::string identity_of(const v1::Problem& problem) {
  if (problem.has_custom()) return with_revision(problem.text(), problem.custom().revision());
  try {
    return parse_problem(problem.text()).text();
  } catch (const Error&) {
    return "?" + problem.text();  // The server validates it, and may know more kinds of problem than this client.
  }
}

/// Whether an answer in memory also answers this lookup, so that the server is not asked again.
bool stands(const ServedLaunch& kept, Wanted wanted) {
  return wanted != Wanted::kExact || is_wanted(wanted, kept.answer());
}

}  // namespace

ServedLaunch::ServedLaunch(v1::LookupResponse answer, AnswerSource& source, launch::Plugins plugins)
    : answer_(std::move(answer)),
      info_(info_of(answer_)),
      launcher_(answer_.launch(), [&](const std::string& key) { return source.artifact(key); }, plugins) {}

ServedLaunch::ServedLaunch(const ServedLaunch& planned, int64_t rows) : info_{}, launcher_(planned.launcher_, rows) {
  info_.signature = signature_of(launcher_.launch());
}

Session::Session(ClientOptions options)
    : options_(std::move(options)),
      connection_(std::make_shared<Connection>(options_.address, options_.db, options_.timeout,
                                               Credentials{options_.token, options_.ca})),
      source_(connection_, options_) {}

std::shared_ptr<JobWatch> Session::tune(std::span<const std::string> problems, const TuneOptions& options,
                                        const spec::Answerer& answer) {
  const auto refuse = [](const std::filesystem::path&) {
    fail(Code::kInvalidArgument,
         "the spec's reference is a Python function; tune it with `warptune tune`, or from Python");
  };
  v1::SubmitJobRequest request;
  for (const std::string& line : problems) {
    const auto parts = spec::split_spec_line(line);
    if (!parts) {
      add_line_or_sweep(line, request);
      continue;
    }
    spec::Spec kernel = spec::read_spec(parts->first);
    for (v1::Problem& problem : spec::problems_of(kernel, parts->second))
      spec::add_cases(kernel, *request.add_problems() = std::move(problem), answer ? answer : refuse);
    connection_->put_missing_artifacts(kernel.artifacts);
  }
  request.set_trials(options.trials);
  request.set_seed(options.seed);
  request.set_objective(objective_named(options.objective));
  request.set_fresh(options.fresh);
  request.set_priority(options.priority);
  request.set_request_id(options.request_id);
  request.set_budget_seconds(options.budget.count());
  request.set_strategy(options.strategy);
  request.set_device(options.device);
  return submit(std::move(request));
}

std::shared_ptr<JobWatch> Session::submit(v1::SubmitJobRequest request) {
  if (request.device().empty()) request.set_device(options_.device);
  request.set_replay(options_.replay);
  if (const std::lock_guard lock(session_mutex); request.libraries().empty()) launch::name_libraries(request);
  // A forked child lacks the watch's thread, and would wait for it for ever.
  const auto destroy = [](const JobWatch* watch) {
    if (!grpc_is_inherited()) delete watch;
  };
  return {new JobWatch(connection_, connection_->submit_job(std::move(request))), destroy};
}

v1::ShowCandidateResponse Session::show(const std::string& line) {
  const auto parts = spec::split_spec_line(line);
  if (!parts) fail(Code::kInvalidArgument, "'{}' names no spec", line);
  const spec::Spec kernel = spec::read_spec(parts->first);
  v1::ShowCandidateRequest request;
  *request.mutable_problem() = spec::problems_of(kernel, parts->second).front();
  connection_->put_missing_artifacts(kernel.artifacts);
  return connection_->show_candidate(addressed(request));
}

std::shared_ptr<const ServedLaunch> Session::look_up_anew(const std::string& line) {
  v1::Problem problem = problems_to_look_up(line, false).front();
  const std::optional<v1::LookupResponse> answer =
      source_.ask(query_for({line, options_.device, false}, std::move(problem), Wanted::kAny));
  return std::make_shared<const ServedLaunch>(answer.value(), source_, plugins());
}

launch::Plugins Session::plugins() const {
  const bool allows = options_.allow_plugins || environment_variable("WARPTUNE_ALLOW_PLUGINS") == "1";
  return allows ? launch::Plugins::kAllowed : launch::Plugins::kRefused;
}

std::shared_ptr<const ServedLaunch> Session::lookup(const std::string& problem, const LookupOptions& options,
                                                    Wanted wanted) {
  const Key spelling{problem, options.device.empty() ? options_.device : options.device, options.libraries};
  auto served = cached(spelling, wanted);
  if (!served) {
    std::vector<v1::Problem> problems = problems_to_look_up(problem, false);
    if (problems.size() > 1) fail(Code::kInvalidArgument, "a lookup takes one problem; give each size one value");
    served = fetch(spelling, std::move(problems.front()), wanted);
    if (served) served = cache(spelling, served, wanted);
  }
  return served && is_wanted(wanted, served->answer()) ? served : nullptr;
}

LookupQuery Session::query_for(const Key& spelling, v1::Problem problem, Wanted wanted) const {
  const auto& [line, device, libraries] = spelling;
  LookupQuery query{.wanted = wanted};
  {
    const std::lock_guard lock(session_mutex);
    query.identity = identity_of(problem);
    *query.request.mutable_capabilities() = launch::capabilities(libraries, line);
  }
  query.request.mutable_capabilities()->set_plugins(plugins() == launch::Plugins::kAllowed);
  *query.request.mutable_problem() = std::move(problem);
  query.request.set_device(device);
  if (auto description = description_to_send(device)) *query.request.mutable_description() = std::move(*description);
  query.request.set_replay(options_.replay);
  query.request.set_no_libraries(!libraries);
  query.request.set_launch_only_if_exact(wanted != Wanted::kAny);
  return query;
}

std::shared_ptr<const ServedLaunch> Session::fetch(const Key& spelling, v1::Problem problem, Wanted wanted) {
  const auto& [line, device, libraries] = spelling;
  const LookupQuery query = query_for(spelling, std::move(problem), wanted);
  if (auto kept = cached({query.identity, device, libraries}, wanted)) return kept;
  std::optional<v1::LookupResponse> answer = source_.ask(query);
  if (!answer) return nullptr;

  // Another spelling, or another thread, may have been answered first. That answer stands.
  const Key canonical{
      answer->family() == "custom" ? with_revision(answer->problem(), answer->revision()) : answer->problem(),
      answer->device(), libraries};
  auto served = cached(canonical, wanted);
  if (!served)
    served = cache(canonical, std::make_shared<const ServedLaunch>(std::move(*answer), source_, plugins()), wanted);
  return cache({query.identity, device, libraries}, served, wanted);
}

void Session::prepare(std::span<const std::string> sweeps, const LookupOptions& options) {
  std::vector<v1::Problem> problems;
  for (const std::string& sweep : sweeps) std::ranges::move(problems_to_look_up(sweep, true), back_inserter(problems));

  const std::string& device = options.device.empty() ? options_.device : options.device;
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    try {
      for (size_t i = next++; i < problems.size(); i = next++)
        fetch({problems[i].text(), device, options.libraries}, problems[i], Wanted::kAny);
    } catch (...) {
      next = problems.size();
      throw;
    }
  };
  std::vector<std::future<void>> workers(std::min(problems.size(), kParallelLookups));
  for (auto& worker : workers) worker = std::async(std::launch::async, work);
  for (auto& worker : workers) worker.get();
}

void Session::refresh() {
  source_.try_server_again();
  const std::lock_guard lock(session_mutex);
  answers_.clear();
}

std::shared_ptr<const ServedLaunch> Session::cached(const Key& key, Wanted wanted) {
  const std::lock_guard lock(session_mutex);
  const auto found = answers_.find(key);
  return found != answers_.end() && stands(*found->second, wanted) ? found->second : nullptr;
}

std::shared_ptr<const ServedLaunch> Session::cache(const Key& key, const std::shared_ptr<const ServedLaunch>& served,
                                                   Wanted wanted) {
  const std::lock_guard lock(session_mutex);
  std::shared_ptr<const ServedLaunch>& kept = answers_[key];
  if (!kept || !stands(*kept, wanted)) kept = served;
  return kept;
}

}  // namespace warptune::client
