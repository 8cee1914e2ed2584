#include "server/api/service.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <charconv>

#include "core/base/fail.h"
#include "core/problem/exactness.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "kernels/catalog/catalog.h"
#include "kernels/ops/custom/custom.h"
#include "server/api/show.h"
#include "server/base/ticker.h"
#include "server/results/importing/checks.h"
#include "server/results/importing/importing.h"
#include "server/results/importing/timings.h"
#include "tuner/search/proposals.h"

namespace warptune::server {
namespace {

template <class Request>
int limit_of(const Request& request) {
  constexpr int kLargestPage = 1000;
  if (request.page_size() < 0) fail(Code::kInvalidArgument, "page_size is negative; give 0 to {}", kLargestPage);
  return request.page_size() == 0 ? kLargestPage : std::min(request.page_size(), kLargestPage);
}

template <class Request>
int64_t cursor_of(const Request& request) {
  const std::string& token = request.page_token();
  int64_t cursor = 0;
  const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), cursor);
  if (!token.empty() && (error != std::errc() || end != token.data() + token.size())) {
    fail(Code::kInvalidArgument, "'{}' is not a page token; pass the next_page_token of the page before", token);
  }
  return cursor;
}

template <class Item, class Response>
void put_page(Page<Item> page, google::protobuf::RepeatedPtrField<Item>& items, Response& response) {
  for (Item& item : page.items) items.Add(std::move(item));
  if (page.next != 0) response.set_next_page_token(std::to_string(page.next));
}

bool has_only_text(const v1::Problem& problem) {
  v1::Problem bare;
  bare.set_text(problem.text());
  return bare.ByteSizeLong() == problem.ByteSizeLong();
}

/// The cursor counts all combinations, allowed or not. A page looks at a limited number of them, so it may be short.
void list_configurations(const kernels::custom::ConfigSpace& space, int64_t cursor, int limit,
                         v1::ListCandidatesResponse& response) {
  constexpr int64_t kMostLookedAt = 1'000'000;
  const bool is_counted = space.size() <= kMostLookedAt;
  int64_t at = is_counted ? 0 : std::max<int64_t>(cursor, 0), allowed = 0;
  kernels::custom::Choice choice(space.values().size());
  for (int64_t n = std::ssize(choice) - 1, rest = at; n >= 0; rest /= std::ssize(space.values()[n--]))
    choice[n] = static_cast<int>(rest % std::ssize(space.values()[n]));
  do {
    const bool is_allowed = space.broken_constraint(choice) == nullptr;
    allowed += is_allowed ? 1 : 0;
    if (at < cursor || !response.next_page_token().empty()) continue;
    if ((is_allowed && response.candidates_size() == limit) || at - cursor == kMostLookedAt) {
      response.set_next_page_token(std::to_string(at));
    } else if (is_allowed) {
      *response.add_candidates() = space.candidate(choice);
    }
  } while (++at > 0 && space.advance(choice) && (is_counted || response.next_page_token().empty()));
  response.set_total(is_counted ? allowed : static_cast<int64_t>(std::min(space.size(), 9e18)));
  response.set_total_is_bound(!is_counted);
}

}  // namespace

Service::Service(Options options, Host host)
    : options_(std::move(options)),
      host_(std::move(host)),
      cubins_(options_.cubin_cache),
      winners_(tuner::load_winners(host_.shipped)),
      store_(options_.database),
      devices_(options_, host_, store_, winners_),
      libraries_(host_),
      results_(store_, devices_, options_.no_shipped ? std::vector<tuner::Recording>() : winners_),
      custom_(store_, cubins_.artifacts()),
      compiler_(*host_.compiler, custom_.files()),
      first_checks_(store_, devices_, results_, compiler_,
                    options_.read_only ? nullptr : FirstChecks::RunOnGpu([this](const auto& gpus, auto work) {
                      return queue_.run_urgently(gpus, std::move(work));
                    })),
      lookup_(store_, devices_, results_, compiler_, cubins_, first_checks_),
      precomputer_(store_.precomputed, devices_, lookup_),
      tracker_(store_),
      jobs_{store_,  devices_,     libraries_, results_,  custom_,
            lookup_, precomputer_, tracker_,   compiler_, *host_.metrics},
      queue_(jobs_, host_, options_),
      unfinished_(jobs_, queue_),
      misses_(jobs_, queue_, options_),
      upkeep_(every(std::chrono::milliseconds(500), "dropping the files of ended jobs", [this] {
        const std::unique_lock lock(removal_mutex_, std::try_to_lock);
        if (lock && store_.jobs.poll_ended()) store_.kernels.drop_transient_files();
      })) {
  try {
    store_.kernels.adopt_files([&](const std::string& key) { return custom_.files().cache().find(key); });
  } catch (const Error& error) {
    spdlog::warn("some files of custom kernels are still only in the cache: {}", error.what());
  }
  if (options_.read_only) {
    queue_.close();
  } else if (options_.embedded) {
    store_.database.checkpoint_every_write();  // People copy it as soon as their command has ended.
  } else {
    unfinished_.resume_all();
  }
}

