#include "core/launch/launcher.h"

#include <optional>

#include "core/base/error_context.h"
#include "core/launch/placement.h"
#include "core/launch/step.h"
#include "core/launch/stream_order.h"
#include "core/launch/vendor/libraries.h"
#include "core/launch/workspace.h"
#include "core/problem/problem.h"

namespace warptune::launch {
namespace {

constexpr uint32_t kLauncherLevel = 2;

std::unique_ptr<Step> make_library_step(const v1::Launch& launch, const v1::LibraryStep& step) {
  return step.has_cudnn() ? make_cudnn_step(launch, step) : make_cublaslt_step(launch, step);
}

}  // namespace

v1::Capabilities capabilities(bool libraries, std::string_view problem) {
  v1::Capabilities capabilities;
  capabilities.set_launcher_level(kLauncherLevel);
  if (!libraries) return capabilities;
  const auto list = [&](const char* family, std::optional<uint64_t> version) {
    if (version) (*capabilities.mutable_library_versions())[family] = *version;
  };
  list("cublaslt", cublaslt_version());
  // The server judges the line, and may know more kinds of problem than this client.
  if (try_or_default([&] { return parse_problem(problem).has_conv(); })) list("cudnn", cudnn_version());
  return capabilities;
}

Launcher::Launcher(v1::Launch launch, const CubinFetcher& fetch, Plugins plugins)
    : launch_(std::move(launch)), placement_(std::make_unique<Placement>(launch_)) {
  if (launch_.level() > kLauncherLevel) {
    fail(Code::kFailedPrecondition, "this launch needs launcher level {} and this is level {}; update the client",
         launch_.level(), kLauncherLevel);
  }
  for (const v1::Step& step : launch_.steps()) {
    has_symbols_ |= !step.kernel().symbols().empty();
    if (step.has_kernel()) {
      steps_.push_back(make_kernel_step(launch_, step.kernel(), fetch(step.kernel().cubin())));
    } else if (!step.has_plugin()) {
      steps_.push_back(make_library_step(launch_, step.library()));
    } else if (plugins == Plugins::kAllowed) {
      steps_.push_back(make_plugin_step(launch_, step.plugin(), fetch(step.plugin().object())));
    } else {
      fail(Code::kFailedPrecondition,
           "this launch runs host code from the server; allow plugins in the client's options");
    }
  }
}

Launcher::~Launcher() = default;

void Launcher::run(const Arguments& arguments) const {
  if (std::ssize(arguments.tensors) != launch_.tensors_size() ||
      std::ssize(arguments.scalars) != launch_.scalars_size()) {
    fail(Code::kInvalidArgument, "the launch takes {} tensors and {} scalars, not {} and {}", launch_.tensors_size(),
         launch_.scalars_size(), arguments.tensors.size(), arguments.scalars.size());
  }
  if (steps_.empty()) return;
  placement_->check_tensors(arguments.tensors);
  if (arguments.workspace != nullptr)
    placement_->check_workspace(arguments.workspace, arguments.workspace_bytes, arguments.tensors);

  auto* stream = static_cast<CUstream>(arguments.stream);
  const ContextScope context(placement_->common_gpu(arguments.tensors, stream));
  for (void* other : arguments.streams_before) {
    if (is_capturing(static_cast<CUstream>(other)) && !is_capturing(stream)) {
      fail(Code::kInvalidArgument,
           "an array's stream is being captured and the launch's is not, so the graph would lack the launch; "
           "launch on the captured stream");
    }
    order_streams(static_cast<CUstream>(other), stream);
  }
  queue_steps({context.id(), stream, arguments.tensors, arguments.scalars, arguments.workspace, nullptr});
  for (void* other : arguments.streams_after) order_streams(stream, static_cast<CUstream>(other));
  if (arguments.done != nullptr) *arguments.done = event_behind(stream);
}

void Launcher::queue_steps(Bindings bindings) const {
  const size_t own_scratch = bindings.scratch == nullptr ? launch_.scratch_bytes() : 0;
  std::optional<WorkspaceLease> lease;
  if (own_scratch > 0 || launch_.counter_bytes() > 0 || has_symbols_) {
    lease.emplace(bindings.context_id, bindings.stream, own_scratch, launch_.counter_bytes());
    if (own_scratch > 0) bindings.scratch = lease->scratch();
    bindings.counters = lease->counters();
    bindings.workspace_number = lease->number();
  }
  // A launch that fails for lack of memory has then queued nothing, and may be tried again.
  for (size_t later = 1; later < steps_.size(); ++later) steps_[later]->load(bindings);
  for (const auto& step : steps_) step->run(bindings);
}

}  // namespace warptune::launch
