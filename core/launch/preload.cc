#include "core/launch/preload.h"

#include <algorithm>
#include <array>
#include <map>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "core/launch/driver.h"

namespace warptune::launch {
namespace {

// How much of L2 a branch fills. One that outlasts the kernels beside it takes bandwidth from the layer itself.
constexpr double kShareForEachKernel = 0.24;
constexpr double kLargestShare = 0.4;

constexpr unsigned kThreads = 128;
constexpr size_t kLineBytes = 128;

// Each thread has one load in flight, which brings a line of 128 bytes. Prefetch instructions were slower.
constexpr const char* kPreloadPtx = R"(
.version 7.8
.target sm_90
.address_size 64
.visible .entry warptune_preload(.param .u64 data_, .param .u32 lines_) {
  .reg .u64 data, at;
  .reg .u32 lines, line, threads, block, blocks, unused;
  .reg .pred done;
  ld.param.u64 data, [data_];
  ld.param.u32 lines, [lines_];
  mov.u32 line, %tid.x;
  mov.u32 threads, %ntid.x;
  mov.u32 block, %ctaid.x;
  mov.u32 blocks, %nctaid.x;
  mad.lo.u32 line, block, threads, line;
next:
  setp.ge.u32 done, line, lines;
  @done ret;
  mad.wide.u32 at, line, 128, data;
  ld.volatile.global.L2::128B.u8 unused, [at];
  mad.lo.u32 line, blocks, threads, line;
  bra next;
}
)";

/// How far a capture has come.
struct Position {
  CUstream stream = nullptr;
  cuuint64_t capture_id = 0;
  size_t node_count = 0;
  std::vector<CUgraphNode> last_nodes;

  [[nodiscard]] bool is_in_line_with(const Position& other) const {
    return stream == other.stream && capture_id == other.capture_id;
  }
};

thread_local Position end_of_layer, end_of_branch;

/// Empty outside a capture, and where the next node's edges would be of a special kind.
std::optional<Position> position_of(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  Position position{stream};
  CUgraph graph = nullptr;
  const CUgraphNode* nodes = nullptr;
  size_t count = 0;
  if (get_capture_info(stream, &status, &position.capture_id, &graph, &nodes, &count) != CUDA_SUCCESS ||
      status != CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    return std::nullopt;
  }
  position.last_nodes.assign(nodes, nodes + count);
  WARPTUNE_CUDA(cuGraphGetNodes, graph, nullptr, &position.node_count);
  return position;
}

/// The stream does not have to come back to the nodes that this makes it leave.
void continue_from(CUstream stream, std::vector<CUgraphNode> nodes) {
  // cuda.h gives this name to different signatures in different releases. Every driver has this one.
  using Update = CUresult(CUstream, CUgraphNode*, size_t, unsigned);
  static auto* const kUpdate = driver().function<Update>("cuStreamUpdateCaptureDependencies");
  check_driver(kUpdate(stream, nodes.data(), nodes.size(), CU_STREAM_SET_CAPTURE_DEPENDENCIES),
               "cuStreamUpdateCaptureDependencies");
}

int attribute_of_gpu(CUdevice_attribute which) {
  CUdevice device = 0;
  int value = 0;
  WARPTUNE_CUDA(cuCtxGetDevice, &device);
  WARPTUNE_CUDA(cuDeviceGetAttribute, &value, which, device);
  return value;
}

/// Null on other GPUs, and where the driver has no compiler for PTX.
CUfunction preload_kernel(unsigned long long context_id) {
  static std::mutex mutex;
  static std::map<unsigned long long, CUfunction> kernels;
  const std::scoped_lock lock(mutex);
  const auto [entry, is_new] = kernels.try_emplace(context_id);
  const CaptureExemption exemption;
  CUmodule module = nullptr;
  if (is_new && attribute_of_gpu(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) == 9 &&
      WARPTUNE_DRIVER(cuModuleLoadData)(&module, kPreloadPtx) == CUDA_SUCCESS) {
    WARPTUNE_CUDA(cuModuleGetFunction, &entry->second, module, "warptune_preload");
    // It shares its SMs with layers that want all their shared memory.
    WARPTUNE_CUDA(cuFuncSetAttribute, entry->second, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, 100);
  }
  return entry->second;
}

}  // namespace

void mark_end_of_layer(void* stream) { end_of_layer = position_of(static_cast<CUstream>(stream)).value_or(Position{}); }

void preload(void* stream, const void* weights, size_t bytes) {
  auto* const captured = static_cast<CUstream>(stream);
  Position start = std::exchange(end_of_layer, {});
  if (start.last_nodes.empty()) return;
  const std::optional<Position> here = position_of(captured);
  if (!here || !here->is_in_line_with(start) || here->node_count <= start.node_count || bytes < kLineBytes) return;

  int ordinal = 0;
  WARPTUNE_CUDA(cuPointerGetAttribute, &ordinal, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                reinterpret_cast<CUdeviceptr>(weights));
  const ContextScope context(ordinal);
  CUfunction kernel = preload_kernel(context.id());
  if (kernel == nullptr) return;

  const double share =
      std::min(kShareForEachKernel * static_cast<double>(here->node_count - start.node_count), kLargestShare);
  const auto room = static_cast<size_t>(share * attribute_of_gpu(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
  auto lines = static_cast<unsigned>(std::min(bytes, room) / kLineBytes);
  std::array<void*, 2> parameters = {static_cast<void*>(&weights), &lines};
  CUlaunchAttribute early{CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  early.value.programmaticStreamSerializationAllowed = 1;
  const auto blocks = static_cast<unsigned>(attribute_of_gpu(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
  const CUlaunchConfig config{blocks, 1, 1, kThreads, 1, 1, 0, captured, &early, 1};

  // All of a stream's branches are one chain: the driver would spread loose ones over queues, which costs more than
  // they save.
  if (end_of_branch.is_in_line_with(start)) start.last_nodes.push_back(end_of_branch.last_nodes.at(0));
  continue_from(captured, start.last_nodes);
  const CUresult launched = WARPTUNE_DRIVER(cuLaunchKernelEx)(&config, kernel, parameters.data(), nullptr);
  if (launched == CUDA_SUCCESS) end_of_branch = position_of(captured).value_or(Position{});
  continue_from(captured, here->last_nodes);
  check_driver(launched, "cuLaunchKernelEx");
}

}  // namespace warptune::launch
