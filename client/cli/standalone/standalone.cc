#include "client/cli/standalone/standalone.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <sstream>

#include "client/cli/standalone/execution_spaces.h"
#include "client/cli/standalone/nvcc_workarounds.h"
#include "core/base/fail.h"
#include "core/base/spelling.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune::cli {
namespace {

constexpr std::string_view kHeader = R"(// {problem}
//
// warptune generated this from {family} {config}.
// {pedigree}
//
//   nvcc -std=c++20 -O3 -gencode arch=compute_{target},code=sm_{target} -c {name}.cu
#pragma once

#include <cuda_runtime_api.h>

#ifdef __cplusplus
extern "C" {{
#endif

// It owns {workspace} bytes on the GPU. Launches that may run at the same time need one each.
typedef struct {name}_plan {name}_plan;

// Makes a plan for the current GPU, which must have the architecture sm_{architecture}.
cudaError_t {name}_create({name}_plan** plan);
cudaError_t {name}_destroy({name}_plan* plan);

// Queues the work, and may be captured in a graph. Strides and offsets count elements, and an offset is past a multiple
// of 16 bytes. {overlap}
{tensors}
cudaError_t {name}({parameters});

#ifdef __cplusplus
}}
#endif
)";

constexpr std::string_view kHostCode = R"(
struct {name}_plan {{
  char* counters;  // They are zero before a launch, which leaves them so.
  char* scratch;
  PFN_cuTensorMapEncodeTiled_v12000 encode_tiled;
  PFN_cuTensorMapEncodeIm2col_v12000 encode_im2col;
  unsigned grids[{steps}];
}};

namespace {{

#define RETURN_IF_FAILED(call) \
  if (const cudaError_t error = (call); error != cudaSuccess) return error

struct Step {{
  const void* kernel;
  dim3 grid, block;
  unsigned cluster, shared_bytes;
  bool may_start_early;  // The kernel waits for the one before it by itself.
  bool may_shrink;       // It gives the same result on any grid.

  cudaLaunchConfig_t config(cudaLaunchAttribute (&attributes)[2], bool starts_early) const {{
    cudaLaunchConfig_t config = {{grid, block, shared_bytes, nullptr, attributes, 0}};
    if (cluster > 1) {{
      attributes[config.numAttrs].id = cudaLaunchAttributeClusterDimension;
      attributes[config.numAttrs++].val.clusterDim = {{cluster, 1, 1}};
    }}
    if (starts_early) {{
      attributes[config.numAttrs].id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attributes[config.numAttrs++].val.programmaticStreamSerializationAllowed = 1;
    }}
    return config;
  }}
}};

const Step kSteps[] = {{
{step_table}}};

cudaError_t launch_step(const {name}_plan& plan, int step, void* arguments, cudaStream_t stream) {{
  cudaLaunchAttribute attributes[2];
  cudaLaunchConfig_t config = kSteps[step].config(attributes, kSteps[step].may_start_early);
  config.gridDim.x = plan.grids[step];
  config.stream = stream;
  return cudaLaunchKernelExC(&config, kSteps[step].kernel, &arguments);
}}

template <class Value>
void put(unsigned char* to, Value value) {{
  memcpy(to, &value, sizeof value);
}}

template <class Function>
cudaError_t find_in_driver(const char* name, Function& function) {{
#if CUDART_VERSION >= 12050
  return cudaGetDriverEntryPointByVersion(name, reinterpret_cast<void**>(&function), 12000, cudaEnableDefault, nullptr);
#else
  return cudaGetDriverEntryPoint(name, reinterpret_cast<void**>(&function), cudaEnableDefault, nullptr);
#endif
}}

cudaError_t prepare({name}_plan& plan) {{
  int device = 0, major = 0, minor = 0;
  RETURN_IF_FAILED(cudaGetDevice(&device));
  RETURN_IF_FAILED(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, device));
  RETURN_IF_FAILED(cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, device));
  cudaFuncAttributes built;
  RETURN_IF_FAILED(cudaFuncGetAttributes(&built, kSteps[0].kernel));
  if (10 * major + minor != {architecture} || built.ptxVersion != {architecture}) return cudaErrorNoKernelImageForDevice;
  RETURN_IF_FAILED(find_in_driver("cuTensorMapEncodeTiled", plan.encode_tiled));
  RETURN_IF_FAILED(find_in_driver("cuTensorMapEncodeIm2col", plan.encode_im2col));
  for (unsigned* grid = plan.grids; const Step& step : kSteps) {{
    // Steps may share a kernel, so its limit only grows.
    RETURN_IF_FAILED(cudaFuncGetAttributes(&built, step.kernel));
    if (const int bytes = step.shared_bytes; bytes > built.maxDynamicSharedSizeBytes) {{
      RETURN_IF_FAILED(cudaFuncSetAttribute(step.kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
    }}
    *grid = step.grid.x;
    if (step.may_shrink && step.cluster > 1) {{
      cudaLaunchAttribute attributes[2];
      const cudaLaunchConfig_t config = step.config(attributes, false);
      int clusters = 0;
      RETURN_IF_FAILED(cudaOccupancyMaxActiveClusters(&clusters, step.kernel, &config));
      *grid = min(*grid, max(clusters, 1) * step.cluster);
    }}
    ++grid;
  }}
  RETURN_IF_FAILED(cudaMalloc(&plan.scratch, {scratch_bytes}));
  RETURN_IF_FAILED(cudaMalloc(&plan.counters, {counter_bytes}));
  RETURN_IF_FAILED(cudaMemset(plan.counters, 0, {counter_bytes}));
  return cudaDeviceSynchronize();
}}

}}  // namespace

