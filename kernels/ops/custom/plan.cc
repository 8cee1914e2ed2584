// From a configuration of a user's kernel to its source and its Launch.
#include <algorithm>
#include <map>

#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/problem.h"
#include "core/spec/definition.h"
#include "core/spec/tensors.h"
#include "kernels/family/device_code.h"
#include "kernels/family/kernel_step.h"
#include "kernels/jit/source_tree.h"
#include "kernels/ops/custom/arguments.h"
#include "kernels/ops/custom/custom.h"

namespace warptune::kernels::custom {
namespace {

using Call = v1::Kernel::Call;

constexpr int64_t kMostThreads = 1024;

/// Calls the user's function with the launcher's parameters, and turns what it returns into a message.
constexpr std::string_view kTrampoline = R"(
#line 1 "the call that the spec describes"
#include <cstdio>
#include <cuda_runtime.h>
#include <type_traits>
#include <utility>
namespace warptune_plugin {
template <size_t... bytes> struct Sizes {};
template <class Result, class... Types, size_t... at>
int call(Result (*function)(Types...), void** values, std::index_sequence<at...>) {
  static_assert(std::is_same_v<Sizes<sizeof(Types)...>, Sizes<WARPTUNE_PARAMETER_BYTES>>,
                "the host function must take the spec's arguments, with their types, and then a cudaStream_t");
  if constexpr (std::is_void_v<Result>) return function(*static_cast<std::decay_t<Types>*>(values[at])...), 0;
  else return static_cast<int>(function(*static_cast<std::decay_t<Types>*>(values[at])...));
}
template <class Result, class... Types>
const char* run(Result (*function)(Types...), void** parameters, cudaStream_t stream) {
  static_assert(!std::is_same_v<Result, bool>, "the host function must return nothing, or a status that is 0 for success");
  void* values[sizeof...(Types) + 1];
  for (size_t at = 0; at < sizeof...(Types); ++at) values[at] = at + 1 < sizeof...(Types) ? parameters[at] : &stream;
  const int status = call(function, values, std::index_sequence_for<Types...>());
  const cudaError_t error = cudaGetLastError();
  static thread_local char message[200];
  snprintf(message, sizeof message, "the host code returned %d, and CUDA says: %s", status, cudaGetErrorString(error));
  return status == 0 && error == cudaSuccess ? nullptr : message;
}
}
extern "C" __attribute__((visibility("default"))) const char* warptune_launch(void** parameters, cudaStream_t stream) {
  return warptune_plugin::run(&WARPTUNE_HOST_FUNCTION, parameters, stream);
}
)";

class Planner {
 public:
  Planner(const v1::Problem& problem, const v1::Device& device, const Call& call, const spec::Names& names)
      : problem_(problem), kernel_(problem.custom().definition()), device_(device), call_(call), names_(names) {}

  /// `cubin` is the artifact of a kernel that the client compiled.
  Plan build(const std::string& cubin, bool line_info) {
    write_signature();
    write_arguments({problem_, device_, names_, toolchain_of(kernel_)}, call_, step_, plan_);
    jit::Source source =
        cubin.empty() ? source_to_compile(line_info) : jit::Source{.text = cubin, .toolchain = jit::Toolchain::kGiven};
    source.entry = call_.entry();
    v1::Step& step = *plan_.launch.add_steps();
    if (call_.is_host_code()) {
      v1::PluginStep& plugin = *step.mutable_plugin();
      plugin.set_object(jit::key_of(source));
      plugin.set_entry("warptune_launch");
      plugin.set_arguments(step_.arguments());
      *plugin.mutable_parameter_offsets() = step_.parameter_offsets();
      *plugin.mutable_patches() = step_.patches();
    } else {
      step_.set_cubin(jit::key_of(source));
      write_geometry();
      add_symbols();
      add_clears();
    }
    plan_.launch.set_level(level_needed());
    if (!call_.is_host_code()) *step.mutable_kernel() = std::move(step_);
    plan_.sources.push_back(std::move(source));
    return std::move(plan_);
  }

 private:
  void write_signature() {
    v1::Launch& launch = plan_.launch;
    *launch.mutable_tensors() = problem_.tensors();
    *launch.mutable_scalars() = problem_.scalars();
    launch.set_inplace(problem_.inplace());
    for (uint32_t index = 0; const v1::Kernel::Scalar& scalar : kernel_.scalars()) {
      if (scalar.has_range()) {
        v1::Launch::Integer& integer = *launch.add_integers();
        integer.set_scalar(index);
        integer.set_least(static_cast<int64_t>(scalar.range().low()));
        integer.set_most(static_cast<int64_t>(scalar.range().high()));
      }
      ++index;
    }
    if (problem_.custom().has_computes()) return launch.set_output(output_of(problem_.custom().computes()).name());
    for (const v1::Kernel::Buffer& buffer : kernel_.buffers()) {
      if (spec::is_output(buffer)) launch.add_outputs(buffer.name());
    }
    launch.set_output(launch.outputs(0));
  }