void Service::require_writable() const {
  if (options_.read_only)
    fail(Code::kFailedPrecondition, "this server is a read-only replica; ask the one that owns the database");
}

v1::Job Service::submit_job(const v1::SubmitJobRequest& request) {
  require_writable();
  if (const int64_t earlier = store_.jobs.id_of(idempotency_key_of(request))) {
    unfinished_.resume(earlier);
    return tracker_.get(earlier);
  }
  queue_.check_room(request.problems_size());
  const std::shared_lock lock(removal_mutex_);
  Task task = make_task(request, jobs_);
  for (const v1::Problem& problem : task.problems)
    custom_.admit(problem, task.kind == v1::JOB_KIND_TUNE && !task.trials_only);
  return queue_.submit(std::move(task));
}

void Service::watch_job(int64_t id, const std::function<void(const v1::Job&)>& send, const Wanted& wanted) {
  if (!options_.read_only) unfinished_.resume(id);
  const auto send_with_limits = [&](v1::Job job) {
    for (v1::Result& result : *job.mutable_results()) results_.set_limit(result);
    send(job);
  };
  tracker_.watch(id, send_with_limits, wanted);
}

v1::Job Service::get_job(int64_t id) {
  v1::Job job = tracker_.get(id);
  for (v1::Result& result : *job.mutable_results()) results_.annotate(result);
  return job;
}

v1::ListJobsResponse Service::list_jobs(const v1::ListJobsRequest& request) {
  v1::ListJobsResponse response;
  put_page(tracker_.list(cursor_of(request), limit_of(request)), *response.mutable_jobs(), response);
  return response;
}

v1::Job Service::cancel_job(int64_t id) {
  require_writable();
  unfinished_.cancel(id);
  queue_.cancel(id);
  return get_job(id);
}

void Service::close(std::chrono::milliseconds drain) {
  queue_.close(drain);
  closed_ = true;
}

v1::LookupResponse Service::lookup(const v1::LookupRequest& request, const Wanted& wanted) {
  v1::LookupResponse response = answer(request, wanted);
  metrics().count_lookup(response.source());
  return response;
}

Target Service::target_of(const v1::LookupRequest& request) {
  try {
    return devices_.resolve(request.device(), request.replay());
  } catch (const Error& error) {
    const v1::Device& described = request.description();
    const bool is_described = !described.name().empty() && described.name() == request.device() &&
                              !is_replayed(described.name()) && request.replay().empty();
    if (error.code() != Code::kNotFound || !is_described) throw;
    check_device(described);
    return {.device = described};
  }
}