cudaError_t {name}_create({name}_plan** plan) {{
  *plan = new {name}_plan();
  const cudaError_t error = prepare(**plan);
  if (error == cudaSuccess) return error;
  {name}_destroy(*plan);
  *plan = nullptr;
  return error;
}}

cudaError_t {name}_destroy({name}_plan* plan) {{
  if (plan == nullptr) return cudaSuccess;
  const cudaError_t first = cudaFree(plan->scratch), second = cudaFree(plan->counters);
  delete plan;
  return first != cudaSuccess ? first : second;
}}

cudaError_t {name}({parameters}) {{
{checks}{launches}  return cudaSuccess;
}}
)";

/// A problem's label, or else its operation, as an identifier that is no keyword.
std::string function_name_of(const v1::Problem& problem) {
  std::string name = problem.name().empty() ? problem.text().substr(0, problem.text().find(' ')) : problem.name();
  std::ranges::replace_if(name, [](unsigned char c) { return c > 127 || std::isalnum(c) == 0; }, '_');
  return "tuned_" + name;
}

/// A kernel's source in a namespace of its own, so that it can stand beside others. Only its own architecture gets a
/// body.
std::string enclosed(std::string_view source, const std::string& space, int architecture) {
  std::string text;
  std::istringstream lines(with_nvcc_workarounds(with_execution_spaces(source)));
  for (std::string line; std::getline(lines, line);) {
    if (line.starts_with("#line ") || (line.empty() && text.ends_with("\n\n"))) continue;
    // nvcc's pass for the host must also see the declarations that device functions use.
    text.append(line == "#ifdef __CUDA_ARCH__" ? "#if 1" : line).append("\n");
  }
  constexpr std::string_view kLinkage = "extern \"C\" ";
  const size_t entry = text.rfind(kLinkage), body = text.find('\n', entry) + 1;
  text.insert(text.find("\n}\n", body) + 1, "#endif\n");
  text.insert(body, architecture < 90
                        ? fmt::format("#if __CUDA_ARCH__ == {}0\n", architecture)
                        : fmt::format("#if __CUDA_ARCH__ == {0}0 && !defined(__CUDA_ARCH_FEAT_SM{0}_ALL)\n"
                                      "  __trap();  // This was built for sm_{0}, and needs sm_{0}a.\n"
                                      "#elif __CUDA_ARCH__ == {0}0\n",
                                      architecture));
  text.erase(entry, kLinkage.size());
  return fmt::format("namespace {0} {{\n\n{1}}}  // namespace {0}\n\n", space, text);
}

class Writer {
 public:
  Writer(const v1::ShowCandidateResponse& shown, int architecture) : shown_(shown), architecture_(architecture) {}

