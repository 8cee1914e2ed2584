#include "core/launch/workspace.h"

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <map>
#include <mutex>
#include <thread>
#include <utility>

namespace warptune::launch {
namespace {

using Clock = std::chrono::steady_clock;

constexpr auto kIdleTime = std::chrono::seconds(1);
constexpr size_t kLeastCounterBytes = 16 << 10;
constexpr size_t kLargestRoundedBytes = 64 << 20;

/// Whose work runs in order: one stream, outside any capture or within one.
struct Queue {
  cuuint64_t capture_id = 0;  ///< 0 outside a capture.
  unsigned long long stream = 0;
  std::thread::id thread;  ///< Tells the per-thread default streams apart, which share one handle.

  bool operator==(const Queue&) const = default;
};

/// Sets `graph` to the graph that `stream` is being captured into, if any.
Queue queue_of(CUstream stream, CUgraph& graph) {
  Queue queue;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  check_driver(get_capture_info(stream, &status, &queue.capture_id, &graph, nullptr, nullptr),
               "cuStreamGetCaptureInfo");
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    throw DriverError(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the stream's capture");
  }
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) {
    queue.capture_id = 0;
    WARPTUNE_CUDA(cuStreamGetId, stream, &queue.stream);  // A handle may be reused, and an id never is.
    return queue;
  }
  queue.stream = reinterpret_cast<uintptr_t>(stream);
  if (stream == CU_STREAM_PER_THREAD) queue.thread = std::this_thread::get_id();
  return queue;
}

/// Rounding up bounds what a graph's ever larger workspaces add up to.
size_t rounded_up(size_t bytes) { return bytes == 0 || bytes > kLargestRoundedBytes ? bytes : std::bit_ceil(bytes); }

}  // namespace

/// One allocation: the counters, then the scratch.
struct Workspace {
  int number = 0;
  CUdeviceptr address = 0;
  size_t counter_bytes = 0;
  size_t scratch_bytes = 0;

  Queue last_user;
  Clock::time_point last_leased;
  /// Follows its last launch. It outlives a stream that is destroyed. A graph's workspace has none.
  CUevent done = nullptr;
  std::atomic<bool> is_leased = false;
  std::atomic<bool> is_held_by_graph = false;

  /// Whether no queued work and no graph may use it any more.
  [[nodiscard]] bool is_idle() const {
    if (is_leased || is_held_by_graph) return false;
    const CaptureExemption exemption;
    return done == nullptr || WARPTUNE_DRIVER(cuEventQuery)(done) == CUDA_SUCCESS;
  }
};

namespace {

std::atomic<uint64_t> graph_releases = 0;

/// The driver calls this when a graph and all its copies are gone, on a thread that may not call the driver.
void release_from_graph(void* workspace) {
  static_cast<Workspace*>(workspace)->is_held_by_graph = false;
  ++graph_releases;
}

/// The workspaces of one context, which must be current.
class WorkspacePool {
 public:
  WorkspacePool() {
    CUdevice device = 0;
    WARPTUNE_CUDA(cuCtxGetDevice, &device);
    WARPTUNE_CUDA(cuDeviceGetAttribute, &has_memory_pools_, CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED, device);
    const CaptureExemption exemption;
    WARPTUNE_CUDA(cuStreamCreate, &side_stream_, CU_STREAM_NON_BLOCKING);
  }

  Workspace& lease(CUstream stream, size_t scratch_bytes, size_t counter_bytes) {
    CUgraph graph = nullptr;
    const Queue queue = queue_of(stream, graph);
    const bool is_captured = queue.capture_id != 0;
    const std::scoped_lock lock(mutex_);
    Workspace* chosen = find(queue, scratch_bytes, counter_bytes);
    if (chosen != nullptr) chosen->is_leased = true;

    const Clock::time_point now = Clock::now();
    if (has_memory_pools_ != 0 || !is_captured) {  // cuMemFree waits for the GPU, which a capture cannot afford.
      // If none will do for a stream, the idle ones are too small, and make room.
      free_idle(of_streams_, chosen == nullptr && !is_captured ? now : now - kIdleTime);
      if (const uint64_t releases = graph_releases; std::exchange(releases_seen_, releases) != releases)
        free_idle(of_graphs_, now);
    }
    if (chosen == nullptr) chosen = &create(stream, is_captured ? graph : nullptr, scratch_bytes, counter_bytes);
    chosen->last_user = queue;
    chosen->last_leased = now;
    return *chosen;
  }

  void free_all_idle() {
    const std::scoped_lock lock(mutex_);
    free_idle(of_streams_, Clock::now());
  }

 private:
  using Workspaces = std::map<int, Workspace>;  ///< By number.

