#include "client/launch/workspace.h"

#include <algorithm>
#include <bit>
#include <map>
#include <memory>
#include <thread>
#include <vector>

namespace warptune::launch {
namespace {

struct Block {
  CUdeviceptr address = 0;
  size_t bytes = 0;
};

struct Workspace {
  std::mutex mutex;
  Block scratch;
  Block counters;
};

struct WorkspaceKey {
  unsigned long long context_id;
  cuuint64_t capture_id;  ///< 0 outside a capture.
  unsigned long long stream;
  std::thread::id thread;  ///< Tells the per-thread default streams apart, which share one handle.

  auto operator<=>(const WorkspaceKey&) const = default;
};

/// Memory that belongs to a graph.
struct GraphBlock {
  WorkspaceKey key;
  CUdeviceptr address;
};

struct Registry {
  std::mutex mutex;
  std::map<WorkspaceKey, Workspace> workspaces;
  std::map<unsigned long long, CUstream> side_streams;

  /// The driver's callbacks take this one, so no driver call is made under it.
  std::mutex orphans_mutex;
  std::vector<GraphBlock> orphans;
};

/// Never destroyed: the driver may release a graph while the process exits.
Registry& registry() {
  static auto* const kRegistry = new Registry;
  return *kRegistry;
}

/// A stream that is never captured, for the memory of those that are.
CUstream side_stream(unsigned long long context_id) {
  const std::scoped_lock lock(registry().mutex);
  CUstream& stream = registry().side_streams[context_id];
  if (stream == nullptr) WARPTUNE_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  return stream;
}

/// The driver calls this when a graph and all its copies are gone, on a thread that may not call the driver.
void orphan(void* block) {
  const std::unique_ptr<GraphBlock> owned(static_cast<GraphBlock*>(block));
  const std::scoped_lock lock(registry().orphans_mutex);
  registry().orphans.push_back(*owned);
}

void free_orphans(unsigned long long context_id) {
  std::vector<GraphBlock> ours;
  {
    const std::scoped_lock lock(registry().orphans_mutex);
    const auto is_ours = [&](const GraphBlock& block) { return block.key.context_id == context_id; };
    std::ranges::copy_if(registry().orphans, std::back_inserter(ours), is_ours);
    std::erase_if(registry().orphans, is_ours);
  }
  for (const GraphBlock& block : ours) {
    const CaptureExemption exemption;
    WARPTUNE_CUDA(cuMemFreeAsync, block.address, side_stream(context_id));
    const std::scoped_lock lock(registry().mutex);
    registry().workspaces.erase(block.key);
  }
}

void give_to_graph(CUgraph graph, const GraphBlock& block) {
  CUuserObject object = nullptr;
  WARPTUNE_CUDA(cuUserObjectCreate, &object, new GraphBlock(block), orphan, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  WARPTUNE_CUDA(cuGraphRetainUserObject, graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
}

/// Makes `block` hold at least `bytes`. `graph` is null outside a capture.
void grow(Block& block, size_t bytes, bool zeroed, const WorkspaceKey& key, CUstream stream, CUgraph graph) {
  if (bytes <= block.bytes) return;
  const CaptureExemption exemption;
  if (graph != nullptr) stream = side_stream(key.context_id);
  // A graph keeps its smaller blocks, which its earlier launches use. Doubling bounds what they add up to.
  Block larger{0, std::max(bytes, 2 * block.bytes)};
  WARPTUNE_CUDA(cuMemAllocAsync, &larger.address, larger.bytes, stream);
  if (zeroed) WARPTUNE_CUDA(cuMemsetD8Async, larger.address, 0, larger.bytes, stream);
  if (graph != nullptr) {
    WARPTUNE_CUDA(cuStreamSynchronize, stream);
    give_to_graph(graph, {key, larger.address});
  } else if (block.address != 0) {
    WARPTUNE_CUDA(cuMemFreeAsync, block.address, stream);
  }
  block = larger;
}

/// The graph that `stream` is being captured into, if any, and the key of its workspace.
CUgraph identify(CUstream stream, WorkspaceKey& key) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  CUgraph graph = nullptr;
  check_driver(get_capture_info(stream, &status, &key.capture_id, &graph, nullptr, nullptr), "cuStreamGetCaptureInfo");
  if (status == CU_STREAM_CAPTURE_STATUS_INVALIDATED) {
    throw DriverError(CUDA_ERROR_STREAM_CAPTURE_INVALIDATED, "the stream's capture");
  }
  if (status == CU_STREAM_CAPTURE_STATUS_NONE) {
    key.capture_id = 0;
    WARPTUNE_CUDA(cuStreamGetId, stream, &key.stream);
    return nullptr;
  }
  key.stream = reinterpret_cast<uintptr_t>(stream);
  if (stream == CU_STREAM_PER_THREAD) key.thread = std::this_thread::get_id();
  return graph;
}

}  // namespace

WorkspaceLease lease_workspace(unsigned long long context_id, CUstream stream, size_t scratch_bytes,
                               size_t counter_bytes) {
  free_orphans(context_id);
  WorkspaceKey key{context_id};
  CUgraph graph = identify(stream, key);
  Workspace* workspace = nullptr;
  {
    const std::scoped_lock lock(registry().mutex);
    workspace = &registry().workspaces[key];
  }
  std::unique_lock lock(workspace->mutex);
  grow(workspace->scratch, scratch_bytes, false, key, stream, graph);
  grow(workspace->counters, counter_bytes, true, key, stream, graph);
  return {std::move(lock), std::bit_cast<void*>(workspace->scratch.address),
          std::bit_cast<void*>(workspace->counters.address)};
}

}  // namespace warptune::launch
