#include "server/jobs/task.h"

#include <fmt/ranges.h>
#include <google/protobuf/io/coded_stream.h>
#include <google/protobuf/io/zero_copy_stream_impl_lite.h>

#include <algorithm>

#include "core/base/fail.h"
#include "core/base/hash.h"
#include "core/problem/exactness.h"
#include "core/problem/objective.h"
#include "core/problem/problem.h"
#include "core/spec/cases.h"
#include "core/spec/tensors.h"
#include "kernels/catalog/catalog.h"
#include "server/jobs/hints.h"

namespace warptune::server {
namespace {

constexpr int kHighestPriority = 100;
constexpr size_t kLongestLabel = 128;

std::string checked_tag(const std::string& text, std::string_view what) {
  if (text.size() > kLongestLabel || std::ranges::any_of(text, [](unsigned char c) { return c < ' '; }))
    fail(Code::kInvalidArgument, "the {} must be one line of at most {} bytes", what, kLongestLabel);
  return text;
}

std::string hash_of(const google::protobuf::MessageLite& message) {
  std::string bytes;
  {
    google::protobuf::io::StringOutputStream sink(&bytes);
    google::protobuf::io::CodedOutputStream coded(&sink);
    coded.SetSerializationDeterministic(true);  // Or a map's order would vary.
    message.SerializeToCodedStream(&coded);
  }
  return sha256(bytes);
}

std::chrono::duration<double> checked_budget(double seconds, int trials) {
  // Far beyond any real search, and far below what would overflow a clock.
  constexpr double kLongestSeconds = 1e6;
  if (!(seconds >= 0 && seconds <= kLongestSeconds)) {
    fail(Code::kInvalidArgument, "a budget of {} s is out of range; give 0 to {} s", seconds, kLongestSeconds);
  }
  if (trials < 0) fail(Code::kInvalidArgument, "{} trials are too few; give 1 or more, or 0 for no limit", trials);
  if (seconds == 0 && trials > 0) seconds = kLongestSeconds;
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

bool have_one_signature(const v1::Problem& a, const v1::Problem& b) {
  const auto is_fixed = [](const v1::Problem& each) {
    return spec::layouts_of(each.custom().definition()).front().empty();
  };
  if (!is_fixed(a) || !is_fixed(b)) return false;
  const auto bytes = [](const v1::Tensor& tensor) { return tensor.SerializeAsString(); };
  return std::ranges::equal(a.tensors(), b.tensors(), {}, bytes, bytes) && std::ranges::equal(a.scalars(), b.scalars());
}

std::pair<v1::Problem, v1::Candidate> earlier_winner(const v1::Problem& problem, const std::string& device,
                                                     const std::string& against, const JobContext& context) {
  if (!problem.has_custom())
    fail(Code::kInvalidArgument, "only a custom kernel has earlier revisions; leave --against out");
  for (const v1::Result& result : context.store.searches.history(problem.text(), device)) {
    const std::string& revision = result.own().revision();
    if (against == "last" ? revision == problem.custom().revision() : !revision.starts_with(against)) continue;
    v1::Problem earlier = parse_problem(problem.text());
    earlier.mutable_custom()->set_revision(revision);
    earlier = context.custom.stored(earlier);
    if (!have_one_signature(earlier, problem))
      fail(Code::kInvalidArgument, "revision {} has other tensors or scalars, so the two cannot be compared", revision);
    return {earlier, result.own().candidate()};
  }
  fail(Code::kNotFound, "{} has no result on {} from {}; tune it, edit it, and then compare", problem.text(), device,
       against == "last" ? "another revision" : "revision " + against);
}

void assign_gpus(Task& task, Inventory& inventory) {
  const std::string& wanted = task.target.device.name();
  if (is_replayed(wanted)) {
    if (!task.target.recording) task.why_no_gpu = "its recording is not at hand";
    return;
  }
  const std::shared_ptr<const GpuList> gpu_list = inventory.any();
  std::vector<std::string> others;
  for (const tuner::Gpu& gpu : gpu_list->gpus) {
    if (gpu.device.name() == wanted) {
      task.gpus.push_back(gpu);
    } else if (std::ranges::count(others, gpu.device.name()) == 0) {
      others.push_back(gpu.device.name());
    }
  }
  if (task.gpus.empty()) {
    task.why_no_gpu =
        others.empty() ? gpu_list->no_gpu_reason : fmt::format("the server has only {}", fmt::join(others, ", "));
  }
}

}  // namespace

v1::Candidate chosen_kernel(const v1::Problem& problem, const v1::Device& device, const std::string& config,
                            const JobContext& context) {
  if (!config.empty()) return kernels::complete(problem, device, "", config);
  if (problem.has_custom()) {
    const std::vector<v1::Candidate> hints = custom_hints(problem, device, context.store);
    return hints.empty() ? kernels::complete(problem, device, "", "") : hints.front();
  }
  const v1::LookupResponse served = context.lookup.answer({.problem = problem, .device = device, .libraries = false});
  return kernels::complete(problem, device, served.family(), served.config());
}

IdempotencyKey idempotency_key_of(const v1::SubmitJobRequest& request) {
  return {checked_tag(request.client(), "client"), checked_tag(request.request_id(), "request id"),
          request.request_id().empty() ? "" : hash_of(request)};
}

std::string search_key(const Task& task, size_t position) {
  if (task.kind != v1::JOB_KIND_TUNE || task.total_budget || task.for_miss || task.trials_only) return "";
  const v1::Problem& problem = task.problems[position];
  const tuner::SearchOptions& options = task.options;
  return fmt::format("{} {} {} {} {} {} {} {} {}", task.target.device.name(), options.budget.count(),
                     static_cast<int>(options.strategy), options.trials, options.seed, task.fresh,
                     fmt::join(task.libraries.files, ":"), problem.has_custom() ? hash_of(problem.custom()) : "",
                     problem.text());
}

Task make_task(const v1::SubmitJobRequest& request, const JobContext& context) {
  if (request.problems().empty()) fail(Code::kInvalidArgument, "the job has no problems; give at least one");
  if (!v1::JobKind_IsValid(request.kind())) {
    fail(Code::kInvalidArgument, "unknown job kind {}; use JOB_KIND_TUNE or JOB_KIND_BENCH",
         static_cast<int>(request.kind()));
  }
  if (request.kind() == v1::JOB_KIND_TUNE && !request.config().empty()) {
    fail(Code::kInvalidArgument, "a tuning job takes no config; use JOB_KIND_BENCH to time one");
  }
  if (request.kind() == v1::JOB_KIND_TUNE && !request.against().empty())
    fail(Code::kInvalidArgument, "a tuning job compares no revisions; use JOB_KIND_BENCH");
  if (!v1::Objective_IsValid(request.objective()))
    fail(Code::kInvalidArgument, "unknown objective; use time or energy");
  if (request.priority() < -kHighestPriority || request.priority() > kHighestPriority)
    fail(Code::kInvalidArgument, "a priority of {0} is out of range; give -{1} to {1}", request.priority(),
         kHighestPriority);
  Task task{.request = request,
            .kind = request.kind(),
            .options = {.budget = checked_budget(request.budget_seconds(), request.trials()),
                        .strategy = tuner::parse_strategy(request.strategy()),
                        .trials = request.trials(),
                        .seed = request.seed()},
            .fresh = request.fresh(),
            .trials_only = request.trials_only(),
            .priority = request.priority(),
            .idempotency_key = idempotency_key_of(request)};
  if (request.total_budget_seconds() != 0) {
    if (request.budget_seconds() != 0 || task.kind != v1::JOB_KIND_TUNE)
      fail(Code::kInvalidArgument,
           "a total budget is for tuning, in place of a budget for each problem; give only one");
    task.total_budget = checked_budget(request.total_budget_seconds(), 0);
  }
  for_each_problem(request, [&](int i) {
    v1::Problem problem = normalize(request.problems(i));
    if (request.objective() == v1::OBJECTIVE_ENERGY) aim_at_least_energy(problem);
    check_exact(problem);
    task.problems.push_back(context.custom.given(problem));
  });

  task.target = context.devices.resolve_for_job(request.device(), request.replay());
  const v1::Device& device = task.target.device;
  for_each_problem(request, [&](int i) {
    check_fits_memory(task.problems[i], device);
    if (task.problems[i].has_custom()) spec::problems_of_cases(task.problems[i]);  // It throws if there are none.
    if (task.kind == v1::JOB_KIND_BENCH) {
      task.benched.push_back(chosen_kernel(task.problems[i], device, request.config(), context));
    }
    if (!request.against().empty())
      task.against.push_back(earlier_winner(task.problems[i], device.name(), request.against(), context));
  });
  assign_gpus(task, context.devices.inventory());
  if (!task.gpus.empty()) task.libraries = context.libraries.choose(request, task.problems);
  // The request is stored, and a database must not be able to name code to load.
  for (v1::Library& library : *task.request.mutable_libraries()) library.clear_file();
  task.request.set_device(device.name());
  for (int i = 0; i < request.problems_size(); ++i) {
    if (!task.problems[i].has_custom()) continue;
    v1::Problem& kept = *task.request.mutable_problems(i) = normalize(request.problems(i));
    kept.mutable_custom()->set_revision(task.problems[i].custom().revision());  // Which one is the latest may change.
  }
  return task;
}

}  // namespace warptune::server