  [[nodiscard]] Standalone write(std::string_view pedigree) const {
    const std::string target = fmt::format("{}{}", architecture_, architecture_ >= 90 ? "a" : "");
    const std::string overlap =
        launch_.inplace().empty()
            ? fmt::format("{} must not overlap another tensor.", launch_.output())
            : fmt::format("{} must be {}, and overlap no other tensor.", launch_.output(), launch_.inplace());
    std::string source = fmt::format(
        "// {}.h says what this computes.\n#include \"{}.h\"\n\n#include <cudaTypedefs.h>\n"
        "#include <stdint.h>\n#include <string.h>\n\n"
        "// The kernels are general, and one configuration does not use all of their parts.\n"
        "#pragma nv_diag_suppress 177, 550\n\n",
        name_, name_);
    for (const auto& code : shown_.kernels())
      source += enclosed(code.forms().at("source"), space_of(code.key()), architecture_);
    std::string step_table, launches;
    for (int n = 0; const v1::Step& step : launch_.steps()) {
      step_table += row_of(step.kernel());
      launches += launch_of(step.kernel(), n++);
    }
    source += fmt::format(kHostCode, fmt::arg("name", name_), fmt::arg("steps", launch_.steps_size()),
                          fmt::arg("step_table", step_table), fmt::arg("architecture", architecture_),
                          fmt::arg("scratch_bytes", launch_.scratch_bytes()),
                          fmt::arg("counter_bytes", launch_.counter_bytes()), fmt::arg("parameters", parameters()),
                          fmt::arg("checks", checks()), fmt::arg("launches", launches));
    return {
        name_,
        fmt::format(kHeader, fmt::arg("problem", shown_.problem().text()),
                    fmt::arg("family", shown_.candidate().family()), fmt::arg("config", shown_.candidate().config()),
                    fmt::arg("pedigree", pedigree), fmt::arg("target", target), fmt::arg("name", name_),
                    fmt::arg("workspace", launch_.scratch_bytes() + launch_.counter_bytes()),
                    fmt::arg("architecture", architecture_), fmt::arg("overlap", overlap),
                    fmt::arg("tensors", tensor_table()), fmt::arg("parameters", parameters())),
        source};
  }

 private:
  [[nodiscard]] std::string space_of(const std::string& cubin) const {
    return fmt::format("{}_kernel{}", name_,
                       1 + (std::ranges::find(shown_.kernels(), cubin, &v1::ShowCandidateResponse::Code::key) -
                            shown_.kernels().begin()));
  }

  // Users' names get an ending, since they may be keywords.
  [[nodiscard]] std::string parameters() const {
    std::vector<std::string> all = {fmt::format("const {}_plan* plan", name_)};
    for (const v1::Tensor& tensor : launch_.tensors())
      all.push_back(fmt::format("{}void* {}_data", tensor.name() == launch_.output() ? "" : "const ", tensor.name()));
    for (const std::string& scalar : launch_.scalars()) all.push_back(fmt::format("double {}_value", scalar));
    return join(all, ", ") + ", cudaStream_t stream";
  }

  [[nodiscard]] std::string tensor_table() const {
    std::vector<std::string> rows;
    for (const v1::Tensor& tensor : launch_.tensors()) {
      rows.push_back(fmt::format("//   {}: {} [{}], strides [{}], offset {}", tensor.name(), dtype_name(tensor.dtype()),
                                 fmt::join(tensor.shape(), ", "), fmt::join(tensor.strides(), ", "), tensor.offset()));
    }
    return join(rows, "\n");
  }

  [[nodiscard]] std::string checks() const {
    std::vector<std::string> faults = {"plan == nullptr"};
    for (const v1::Tensor& tensor : launch_.tensors()) {
      if (span_bytes(tensor) > 0)
        faults.push_back(fmt::format("{0}_data == nullptr || uintptr_t({0}_data) % 16 != {1}", tensor.name(),
                                     tensor.offset() * dtype_bytes(tensor.dtype())));
    }
    if (!launch_.inplace().empty())
      faults.push_back(fmt::format("{}_data != {}_data", launch_.inplace(), launch_.output()));
    std::string text;
    for (const std::string& fault : faults) text += fmt::format("  if ({}) return cudaErrorInvalidValue;\n", fault);
    return text;
  }

  [[nodiscard]] std::string row_of(const v1::KernelStep& step) const {
    const auto dims = [](const v1::Dim3& each) { return fmt::format("{{{}, {}, {}}}", each.x(), each.y(), each.z()); };
    return fmt::format("    {{(const void*){}::warptune::gpu::{}, {}, {}, {}, {}, {}, {}}},\n", space_of(step.cubin()),
                       step.entry(), dims(step.grid()), dims(step.block()), step.cluster(), step.shared_bytes(),
                       step.dependent_launch(), step.shrink_to_resident());
  }

