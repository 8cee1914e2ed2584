#include "server/results/importing/timings.h"

#include <algorithm>

#include "core/base/fail.h"
#include "core/problem/problem.h"
#include "server/base/ticker.h"
#include "server/results/importing/checks.h"

namespace warptune::server {
namespace {

v1::Result result_of_function(const v1::RecordTimingsRequest::Function& function,
                              const v1::RecordTimingsRequest& request) {
  const v1::Problem problem = parse_problem(function.problem());
  if (!problem.custom().sizes().contains("function") || problem.least_energy())
    fail(Code::kInvalidArgument, "'{}' names no function's time; write custom kernel=NAME function=NAME",
         problem.text());
  v1::Result result;
  result.set_problem(problem.text());
  result.set_name(problem.name());
  result.set_device(request.device().name());
  result.set_driver(request.device().driver());
  result.set_compiler("the client's");
  result.set_reference("none");
  result.set_timing_method(v1::TIMING_METHOD_TRACED);
  result.set_tried(1);
  result.set_measured_unix_ms(unix_ms_now());
  *result.mutable_conditions() = checked_conditions(request.conditions());
  result.mutable_own()->mutable_candidate()->set_family("function");
  result.mutable_own()->set_finalist(true);
  *result.mutable_own()->mutable_timing() = checked_timing(function.timing());
  return result;
}

}  // namespace

int64_t record_timings(const v1::RecordTimingsRequest& request, const Devices& devices, Store& store) {
  constexpr int kMostFunctions = 1000;
  constexpr size_t kLongestClient = 128;
  if (request.functions().empty() || request.functions_size() > kMostFunctions)
    fail(Code::kInvalidArgument, "there are {} functions; give 1 to {}", request.functions_size(), kMostFunctions);
  const v1::Device& device = request.device();
  if (device.name().empty() || is_replayed(device.name()))
    fail(Code::kInvalidArgument, "the times name no GPU; describe it");
  check_device(device);
  std::vector<v1::Result> results;
  for (const v1::RecordTimingsRequest::Function& function : request.functions()) {
    const v1::Result& result = results.emplace_back(result_of_function(function, request));
    const std::vector<v1::Result> current = store.searches.current_of(result.problem());
    if (std::ranges::count(results, result.problem(), &v1::Result::problem) > 1 ||
        !std::ranges::all_of(current, is_traced))
      fail(Code::kInvalidArgument, "{} is taken by another function or a tuned kernel; choose another name",
           result.problem());
  }

  v1::Job job;
  job.set_kind(v1::JOB_KIND_BENCH);
  job.set_state(v1::Job::STATE_DONE);
  job.set_device(device.name());
  job.set_client(checked_note(request.client(), "client", kLongestClient));
  job.set_problem_count(request.functions_size());
  job.set_finished_count(request.functions_size());
  job.set_submitted_unix_ms(unix_ms_now());
  job.set_ended_unix_ms(job.submitted_unix_ms());
  if (!store.devices.find(device.name())) store.devices.put(devices.describe(device.name()).value_or(device));
  job.set_id(store.jobs.add(job, {}, {.client = job.client()}));
  store.jobs.put(job, /*has_ended=*/true);
  for (int64_t position = 0; v1::Result & result : results) {
    result.set_job_id(job.id());
    store.searches.add(result, {&result.own(), 1}, Outcome::kTuned, JobStep{job.id(), position++, result.name()});
  }
  return job.id();
}

}  // namespace warptune::server