  /// The queue's own if one is large enough. Else a stream may take over another stream's idle one.
  Workspace* find(const Queue& queue, size_t scratch_bytes, size_t counter_bytes) {
    const auto fits = [&](const Workspace& each) {
      return !each.is_leased && each.scratch_bytes >= scratch_bytes && each.counter_bytes >= counter_bytes;
    };
    for (auto& [number, each] : queue.capture_id == 0 ? of_streams_ : of_graphs_) {
      if (each.last_user == queue && fits(each)) return &each;
    }
    if (queue.capture_id != 0) return nullptr;
    for (auto& [number, each] : of_streams_) {
      if (fits(each) && each.is_idle()) return &each;
    }
    return nullptr;
  }

  void free_idle(Workspaces& workspaces, Clock::time_point last_leased_by) {
    std::erase_if(workspaces, [&](const auto& entry) {
      const Workspace& each = entry.second;
      if (each.last_leased > last_leased_by || !each.is_idle()) return false;
      free(each);
      return true;
    });
  }

  /// A failure here would leave nothing to be done.
  void free(const Workspace& workspace) {
    const CaptureExemption exemption;
    if (workspace.done != nullptr) WARPTUNE_DRIVER(cuEventDestroy)(workspace.done);
    if (workspace.address == 0) return;
    if (has_memory_pools_ != 0) {
      WARPTUNE_DRIVER(cuMemFreeAsync)(workspace.address, side_stream_);
    } else {
      WARPTUNE_DRIVER(cuMemFree)(workspace.address);
    }
  }

  /// `graph` is null outside a capture.
  Workspace& create(CUstream stream, CUgraph graph, size_t scratch_bytes, size_t counter_bytes) {
    int number = 0;
    while (of_streams_.contains(number) || of_graphs_.contains(number)) ++number;
    Workspaces& workspaces = graph == nullptr ? of_streams_ : of_graphs_;
    Workspace& workspace = workspaces[number];
    workspace.number = number;
    workspace.counter_bytes = std::bit_ceil(std::max(counter_bytes, kLeastCounterBytes));
    workspace.scratch_bytes = rounded_up(scratch_bytes);
    workspace.is_leased = true;
    try {
      const CaptureExemption exemption;
      allocate(workspace, graph == nullptr ? stream : side_stream_);
      if (graph == nullptr) {
        WARPTUNE_CUDA(cuEventCreate, &workspace.done, CU_EVENT_DISABLE_TIMING);
      } else {
        WARPTUNE_CUDA(cuStreamSynchronize, side_stream_);
        give_to_graph(workspace, graph);
      }
    } catch (const Error&) {
      free(workspace);
      workspaces.erase(number);
      throw;
    }
    return workspace;
  }

  void allocate(Workspace& workspace, CUstream stream) const {
    const size_t bytes = workspace.counter_bytes + workspace.scratch_bytes;
    if (has_memory_pools_ != 0) {
      WARPTUNE_CUDA(cuMemAllocAsync, &workspace.address, bytes, stream);
    } else {
      WARPTUNE_CUDA(cuMemAlloc, &workspace.address, bytes);
    }
    WARPTUNE_CUDA(cuMemsetD8Async, workspace.address, 0, workspace.counter_bytes, stream);
  }

  static void give_to_graph(Workspace& workspace, CUgraph graph) {
    CUuserObject object = nullptr;
    WARPTUNE_CUDA(cuUserObjectCreate, &object, &workspace, release_from_graph, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    workspace.is_held_by_graph = true;
    WARPTUNE_CUDA(cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  }

  std::mutex mutex_;
  Workspaces of_streams_, of_graphs_;
  uint64_t releases_seen_ = 0;      ///< Spares most leases a look at every graph's workspace.
  int has_memory_pools_ = 0;        ///< A virtual GPU may have none.
  CUstream side_stream_ = nullptr;  ///< It is never captured.
};

WorkspacePool& pool_of(unsigned long long context_id) {
  static std::mutex mutex;
  // Never destroyed: the driver may release a graph while the process exits.
  static auto* const kPools = new std::map<unsigned long long, WorkspacePool>;
  const std::scoped_lock lock(mutex);
  return (*kPools)[context_id];
}

}  // namespace

WorkspaceLease::WorkspaceLease(unsigned long long context_id, CUstream stream, size_t scratch_bytes,
                               size_t counter_bytes)
    : workspace_(&pool_of(context_id).lease(stream, scratch_bytes, counter_bytes)), stream_(stream) {}

WorkspaceLease::~WorkspaceLease() {
  // Without the event nobody could tell when the workspace is idle, so it would stay leased for good.
  if (workspace_->done == nullptr || WARPTUNE_DRIVER(cuEventRecord)(workspace_->done, stream_) == CUDA_SUCCESS)
    workspace_->is_leased = false;
}

void* WorkspaceLease::scratch() const { return std::bit_cast<void*>(workspace_->address + workspace_->counter_bytes); }

void* WorkspaceLease::counters() const { return std::bit_cast<void*>(workspace_->address); }

int WorkspaceLease::number() const { return workspace_->number; }

void free_idle_workspaces(unsigned long long context_id) { pool_of(context_id).free_all_idle(); }

}  // namespace warptune::launch