  [[nodiscard]] int64_t count_of(const std::string& formula, std::string_view what, int64_t least, int64_t most) const {
    return custom::count_of(formula, names_, what, least, most);
  }

  void write_geometry() {
    const auto write = [&](const auto& formulas, std::string_view what, std::array<int64_t, 3> most, v1::Dim3& to) {
      const auto along = [&](int axis) {
        return static_cast<uint32_t>(count_of(axis < formulas.size() ? formulas[axis] : "",
                                              fmt::format("the {}'s {}", what, "xyz"[axis]), 1, most.at(axis)));
      };
      to.set_x(along(0));
      to.set_y(along(1));
      to.set_z(along(2));
    };
    write(call_.grid(), "grid", {INT32_MAX, UINT16_MAX, UINT16_MAX}, *step_.mutable_grid());
    write(call_.block(), "block", {kMostThreads, kMostThreads, 64}, *step_.mutable_block());
    const uint32_t threads = step_.block().x() * step_.block().y() * step_.block().z();
    if (threads > kMostThreads)
      fail(Code::kInvalidArgument, "the block has {} threads, and may have {}", threads, kMostThreads);
    write_cluster();
    step_.set_shared_bytes(count_of(call_.shared_bytes(), "the shared memory", 0, device_.shared_bytes_per_block()));
  }

  void write_cluster() {
    constexpr int64_t kMostBlocks = 8;
    const spec::Value given = spec::HostFormula(call_.cluster().empty() ? "1" : call_.cluster())(names_);
    spec::Value::List axes = given.is_list() ? given.list() : spec::Value::List{given};
    if (axes.empty() || axes.size() > 3)
      fail(Code::kInvalidArgument, "the cluster has {} axes; give it 1 to 3", axes.size());
    axes.resize(3, {int64_t{1}});
    const std::array grid = {step_.grid().x(), step_.grid().y(), step_.grid().z()};
    std::array<uint32_t, 3> blocks{};
    for (size_t axis = 0; axis < 3; ++axis) {
      blocks.at(axis) = count_of(axes[axis].text(), "the cluster", 1, kMostBlocks);
      if (grid.at(axis) % blocks.at(axis) != 0)
        fail(Code::kInvalidArgument, "the grid's {} is {}, which is no multiple of the cluster's {}; use round_up",
             "xyz"[axis], grid.at(axis), blocks.at(axis));
    }
    if (const uint32_t all = blocks[0] * blocks[1] * blocks[2]; all > kMostBlocks)
      fail(Code::kInvalidArgument, "the cluster has {} blocks, and may have {}", all, kMostBlocks);
    step_.set_cluster(blocks[0]);
    if (blocks[1] * blocks[2] == 1) return;
    step_.set_cluster_y(blocks[1]);
    step_.set_cluster_z(blocks[2]);
  }

  void add_clears() {
    for (const Call::Zeroing& stated : call_.clears()) {
      v1::KernelStep::Zeroing& clear = *step_.add_clears();
      clear.mutable_start()->set_tensor(tensor_index(problem_, stated.start().buffer()));
      clear.mutable_start()->set_byte_offset(stated.start().byte_offset());
      clear.set_bytes(stated.bytes());
    }
  }

  /// A launcher of level 2 would overlook these.
  [[nodiscard]] uint32_t level_needed() const {
    const bool fills_nan =
        std::ranges::any_of(step_.patches(), [](const v1::Patch& patch) { return patch.tensor_map().fills_nan(); });
    return fills_nan || step_.cluster_y() > 0 || !step_.clears().empty() || !plan_.launch.integers().empty() ? 3 : 2;
  }

  void add_symbols() {
    for (const v1::Kernel::Buffer& buffer : kernel_.buffers()) {
      if (!buffer.is_symbol()) continue;
      v1::KernelStep::Symbol& symbol = *step_.add_symbols();
      symbol.set_name(buffer.name());
      symbol.mutable_from()->set_tensor(tensor_index(problem_, buffer.name()));
      symbol.set_bytes(span_bytes(problem_.tensors(tensor_index(problem_, buffer.name()))));
    }
  }

