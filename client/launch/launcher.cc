#include "client/launch/launcher.h"

#include <algorithm>
#include <vector>

#include "client/launch/cublaslt_step.h"
#include "client/launch/cudnn_library.h"
#include "client/launch/cudnn_step.h"
#include "client/launch/kernel_step.h"
#include "client/launch/overlap.h"
#include "client/launch/plugin_step.h"
#include "client/launch/workspace.h"
#include "kernels/problem/dtype.h"
#include "kernels/problem/problem.h"
#include "kernels/support/fail.h"

namespace warptune::launch {
namespace {

constexpr uint32_t kLauncherLevel = 2;

/// What a signature says about where a tensor may lie.
struct Placement {
  explicit Placement(const v1::Tensor& tensor)
      : name(tensor.name()), bytes(span_bytes(tensor)), misalignment(tensor.offset() * dtype_bytes(tensor.dtype())) {}

  std::string name;
  uintptr_t bytes;
  uintptr_t misalignment;
};

bool is_convolution(std::string_view line) {
  try {
    return parse_problem(line).has_conv();
  } catch (const Error&) {
    return false;  // The server judges the line, and may know more kinds of problem than this client.
  }
}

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
  if (is_convolution(problem)) list("cudnn", cudnn_version());
  return capabilities;
}

class Launcher::Impl {
 public:
  Impl(v1::Launch launch, const CubinFetcher& fetch, Plugins plugins) : launch_(std::move(launch)) {
    if (launch_.level() > kLauncherLevel) {
      fail(Code::kFailedPrecondition, "this launch needs launcher level {} and this is level {}; update the client",
           launch_.level(), kLauncherLevel);
    }
    for (const v1::Tensor& tensor : launch_.tensors()) placements_.emplace_back(tensor);
    output_ = std::ranges::find(placements_, launch_.output(), &Placement::name) - placements_.begin();
    if (output_ == placements_.size()) fail(Code::kInternal, "the launch has no output; look the problem up again");
    for (const v1::Step& step : launch_.steps()) {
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

  void run(const Arguments& arguments) const {
    if (arguments.tensors.size() != placements_.size() || std::ssize(arguments.scalars) != launch_.scalars_size()) {
      fail(Code::kInvalidArgument, "the launch takes {} tensors and {} scalars, not {} and {}", placements_.size(),
           launch_.scalars_size(), arguments.tensors.size(), arguments.scalars.size());
    }
    if (steps_.empty()) return;
    for (size_t i = 0; i < placements_.size(); ++i) check_address(arguments.tensors, i);
    check_workspace(arguments);

    const ContextScope context(common_gpu(arguments.tensors));
    auto* stream = static_cast<CUstream>(arguments.stream);
    const size_t own_scratch = arguments.workspace == nullptr ? launch_.scratch_bytes() : 0;
    WorkspaceLease lease;
    if (own_scratch > 0 || launch_.counter_bytes() > 0) {
      lease = lease_workspace(context.id(), stream, own_scratch, launch_.counter_bytes());
    }
    void* scratch = own_scratch > 0 ? lease.scratch : arguments.workspace;
    const Bindings bindings{context.id(), stream, arguments.tensors, arguments.scalars, scratch, lease.counters};
    for (const auto& step : steps_) step->run(bindings);
  }

  [[nodiscard]] const v1::Launch& launch() const { return launch_; }

 private:
  void check_address(std::span<void* const> tensors, size_t index) const {
    const Placement& tensor = placements_[index];
    const Placement& output = placements_[output_];
    const auto at = reinterpret_cast<uintptr_t>(tensors[index]);
    const auto output_at = reinterpret_cast<uintptr_t>(tensors[output_]);
    if (tensor.bytes == 0) return;
    if (at == 0) fail(Code::kInvalidArgument, "{} is a null pointer", tensor.name);
    if (at % 16 != tensor.misalignment) {
      if (!launch_.outputs().empty())
        fail(Code::kInvalidArgument, "{} must start on 16 bytes, as it did when tuned; copy it", tensor.name);
      fail(Code::kInvalidArgument,
           "{0} starts {1} bytes past a 16-byte boundary and the problem says {2}; give that in elements as {0}.offset",
           tensor.name, at % 16, tensor.misalignment);
    }
    if (tensor.name == launch_.inplace()) {
      if (at == output_at) return;
      fail(Code::kInvalidArgument, "the problem says inplace={0}, so {0} and {1} must be one tensor", tensor.name,
           output.name);
    }
    if (!launch_.outputs().empty()) return;
    // Tensors with gaps may interleave, as two column slices of one matrix do.
    const bool spans_meet = at < output_at + output.bytes && output_at < at + tensor.bytes;
    if (index != output_ && spans_meet && output.bytes > 0 &&
        (at == output_at ||
         share_a_byte(launch_.tensors(static_cast<int>(index)), launch_.tensors(static_cast<int>(output_)),
                      static_cast<int64_t>(output_at - at)))) {
      fail(Code::kInvalidArgument, "{} overlaps the output {}; use a copy, or inplace= for an epilogue's tensor",
           tensor.name, output.name);
    }
  }

  void check_workspace(const Arguments& arguments) const {
    if (arguments.workspace == nullptr) return;
    if (std::cmp_less(arguments.workspace_bytes, launch_.scratch_bytes())) {
      fail(Code::kInvalidArgument, "the workspace has {} bytes and the launch needs {}; pass a larger one, or none",
           arguments.workspace_bytes, launch_.scratch_bytes());
    }
    if (reinterpret_cast<uintptr_t>(arguments.workspace) % 256 != 0) {
      fail(Code::kInvalidArgument, "the workspace must start on a multiple of 256 bytes");
    }
  }

  [[nodiscard]] int common_gpu(std::span<void* const> tensors) const {
    int common = -1;
    for (size_t i = 0; i < tensors.size(); ++i) {
      if (placements_[i].bytes == 0) continue;
      int ordinal = -1;
      const CUresult result = WARPTUNE_DRIVER(cuPointerGetAttribute)(&ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                                                     reinterpret_cast<CUdeviceptr>(tensors[i]));
      if (result == CUDA_ERROR_INVALID_VALUE) {
        fail(Code::kInvalidArgument, "{} is not in a GPU's memory; copy it there", placements_[i].name);
      }
      check_driver(result, "cuPointerGetAttribute");
      if (common >= 0 && ordinal != common) {
        fail(Code::kInvalidArgument, "{} is on GPU {} and other tensors are on GPU {}; move them to one",
             placements_[i].name, ordinal, common);
      }
      common = ordinal;
    }
    return common;
  }

  v1::Launch launch_;
  std::vector<Placement> placements_;
  size_t output_ = 0;
  std::vector<std::unique_ptr<Step>> steps_;
};

Launcher::Launcher(v1::Launch launch, const CubinFetcher& fetch, Plugins plugins)
    : impl_(std::make_unique<Impl>(std::move(launch), fetch, plugins)) {}

Launcher::~Launcher() = default;

void Launcher::run(const Arguments& arguments) const { impl_->run(arguments); }

const v1::Launch& Launcher::launch() const { return impl_->launch(); }

}  // namespace warptune::launch
