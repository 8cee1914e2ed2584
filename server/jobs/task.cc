#include "server/jobs/task.h"

#include <algorithm>

#include "kernels/catalog/catalog.h"
#include "kernels/problem/problem.h"
#include "kernels/support/fail.h"

namespace warptune::server {
namespace {

std::chrono::duration<double> checked_budget(double seconds) {
  // Far beyond any real search, and far below what would overflow a clock.
  constexpr double kLongestSeconds = 1e6;
  if (!(seconds >= 0 && seconds <= kLongestSeconds)) {
    fail(Code::kInvalidArgument, "a budget of {} s is out of range; give 0 to {} s", seconds, kLongestSeconds);
  }
  return seconds == 0 ? tuner::SearchOptions().budget : std::chrono::duration<double>(seconds);
}

/// Runs `step` for each problem of the request. Where there are several, an error says which one it is about.
template <class Step>
void for_each_problem(const v1::SubmitJobRequest& request, Step step) {
  for (int i = 0; i < request.problems_size(); ++i) {
    try {
      step(i);
    } catch (const Error& error) {
      if (request.problems_size() == 1) throw;
      fail(error.code(), "problem {} of {}: {}", i + 1, request.problems_size(), error.what());
    }
  }
}

v1::Candidate kernel_to_bench(const v1::Problem& problem, const v1::Device& device, const std::string& config,
                              Lookup& lookup) {
  if (!config.empty()) return kernels::complete(problem, device, "", config);
  const v1::LookupResponse served = lookup.answer({.problem = problem, .device = device, .libraries = false});
  return kernels::complete(problem, device, served.family(), served.config());
}

void assign_gpus(Task& task, Inventory& inventory) {
  const std::string& wanted = task.target.device.name();
  if (is_replayed(wanted)) {
    if (!task.target.recording) task.why_no_gpu = "its recording is not at hand";
    return;
  }
  const std::shared_ptr<const Census> census = inventory.any();
  std::vector<std::string> others;
  for (const tuner::Gpu& gpu : census->gpus) {
    if (gpu.device.name() == wanted) {
      task.gpus.push_back(gpu);
    } else if (std::ranges::count(others, gpu.device.name()) == 0) {
      others.push_back(gpu.device.name());
    }
  }
  if (task.gpus.empty()) {
    task.why_no_gpu = others.empty() ? census->no_gpu_reason : "the server has only " + comma_separated(others);
  }
}

}  // namespace

Task make_task(const v1::SubmitJobRequest& request, Devices& devices, Lookup& lookup) {
  if (request.problems().empty()) fail(Code::kInvalidArgument, "the job has no problems; give at least one");
  if (!v1::JobKind_IsValid(request.kind())) {
    fail(Code::kInvalidArgument, "unknown job kind {}; use JOB_KIND_TUNE or JOB_KIND_BENCH",
         static_cast<int>(request.kind()));
  }
  if (request.kind() == v1::JOB_KIND_TUNE && !request.config().empty()) {
    fail(Code::kInvalidArgument, "a tuning job takes no config; use JOB_KIND_BENCH to time one");
  }
  Task task{.kind = request.kind()};
  task.strategy = tuner::parse_strategy(request.strategy());
  task.budget = checked_budget(request.budget_seconds());
  for_each_problem(request, [&](int i) { task.problems.push_back(normalize(request.problems(i))); });

  task.target = devices.resolve_for_job(request.device(), request.replay());
  const v1::Device& device = task.target.device;
  for_each_problem(request, [&](int i) {
    check_fits_memory(task.problems[i], device);
    if (task.kind == v1::JOB_KIND_BENCH) {
      task.benched.push_back(kernel_to_bench(task.problems[i], device, request.config(), lookup));
    }
  });
  assign_gpus(task, devices.inventory());
  return task;
}

}  // namespace warptune::server
