#include "server/service.h"

#include <algorithm>
#include <charconv>

#include "kernels/catalog/catalog.h"
#include "kernels/problem/problem.h"
#include "kernels/support/fail.h"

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

}  // namespace

Service::Service(const Options& options, Host host)
    : host_(std::move(host)),
      cubins_(options.cubin_cache),
      winners_(tuner::load_winners(host_.shipped)),
      store_(options.database),
      devices_(options, host_, store_, winners_),
      results_(store_, devices_, options.no_shipped ? std::vector<tuner::Recording>() : winners_),
      lookup_(store_, devices_, results_, *host_.compiler, cubins_),
      board_(store_),
      queue_({store_, board_, *host_.compiler, devices_.archive()}, host_, options.worker_linger) {}

v1::Job Service::submit_job(const v1::SubmitJobRequest& request) {
  return queue_.submit(make_task(request, devices_, lookup_));
}

void Service::watch_job(const v1::WatchJobRequest& request, const std::function<void(const v1::Job&)>& send,
                        const std::function<bool()>& wanted) {
  board_.watch(request.id(), send, wanted);
}

v1::Job Service::get_job(const v1::GetJobRequest& request) { return board_.get(request.id()); }

v1::ListJobsResponse Service::list_jobs(const v1::ListJobsRequest& request) {
  v1::ListJobsResponse response;
  put_page(board_.list(cursor_of(request), limit_of(request)), *response.mutable_jobs(), response);
  return response;
}

v1::Job Service::cancel_job(const v1::CancelJobRequest& request) {
  queue_.cancel(request.id());
  return board_.get(request.id());
}

void Service::close() {
  closed_ = true;
  queue_.close();
}

v1::LookupResponse Service::lookup(const v1::LookupRequest& request, const Wanted& wanted) {
  const v1::Problem problem = normalize(request.problem());
  const Target target = devices_.resolve(request.device(), request.replay());
  check_fits_memory(problem, target.device);
  try {
    v1::LookupResponse response =
        lookup_.answer({.problem = problem,
                        .device = target.device,
                        .libraries = !request.no_libraries(),
                        .capabilities = request.has_capabilities() ? &request.capabilities() : nullptr,
                        .wanted = [&] { return !closed_ && (!wanted || wanted()); }});
    response.set_device_assumed(target.assumed);
    return response;
  } catch (const Error& error) {
    if (closed_ && error.code() == Code::kCancelled) fail(Code::kUnavailable, "the server is shutting down; try again");
    throw;
  }
}

v1::ListCandidatesResponse Service::list_candidates(const v1::ListCandidatesRequest& request) {
  const v1::Problem problem = normalize(request.problem());
  const Target target = devices_.resolve(request.device(), request.replay());
  check_fits_memory(problem, target.device);
  const std::vector<v1::Candidate> all = kernels::candidates(problem, target.device);
  const int64_t total = std::ssize(all);
  const int64_t first = std::clamp<int64_t>(cursor_of(request), 0, total);
  const int64_t last = std::min(first + limit_of(request), total);

  v1::ListCandidatesResponse response;
  response.set_problem(problem.text());
  response.set_device(target.device.name());
  response.set_device_assumed(target.assumed);
  response.set_total(total);
  put_page<v1::Candidate>({{all.begin() + first, all.begin() + last}, last < total ? last : 0},
                          *response.mutable_candidates(), response);
  return response;
}

std::shared_ptr<const jit::Cubin> Service::get_artifact(const v1::GetArtifactRequest& request) {
  std::shared_ptr<const jit::Cubin> cubin = cubins_.find(request.key());
  if (!cubin || !cubin->defect.empty()) {
    fail(Code::kNotFound, "the server's cache has no cubin '{}'; look the problem up again, which compiles it",
         request.key());
  }
  return cubin;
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

v1::ListTrialsResponse Service::list_trials(const v1::ListTrialsRequest& request) {
  v1::ListTrialsResponse response;
  put_page(store_.trials(request.result_id(), cursor_of(request), limit_of(request)), *response.mutable_trials(),
           response);
  return response;
}

v1::ListDevicesResponse Service::list_devices(const v1::ListDevicesRequest& /*request*/) { return devices_.list(); }

}  // namespace warptune::server
