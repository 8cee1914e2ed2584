// A problem's tensors, each in an allocation of exactly its size, so that compute-sanitizer sees any stray access.
#pragma once

#include "core/launch/launcher.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"
#include "tuner/bench/expert_data.h"
#include "tuner/bench/tensor_set.h"

namespace warptune::tuner {

inline launch::Launcher launcher_for(const CompiledCandidate& compiled) {
  return {compiled.launch, [&](const std::string& key) { return compiled.cubins.at(key)->image; }};
}

inline DriverHandle<CUstream> make_stream() {
  CUstream stream = nullptr;
  WARPTUNE_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return {stream, WARPTUNE_DRIVER(cuStreamDestroy)};
}

template <class Queue>
DriverHandle<CUgraphExec> graph_of(CUstream stream, Queue queue) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  WARPTUNE_CUDA(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_GLOBAL);
  queue();
  WARPTUNE_CUDA(cuStreamEndCapture, stream, &graph);
  WARPTUNE_CUDA(cuGraphInstantiateWithFlags, &executable, graph, 0);
  WARPTUNE_CUDA(cuGraphDestroy, graph);
  return {executable, WARPTUNE_DRIVER(cuGraphExecDestroy)};
}

class Operands {
 public:
  /// Every tensor is filled with normal data, gaps included.
  Operands(GpuContext& gpu, const v1::Problem& problem, uint64_t seed)
      : scalars(scalars_for(problem)), output(tensor_index(problem, output_of(problem).name())), gpu_(gpu) {
    for (const v1::Tensor& tensor : problem.tensors()) {
      const int64_t size = dtype_bytes(tensor.dtype()), count = span_bytes(tensor) / size + tensor.offset();
      const DeviceBuffer& buffer = buffers.emplace_back(count * size);
      tensors.push_back(buffer.data() + tensor.offset() * size);
      reference::FillArguments arguments{buffer.data(),
                                         static_cast<reference::Type>(tensor.dtype()),
                                         reference::Pattern::kNormal,
                                         16 * seed + tensors.size(),
                                         count,
                                         1,
                                         {count},
                                         {1}};
      ask_for_fitting_values(problem, static_cast<int>(tensors.size()) - 1, arguments);
      gpu.run("fill", gpu.blocks_for(count), arguments);
    }
    if (problem.has_grouped() || problem.has_moe()) fill_experts(gpu, problem, tensors, seed);
    WARPTUNE_CUDA(cuCtxSynchronize);
  }

  void launch(const launch::Launcher& launcher, CUstream stream, const DeviceBuffer& scratch = {}) const {
    launcher.run({tensors, scalars, stream, scratch.data(), static_cast<size_t>(scratch.bytes())});
  }

  /// Waits for all streams.
  [[nodiscard]] std::string bytes_of(int tensor) const {
    std::string bytes(buffers[tensor].bytes(), '\0');
    WARPTUNE_CUDA(cuCtxSynchronize);
    gpu_.download(bytes.data(), buffers[tensor].data(), bytes.size());
    return bytes;
  }

  void poison(int tensor) const {
    gpu_.set_bytes(buffers[tensor].data(), 0xFF, buffers[tensor].bytes());
    WARPTUNE_CUDA(cuCtxSynchronize);
  }

  /// The output of one launch that runs alone. It leaves the output poisoned.
  [[nodiscard]] std::string result_of(const launch::Launcher& launcher) const {
    poison(output);
    launch(launcher, gpu_.stream());
    std::string bytes = bytes_of(output);
    poison(output);
    return bytes;
  }

  std::vector<DeviceBuffer> buffers;
  std::vector<void*> tensors;
  std::vector<double> scalars;
  int output;

 private:
  GpuContext& gpu_;
};

}  // namespace warptune::tuner