v1::LookupResponse Service::answer(const v1::LookupRequest& request, const Wanted& wanted) {
  const Target target = target_of(request);
  const v1::Capabilities* capabilities = request.has_capabilities() ? &request.capabilities() : nullptr;
  const auto cached = [&](const std::string& line) {
    std::optional<v1::LookupResponse> response =
        lookup_.cached(line, target.device, !request.no_libraries(), capabilities);
    if (response) response->set_device_assumed(target.assumed);
    return response;
  };
  // A line that is a stored key needs no parsing.
  const std::string& line = request.problem().text();
  const bool is_bare = has_only_text(request.problem());
  if (auto response = is_bare ? cached(line) : std::nullopt) return std::move(*response);
  const v1::Problem problem = custom_.stored(normalize(request.problem()));
  if (auto response = is_bare && problem.text() == line ? std::nullopt : cached(problem.text()))
    return std::move(*response);

  check_exact(problem);
  check_fits_memory(problem, target.device);
  const int64_t known_search = store_.searches.newest_id();
  try {
    v1::LookupResponse response = lookup_.answer({.problem = problem,
                                                  .device = target.device,
                                                  .libraries = !request.no_libraries(),
                                                  .capabilities = capabilities,
                                                  .launch_only_if_exact = request.launch_only_if_exact(),
                                                  .wanted = [&] { return !closed_ && (!wanted || wanted()); }});
    response.set_device_assumed(target.assumed);
    if (request.has_capabilities() && response.source() != v1::LookupResponse::SOURCE_EXACT)
      misses_.count(problem.text(), target.device.name(), known_search, request.capabilities());
    return response;
  } catch (const Error& error) {
    if (closed_ && error.code() == Code::kCancelled) fail(Code::kUnavailable, "the server is shutting down; try again");
    throw;
  }
}

v1::ListCandidatesResponse Service::list_candidates(const v1::ListCandidatesRequest& request) {
  v1::Problem problem = normalize(request.problem());
  problem = problem.custom().has_definition() ? spec::bind(problem) : custom_.stored(problem);
  const Target target = devices_.resolve(request.device(), request.replay());
  check_exact(problem);
  check_fits_memory(problem, target.device);
  FairSemaphore::Permit permit(lookup_.ranking_semaphore(), {});
  permit.acquire();
  v1::ListCandidatesResponse response;
  response.set_problem(problem.text());
  response.set_device(target.device.name());
  response.set_device_assumed(target.assumed);
  if (problem.has_custom()) {
    list_configurations({problem, target.device}, cursor_of(request), limit_of(request), response);
    return response;
  }

  const std::vector<v1::Candidate> all = kernels::candidates(problem, target.device);
  const int64_t total = std::ssize(all);
  const int64_t first = std::clamp<int64_t>(cursor_of(request), 0, total);
  const int64_t last = std::min(first + limit_of(request), total);
  response.set_total(total);
  put_page<v1::Candidate>({{all.begin() + first, all.begin() + last}, last < total ? last : 0},
                          *response.mutable_candidates(), response);
  return response;
}

v1::ShowCandidateResponse Service::show_candidate(const v1::ShowCandidateRequest& request, const Wanted& wanted) {
  const v1::Problem problem = custom_.given(normalize(request.problem()));
  const Target target = devices_.resolve(request.device(), request.replay());
  CompilesWhileWanted compiler(compiler_, [&] { return !closed_ && (!wanted || wanted()); });
  v1::ShowCandidateResponse response;
  server::show_candidate(problem, target.device, chosen_kernel(problem, target.device, request.config(), jobs_),
                         request, compiler, custom_.files(), response);
  *response.mutable_problem() = problem;
  response.set_device(target.device.name());
  response.set_device_assumed(target.assumed);
  return response;
}

std::string Service::get_artifact(const std::string& key) {
  if (const auto cubin = cubins_.find(key); cubin && !cubin->image.empty()) return cubin->image;
  if (std::optional<std::string> bytes = custom_.files().find(key)) return std::move(*bytes);
  lookup_.distrust(key);
  fail(Code::kNotFound, "the server's cache has no cubin '{}'; look the problem up again, which compiles it", key);
}

v1::PutArtifactResponse Service::put_artifact(std::string_view bytes) {
  require_writable();
  v1::PutArtifactResponse response;
  response.set_key(custom_.files().cache().put(bytes));
  return response;
}

v1::ArtifactKeys Service::find_missing_artifacts(const v1::ArtifactKeys& request) {
  v1::ArtifactKeys missing;
  for (const std::string& key : request.keys()) {
    if (!store_.kernels.has_file(key) && !custom_.files().cache().find(key)) missing.add_keys(key);
  }
  return missing;
}

void Service::prepare_device(const v1::PrepareDeviceRequest& request) {
  require_writable();
  const std::string name = devices_.resolve_for_job(request.device(), "").device.name();
  const std::shared_ptr<const GpuList> here = devices_.inventory().any();
  const auto gpu = std::ranges::find_if(here->gpus, [&](const tuner::Gpu& each) { return each.device.name() == name; });
  if (gpu != here->gpus.end()) queue_.run_urgently({*gpu}, nullptr);  // The first job reports any failure.
}