  [[nodiscard]] std::string address_of(const v1::Address& address) const {
    const std::string base =
        address.has_tensor() ? fmt::format("(char*){}_data", launch_.tensors(static_cast<int>(address.tensor())).name())
        : address.workspace() == v1::Address::WORKSPACE_COUNTERS ? "plan->counters"
                                                                 : "plan->scratch";
    return address.byte_offset() == 0 ? base : fmt::format("{} + {}", base, address.byte_offset());
  }

  [[nodiscard]] std::string encoding_of(const v1::TensorMap& map, uint32_t offset) const {
    const v1::TensorMap::Im2col& window = map.im2col();
    const auto listed = [](const auto& values) { return fmt::format("{{{}}}", fmt::join(values, ", ")); };
    std::vector<uint32_t> steps(5, 1);
    std::ranges::copy(window.pixel_steps(), steps.begin() + 1);
    const std::string box = map.has_im2col() ? fmt::format("const int lower[] = {}, upper[] = {};",
                                                           listed(window.lower_corner()), listed(window.upper_corner()))
                                             : fmt::format("const cuuint32_t box[] = {};", listed(map.box()));
    const auto suffix = [](uint32_t bytes) { return bytes == 0 ? std::string("NONE") : fmt::format("{}B", bytes); };
    return fmt::format(R"(    {{
      const cuuint64_t extents[] = {}, byte_strides[4] = {};
      const cuuint32_t steps[] = {};
      {}
      CUtensorMap map;
      if (plan->{}(&map, CUtensorMapDataType({}), {}, {}, extents, byte_strides, {}, steps,
              CU_TENSOR_MAP_INTERLEAVE_NONE, CU_TENSOR_MAP_SWIZZLE_{}, CU_TENSOR_MAP_L2_PROMOTION_{}{},
              CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE) != CUDA_SUCCESS)
        return cudaErrorInvalidValue;
      memcpy(arguments + {}, &map, sizeof map);
    }}
)",
                       listed(map.extents()), listed(map.byte_strides()), listed(steps), box,
                       map.has_im2col() ? "encode_im2col" : "encode_tiled", map.element_type(), map.extents_size(),
                       address_of(map.base()),
                       map.has_im2col() ? fmt::format("lower, upper, {}, {}", map.box(0), map.box(1)) : "box",
                       suffix(map.swizzle_bytes()), map.l2_promotion_bytes() == 0 ? "" : "L2_",
                       suffix(map.l2_promotion_bytes()), offset);
  }

  /// The block of arguments has the problem's sizes and the configuration's settings, and gets the rest at each call.
  [[nodiscard]] std::string launch_of(const v1::KernelStep& step, int number) const {
    constexpr size_t kBytesInLine = 32;
    std::string text = fmt::format("  {{\n    alignas(128) unsigned char arguments[{}] = {{", step.arguments().size());
    for (size_t at = 0; const unsigned char byte : step.arguments())
      text += fmt::format("{}{},", at++ % kBytesInLine == 0 ? "\n        " : "", byte);
    text += "};\n";
    for (const v1::Patch& patch : step.patches()) {
      if (patch.has_tensor_map()) {
        text += encoding_of(patch.tensor_map(), patch.offset());
        continue;
      }
      const std::string value =
          patch.has_address()
              ? address_of(patch.address())
              : fmt::format("{}({}_value)", patch.scalar_type() == v1::DATA_TYPE_F32 ? "float" : "double",
                            launch_.scalars(static_cast<int>(patch.scalar())));
      text += fmt::format("    put(arguments + {}, {});\n", patch.offset(), value);
    }
    return text + fmt::format("    RETURN_IF_FAILED(launch_step(*plan, {}, arguments, stream));\n  }}\n", number);
  }

  const v1::ShowCandidateResponse& shown_;
  int architecture_;
  const v1::Launch& launch_ = shown_.launch();
  const std::string name_ = function_name_of(shown_.problem());
};

}  // namespace

Standalone standalone_of(const v1::ShowCandidateResponse& shown, int architecture, std::string_view pedigree) {
  if (shown.launch().steps().empty())
    fail(Code::kInvalidArgument, "the problem is empty, so there is no kernel to export");
  if (!std::ranges::all_of(shown.launch().steps(), &v1::Step::has_kernel))
    fail(Code::kInvalidArgument, "this candidate calls a library; choose one of warptune's own");
  return Writer(shown, architecture).write(pedigree);
}

}  // namespace warptune::cli