  [[nodiscard]] std::string macros() const {
    std::string text;
    const auto define = [&](const std::string& name, const spec::Value& value) {
      // Kernel Tuner's convention, since `#pragma unroll` expands no macro.
      const bool is_constant = name.find("loop_unroll_factor") != std::string::npos && value.is_integer();
      text += is_constant ? fmt::format("constexpr int {} = {};\n", name, value.text())
                          : fmt::format("#define {} {}\n", name, value.text());
    };
    for (const auto& [name, value] : std::span(names_).last(kernel_.parameters_size())) define(name, value);
    for (const auto& [name, formula] :
         std::map<std::string, std::string>(kernel_.defines().begin(), kernel_.defines().end()))
      define(name, spec::HostFormula(formula)(names_));
    return text;
  }

  [[nodiscard]] jit::Source source_to_compile(bool line_info) const {
    jit::Source source = source_for(device_.architecture(), macros());
    source.toolchain = call_.is_host_code() ? jit::Toolchain::kPlugin : toolchain_of(kernel_);
    source.options = {kernel_.options().begin(), kernel_.options().end()};
    source.files = {kernel_.files().begin(), kernel_.files().end()};
    source.include_folders = {kernel_.include_folders().begin(), kernel_.include_folders().end()};
    // An absolute path would lead out of the uploaded files.
    const std::filesystem::path main = call_.source();
    if (main.is_absolute()) source.include_folders.push_back(main.parent_path());
    source.text +=
        fmt::format("#include {}\n", jit::quoted_path((main.is_absolute() ? main.filename() : main).string()));
    if (line_info) {
      source.options.emplace_back("-lineinfo");
      source.shown_folder = kernel_.folder();
    }
    if (!call_.is_host_code()) return source;
    std::string sizes;
    for (const uint32_t size : step_.parameter_bytes()) sizes += fmt::format("{}, ", size);
    source.text +=
        fmt::format("#define WARPTUNE_PARAMETER_BYTES {}sizeof(cudaStream_t)\n#define WARPTUNE_HOST_FUNCTION {}{}",
                    sizes, call_.entry(), kTrampoline);
    return source;
  }

  const v1::Problem& problem_;
  const v1::Kernel& kernel_;
  const v1::Device& device_;
  const Call& call_;
  const spec::Names& names_;
  v1::KernelStep step_;
  Plan plan_;
};

class CustomKernels final : public Family {
 public:
  [[nodiscard]] bool owns(const v1::Problem& problem, std::string_view /*family*/) const override {
    return problem.has_custom();
  }

  [[nodiscard]] v1::Candidate complete(const v1::Problem& problem, const v1::Device& device,
                                       const v1::Candidate& candidate) const override {
    const ConfigSpace space(problem, device);
    return space.candidate(space.complete(candidate.config()));
  }

  [[nodiscard]] Plan plan(const v1::Problem& problem, const v1::Device& device,
                          const v1::Candidate& candidate) const override {
    return make_plan(problem, device, candidate);
  }

  [[nodiscard]] std::string revision(const v1::Problem& problem, const v1::Candidate& /*candidate*/) const override {
    return problem.custom().revision();
  }
};

}  // namespace

const Family& family() {
  static const CustomKernels kKernels;
  return kKernels;
}

jit::Toolchain toolchain_of(const v1::Kernel& kernel) {
  if (kernel.compiler() == v1::Kernel::COMPILER_TRITON) return jit::Toolchain::kGiven;
  return kernel.compiler() == v1::Kernel::COMPILER_NVCC ? jit::Toolchain::kNvcc : jit::Toolchain::kNvrtc;
}

Plan make_plan(const v1::Problem& problem, const v1::Device& device, const v1::Candidate& candidate, bool line_info) {
  const ConfigSpace space(problem, device);
  const Choice choice = space.complete(candidate.config());
  const v1::Kernel::Variant* variant = variant_of(problem, space.candidate(choice));
  if (const v1::Kernel& kernel = problem.custom().definition(); variant == nullptr) {
    const v1::Problem laid_out = spec::in_layout(problem, spec::layout_of(kernel, space.candidate(choice).config()));
    return Planner(laid_out, device, kernel.call(), space.names(choice)).build("", line_info);
  }
  if (variant->cubin().empty()) fail(Code::kInvalidArgument, "{}", variant->error());
  return Planner(problem, device, variant->call(), space.names(choice)).build(variant->cubin(), false);
}

Plan reference_plan(const v1::Problem& problem, const v1::Device& device) {
  const ConfigSpace space(problem, device);
  return Planner(problem, device, problem.custom().definition().reference_call(), space.names(space.complete("")))
      .build("", false);
}

}  // namespace warptune::kernels::custom