v1::ListResultsResponse Service::list_results(const v1::ListResultsRequest& request) {
  const std::string problem = request.problem().ByteSizeLong() == 0 ? "" : normalize(request.problem()).text();
  const bool any_device = request.device().empty() && request.replay().empty();
  const std::string device = any_device ? "" : devices_.resolve(request.device(), request.replay()).device.name();
  v1::ListResultsResponse response;
  put_page(results_.list(problem, device, cursor_of(request), limit_of(request)), *response.mutable_results(),
           response);
  return response;
}

v1::ImportResultsResponse Service::import_results(const v1::ImportResultsRequest& request) {
  require_writable();
  v1::ImportResultsResponse response = server::import_results(request, devices_, results_, store_);
  precomputer_.catch_up();
  return response;
}

v1::Job Service::record_timings(const v1::RecordTimingsRequest& request) {
  require_writable();
  const std::shared_lock lock(removal_mutex_);
  const int64_t id = server::record_timings(request, devices_, store_);
  precomputer_.catch_up();
  return get_job(id);
}

v1::ProposeConfigsResponse Service::propose_configs(const v1::ProposeConfigsRequest& request) {
  FairSemaphore::Permit permit(lookup_.ranking_semaphore(), {});
  permit.acquire();
  return tuner::propose_configs(request);
}

std::vector<std::string> Service::stored_lines_of(const v1::Problem& problem) const {
  try {
    const v1::Problem normal = normalize(problem);
    return {problem.text(), normal.custom().has_definition() ? spec::bind(normal).text() : normal.text()};
  } catch (const Error&) {
    if (!store_.searches.exist_for(problem.text())) throw;
    return {problem.text()};  // Another release stored it.
  }
}

v1::Removed Service::forget_problems(const v1::ForgetProblemsRequest& request) {
  require_writable();
  if (request.problems().empty()) fail(Code::kInvalidArgument, "no problem is named; give at least one to forget");
  std::set<std::string> lines;
  for (const v1::Problem& problem : request.problems()) {
    for (std::string& line : stored_lines_of(problem)) lines.insert(std::move(line));
  }
  const bool any_device = request.device().empty() && request.replay().empty();
  const std::string device = any_device ? "" : devices_.resolve(request.device(), request.replay()).device.name();
  const std::lock_guard lock(removal_mutex_);
  if (request.dry_run()) return store_.remover.forget(lines, device, /*dry_run=*/true);
  misses_.forget(lines, device);
  const v1::Removed removed = store_.remover.forget(lines, device, /*dry_run=*/false);
  spdlog::info("forgot {} search(es) of {} problem(s)", removed.results(), request.problems_size());
  return removed;
}

v1::Removed Service::prune_history(const v1::PruneHistoryRequest& request) {
  require_writable();
  if (!(request.keep_seconds() >= 0))
    fail(Code::kInvalidArgument, "cannot keep the last {} s; give 0 or more", request.keep_seconds());
  const int64_t now = unix_ms_now();
  const auto kept_ms = static_cast<int64_t>(std::min(1e3 * request.keep_seconds(), static_cast<double>(now + 1)));
  const std::lock_guard lock(removal_mutex_);
  const v1::Removed removed = store_.remover.prune(now - kept_ms, request.dry_run());
  if (!request.dry_run()) spdlog::info("pruned {} search(es) and {} job(s)", removed.results(), removed.jobs());
  return removed;
}

v1::ListTrialsResponse Service::list_trials(const v1::ListTrialsRequest& request) {
  v1::ListTrialsResponse response;
  put_page(store_.searches.trials(request.result_id(), cursor_of(request), limit_of(request)),
           *response.mutable_trials(), response);
  return response;
}

v1::ListDevicesResponse Service::list_devices(const v1::ListDevicesRequest& /*request*/) {
  v1::ListDevicesResponse response = devices_.list();
  response.set_version(WARPTUNE_VERSION);
  response.set_read_only(options_.read_only);
  return response;
}

}  // namespace warptune::server
