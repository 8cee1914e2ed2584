#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <map>
#include <mutex>

#include "core/base/fail.h"
#include "core/launch/argument_block.h"
#include "core/launch/step.h"

namespace warptune::launch {
namespace {

/// A user's spec may not match the kernel, which would then read garbage. Drivers before CUDA 12.4 cannot tell.
void check_parameters(CUfunction function, const v1::KernelStep& step) {
  int version = 0;
  WARPTUNE_CUDA(cuDriverGetVersion, &version);
  if (step.parameter_bytes().empty() || version < 12040) return;
  std::vector<uint32_t> sizes;
  for (size_t offset = 0, size = 0;
       WARPTUNE_DRIVER(cuFuncGetParamInfo)(function, sizes.size(), &offset, &size) == CUDA_SUCCESS;)
    sizes.push_back(size);
  if (std::ranges::equal(sizes, step.parameter_bytes())) return;
  fail(Code::kInternal,
       "the kernel's parameters have {} bytes, and the spec's arguments {}; make their order and types agree",
       fmt::join(sizes, ", "), fmt::join(step.parameter_bytes(), ", "));
}

/// A context's id, and which copy of a cubin in it.
using ModuleCopy = std::pair<unsigned long long, int>;

CUfunction load_function(ModuleCopy copy, const v1::KernelStep& step, const std::string& cubin) {
  static std::mutex mutex;
  static std::map<std::pair<ModuleCopy, std::string>, CUmodule> modules;
  const std::scoped_lock lock(mutex);
  CUmodule& module = modules[{copy, step.cubin()}];
  if (module == nullptr) WARPTUNE_CUDA(cuModuleLoadData, &module, cubin.data());

  CUfunction function = nullptr;
  WARPTUNE_CUDA(cuModuleGetFunction, &function, module, step.entry().c_str());
  check_parameters(function, step);
  int allowed = 0;  // Launches with other amounts share the function, so this only ever grows.
  WARPTUNE_CUDA(cuFuncGetAttribute, &allowed, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function);
  if (const int needed = static_cast<int>(step.shared_bytes()); needed > allowed) {
    WARPTUNE_CUDA(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, needed);
  }
  return function;
}

/// A configuration that does not use the variable may not have it.
void copy_to_symbol(CUfunction function, const v1::KernelStep::Symbol& symbol, const Bindings& bindings) {
  const CaptureExemption exemption;
  CUmodule module = nullptr;
  CUdeviceptr variable = 0;
  size_t room = 0;
  WARPTUNE_CUDA(cuFuncGetModule, &module, function);
  const CUresult result = WARPTUNE_DRIVER(cuModuleGetGlobal)(&variable, &room, module, symbol.name().c_str());
  if (result == CUDA_ERROR_NOT_FOUND) return;
  check_driver(result, "cuModuleGetGlobal");
  if (std::cmp_less(room, symbol.bytes()))
    fail(Code::kInternal, "the variable {} has {} bytes, and the spec gives it {}", symbol.name(), room,
         symbol.bytes());
  WARPTUNE_CUDA(cuMemcpyDtoDAsync, variable, reinterpret_cast<CUdeviceptr>(resolve(symbol.from(), bindings)),
                symbol.bytes(), bindings.stream);
}

class KernelCall final : public Step {
 public:
  KernelCall(const v1::KernelStep& step, const std::string& cubin) : step_(step), cubin_(cubin) {}

  void load(const Bindings& bindings) const override { loaded_for(bindings); }

  void run(const Bindings& bindings) const override {
    ArgumentBlock block(step_.arguments(), step_.parameter_offsets(), step_.patches(), bindings);
    const Loaded loaded = loaded_for(bindings);
    for (const v1::KernelStep::Symbol& symbol : step_.symbols()) copy_to_symbol(loaded.function, symbol, bindings);
    for (const v1::KernelStep::Zeroing& clear : step_.clears()) {
      WARPTUNE_CUDA(cuMemsetD8Async, reinterpret_cast<CUdeviceptr>(resolve(clear.start(), bindings)), 0, clear.bytes(),
                    bindings.stream);
    }
    std::array<CUlaunchAttribute, 2> attributes{};
    CUlaunchConfig config = configure(attributes, step_.dependent_launch() && bindings.may_overlap);
    config.gridDimX = loaded.grid_x;
    config.hStream = bindings.stream;
    WARPTUNE_CUDA(cuLaunchKernelEx, &config, loaded.function, block.parameters(), nullptr);
  }

 private:
  struct Loaded {
    CUfunction function;
    unsigned grid_x;
  };

  CUlaunchConfig configure(std::array<CUlaunchAttribute, 2>& attributes, bool dependent) const {
    CUlaunchConfig config{
        step_.grid().x(),  step_.grid().y(),     step_.grid().z(), step_.block().x(), step_.block().y(),
        step_.block().z(), step_.shared_bytes(), nullptr,          attributes.data(), 0};
    if (std::max({step_.cluster(), step_.cluster_y(), step_.cluster_z()}) > 1) {
      CUlaunchAttribute& attribute = attributes.at(config.numAttrs++);
      attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attribute.value.clusterDim = {std::max(step_.cluster(), 1U), std::max(step_.cluster_y(), 1U),
                                    std::max(step_.cluster_z(), 1U)};
    }
    if (dependent) {
      CUlaunchAttribute& attribute = attributes.at(config.numAttrs++);
      attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attribute.value.programmaticStreamSerializationAllowed = 1;
    }
    return config;
  }

  /// A cubin's variables exist once for each time that it is loaded, so launches that may overlap get a copy each.
  Loaded loaded_for(const Bindings& bindings) const {
    const ModuleCopy copy(bindings.context_id, step_.symbols().empty() ? 0 : bindings.workspace_number);
    const std::scoped_lock lock(mutex_);
    if (const auto found = loaded_.find(copy); found != loaded_.end()) return found->second;

    const CaptureExemption exemption;
    Loaded loaded{load_function(copy, step_, cubin_), step_.grid().x()};
    if (step_.shrink_to_resident() && step_.cluster() > 1) {
      std::array<CUlaunchAttribute, 2> attributes{};
      const CUlaunchConfig config = configure(attributes, false);
      int clusters = 0;
      WARPTUNE_CUDA(cuOccupancyMaxActiveClusters, &clusters, loaded.function, &config);
      loaded.grid_x = std::min(loaded.grid_x, std::max(clusters, 1) * step_.cluster());
    }
    return loaded_[copy] = loaded;
  }

  const v1::KernelStep& step_;
  const std::string& cubin_;
  mutable std::mutex mutex_;
  mutable std::map<ModuleCopy, Loaded> loaded_;
};

}  // namespace

std::unique_ptr<Step> make_kernel_step(const v1::Launch& launch, const v1::KernelStep& step, const std::string& cubin) {
  const auto has_source = [&](const auto& symbol) { return is_within(launch, symbol.from()); };
  const auto has_target = [&](const auto& clear) { return is_within(launch, clear.start()); };
  if (!are_well_formed(launch, step.arguments(), step.parameter_offsets(), step.patches()) ||
      !std::ranges::all_of(step.clears(), has_target) || !std::ranges::all_of(step.symbols(), has_source)) {
    fail(Code::kInternal, "the arguments of the kernel {} are malformed; look the problem up again", step.entry());
  }
  return std::make_unique<KernelCall>(step, cubin);
}

}  // namespace warptune::launch
