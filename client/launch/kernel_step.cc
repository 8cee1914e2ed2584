#include "client/launch/kernel_step.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <mutex>

#include "kernels/support/fail.h"

namespace warptune::launch {
namespace {

constexpr size_t kMaxArgumentBytes = 4096;
constexpr int kMaxParameters = 256;

CUfunction load_function(unsigned long long context_id, const v1::KernelStep& step, const std::string& cubin) {
  static std::mutex mutex;
  static std::map<std::pair<unsigned long long, std::string>, CUmodule> modules;
  const std::scoped_lock lock(mutex);
  CUmodule& module = modules[{context_id, step.cubin()}];
  if (module == nullptr) WARPTUNE_CUDA(cuModuleLoadData, &module, cubin.data());

  CUfunction function = nullptr;
  WARPTUNE_CUDA(cuModuleGetFunction, &function, module, step.entry().c_str());
  int allowed = 0;  // Launches with other amounts share the function, so this only ever grows.
  WARPTUNE_CUDA(cuFuncGetAttribute, &allowed, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function);
  if (const int needed = static_cast<int>(step.shared_bytes()); needed > allowed) {
    WARPTUNE_CUDA(cuFuncSetAttribute, function, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, needed);
  }
  return function;
}

char* resolve(const v1::Address& address, const Bindings& bindings) {
  void* workspace = address.workspace() == v1::Address::WORKSPACE_COUNTERS ? bindings.counters : bindings.scratch;
  return static_cast<char*>(address.has_tensor() ? bindings.tensors[address.tensor()] : workspace) +
         address.byte_offset();
}

void encode(const v1::TensorMap& map, const Bindings& bindings, void* to) {
  // Both enumerations count 0 for none, then the powers of two from their smallest size.
  const auto code = [](uint32_t bytes, int smallest) {
    return bytes == 0 ? 0 : std::countr_zero(bytes / smallest) + 1;
  };
  const auto type = static_cast<CUtensorMapDataType>(map.element_type());
  const auto swizzle = static_cast<CUtensorMapSwizzle>(code(map.swizzle_bytes(), 32));
  const auto promotion = static_cast<CUtensorMapL2promotion>(code(map.l2_promotion_bytes(), 64));
  std::array<cuuint32_t, 5> steps = {1, 1, 1, 1, 1};
  CUtensorMap encoded;
  if (map.has_im2col()) {
    const v1::TensorMap::Im2col& window = map.im2col();
    std::ranges::copy(window.pixel_steps(), steps.begin() + 1);
    WARPTUNE_CUDA(cuTensorMapEncodeIm2col, &encoded, type, map.extents_size(), resolve(map.base(), bindings),
                  map.extents().data(), map.byte_strides().data(), window.lower_corner().data(),
                  window.upper_corner().data(), map.box(0), map.box(1), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                  swizzle, promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  } else {
    WARPTUNE_CUDA(cuTensorMapEncodeTiled, &encoded, type, map.extents_size(), resolve(map.base(), bindings),
                  map.extents().data(), map.byte_strides().data(), map.box().data(), steps.data(),
                  CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  std::memcpy(to, &encoded, sizeof encoded);
}

bool is_well_formed(const v1::Launch& launch, const v1::KernelStep& step, const v1::Patch& patch) {
  const auto exists = [&](const v1::Address& address) {
    return std::cmp_less(address.tensor(), launch.tensors_size());
  };
  const auto fits = [&](size_t bytes) { return patch.offset() + bytes <= step.arguments().size(); };
  if (patch.has_address()) return fits(8) && exists(patch.address());
  if (patch.has_scalar()) return fits(8) && std::cmp_less(patch.scalar(), launch.scalars_size());
  const v1::TensorMap& map = patch.tensor_map();
  const int rank = map.extents_size();
  const v1::TensorMap::Im2col& window = map.im2col();
  const bool has_window = map.box_size() == 2 && window.lower_corner_size() == rank - 2 &&
                          window.upper_corner_size() == rank - 2 && window.pixel_steps_size() == rank - 2;
  return fits(sizeof(CUtensorMap)) && exists(map.base()) && rank <= 5 && map.byte_strides_size() == rank - 1 &&
         (map.has_im2col() ? has_window : map.box_size() == rank);
}

class KernelCall final : public Step {
 public:
  KernelCall(const v1::KernelStep& step, std::string cubin) : step_(step), cubin_(std::move(cubin)) {}

  void run(const Bindings& bindings) const override {
    std::array<char, kMaxArgumentBytes> block;
    std::ranges::copy(step_.arguments(), block.begin());
    for (const v1::Patch& patch : step_.patches()) {
      char* to = block.data() + patch.offset();
      if (patch.has_tensor_map()) {
        encode(patch.tensor_map(), bindings, to);
      } else if (patch.has_scalar()) {
        std::memcpy(to, &bindings.scalars[patch.scalar()], sizeof(double));
      } else {
        const auto address = reinterpret_cast<CUdeviceptr>(resolve(patch.address(), bindings));
        std::memcpy(to, &address, sizeof address);
      }
    }
    std::array<void*, kMaxParameters> parameters;
    std::ranges::transform(step_.parameter_offsets(), parameters.begin(),
                           [&](uint32_t at) { return block.data() + at; });

    const Loaded loaded = loaded_in(bindings.context_id);
    std::array<CUlaunchAttribute, 2> attributes{};
    CUlaunchConfig config = configure(attributes, step_.dependent_launch());
    config.gridDimX = loaded.grid_x;
    config.hStream = bindings.stream;
    WARPTUNE_CUDA(cuLaunchKernelEx, &config, loaded.function, parameters.data(), nullptr);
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
    if (step_.cluster() > 1) {
      CUlaunchAttribute& attribute = attributes.at(config.numAttrs++);
      attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
      attribute.value.clusterDim = {step_.cluster(), 1, 1};
    }
    if (dependent) {
      CUlaunchAttribute& attribute = attributes.at(config.numAttrs++);
      attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attribute.value.programmaticStreamSerializationAllowed = 1;
    }
    return config;
  }

  Loaded loaded_in(unsigned long long context_id) const {
    const std::scoped_lock lock(mutex_);
    if (const auto found = loaded_.find(context_id); found != loaded_.end()) return found->second;

    const CaptureExemption exemption;
    Loaded loaded{load_function(context_id, step_, cubin_), step_.grid().x()};
    if (step_.shrink_to_resident() && step_.cluster() > 1) {
      std::array<CUlaunchAttribute, 2> attributes{};
      const CUlaunchConfig config = configure(attributes, false);
      int clusters = 0;
      WARPTUNE_CUDA(cuOccupancyMaxActiveClusters, &clusters, loaded.function, &config);
      loaded.grid_x = std::min(loaded.grid_x, std::max(clusters, 1) * step_.cluster());
    }
    return loaded_[context_id] = loaded;
  }

  const v1::KernelStep& step_;
  std::string cubin_;
  mutable std::mutex mutex_;
  mutable std::map<unsigned long long, Loaded> loaded_;
};

}  // namespace

std::unique_ptr<Step> make_kernel_step(const v1::Launch& launch, const v1::KernelStep& step, std::string cubin) {
  const size_t bytes = step.arguments().size();
  if (bytes > kMaxArgumentBytes || step.parameter_offsets_size() > kMaxParameters ||
      !std::ranges::all_of(step.parameter_offsets(), [&](uint32_t offset) { return offset < bytes; }) ||
      !std::ranges::all_of(step.patches(), [&](const auto& patch) { return is_well_formed(launch, step, patch); })) {
    fail(Code::kInternal, "the arguments of the kernel {} are malformed; look the problem up again", step.entry());
  }
  return std::make_unique<KernelCall>(step, std::move(cubin));
}

}  // namespace warptune::launch
