#include "core/launch/launcher.h"

#include <cmath>
#include <optional>

#include "core/base/error_context.h"
#include "core/launch/fewer_rows.h"
#include "core/launch/placement.h"
#include "core/launch/step.h"
#include "core/launch/stream_order.h"
#include "core/launch/vendor/libraries.h"
#include "core/launch/workspace.h"
#include "core/problem/problem.h"

namespace warptune::launch {
namespace {

constexpr uint32_t kLauncherLevel = 4;

std::unique_ptr<Step> make_library_step(const v1::Launch& launch, const v1::LibraryStep& step) {
  return step.has_cudnn() ? make_cudnn_step(launch, step) : make_cublaslt_step(launch, step);
}

void check_integers(const v1::Launch& launch, std::span<const double> scalars) {
  for (const v1::Launch::Integer& integer : launch.integers()) {
    if (integer.scalar() >= scalars.size()) fail(Code::kInternal, "the launch is malformed; look the problem up again");
    const double value = scalars[integer.scalar()];
    if (value >= static_cast<double>(integer.least()) && value <= static_cast<double>(integer.most()) &&
        value == std::floor(value))
      continue;
    fail(Code::kInvalidArgument, "{} is {}, and the spec's range is the whole numbers from {} to {}",
         launch.scalars(static_cast<int>(integer.scalar())), value, integer.least(), integer.most());
  }
}

/// The node that the next work on a captured stream will follow, or null if there are none or several.
/// Empty if the stream is not being captured.
std::optional<CUgraphNode> last_captured_node(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUgraphNode* nodes = nullptr;
  size_t count = 0;
  if (get_capture_info(stream, &status, nullptr, nullptr, &nodes, &count) != CUDA_SUCCESS ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    return std::nullopt;
  }
  return count == 1 ? *nodes : nullptr;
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
    : launch_(std::move(launch)),
      cubins_(std::make_shared<Cubins>()),
      placement_(std::make_unique<Placement>(launch_)) {
  if (launch_.level() > kLauncherLevel) {
    fail(Code::kFailedPrecondition, "this launch needs launcher level {} and this is level {}; update the client",
         launch_.level(), kLauncherLevel);
  }
  for (const v1::Step& step : launch_.steps()) {
    has_symbols_ |= !step.kernel().symbols().empty();
    if (step.has_kernel()) {
      const auto [cubin, is_new] = cubins_->try_emplace(step.kernel().cubin());
      if (is_new) cubin->second = fetch(cubin->first);
      steps_.push_back(make_kernel_step(launch_, step.kernel(), cubin->second));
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

Launcher::Launcher(const Launcher& planned, int64_t rows)
    : launch_(with_rows(planned.launch_, rows)),
      cubins_(planned.cubins_),
      placement_(std::make_unique<Placement>(launch_)),
      has_symbols_(planned.has_symbols_) {
  for (const v1::Step& step : launch_.steps())
    steps_.push_back(make_kernel_step(launch_, step.kernel(), cubins_->at(step.kernel().cubin())));
}

Launcher::~Launcher() = default;

void Launcher::run(const Arguments& arguments) const {
  if (std::ssize(arguments.tensors) != launch_.tensors_size() ||
      std::ssize(arguments.scalars) != launch_.scalars_size()) {
    fail(Code::kInvalidArgument, "the launch takes {} tensors and {} scalars, not {} and {}", launch_.tensors_size(),
         launch_.scalars_size(), arguments.tensors.size(), arguments.scalars.size());
  }
  check_integers(launch_, arguments.scalars);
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

  // In a graph, dependent launch gains only after a kernel that lets the next one start early, as ours do. After any
  // other it costs a quarter of a microsecond. A wrong guess here affects nothing but the time.
  thread_local CUgraphNode last_own_node = nullptr;
  const std::optional<CUgraphNode> before = last_captured_node(bindings.stream);
  bindings.may_overlap = !before || (*before != nullptr && *before == last_own_node);
  for (const auto& step : steps_) {
    step->run(bindings);
    bindings.may_overlap = true;
  }
  if (before && launch_.steps().rbegin()->kernel().dependent_launch())
    last_own_node = last_captured_node(bindings.stream).value_or(nullptr);
}

}  // namespace warptune::launch
