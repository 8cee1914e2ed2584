// A stand-in for the NVIDIA driver, which keeps track of memory, events, graphs and what is launched.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

namespace warptune::test {

struct QueuedKernel {
  uintptr_t module;
  uintptr_t first_parameter;
  bool is_dependent;
};

/// A stream's handle is any number, and is its id too.
struct FakeGpu {
  uint64_t context_id = 0;
  bool has_memory_pools = true;
  std::set<uintptr_t> busy_streams;        ///< Their work has not ended.
  std::set<uintptr_t> unmapped_addresses;  ///< The driver does not know them.
  int modules_that_fit = 1000;

  uintptr_t captured_stream = 0;
  uint64_t capture_id = 0;
  uintptr_t last_node = 0;  ///< Each captured kernel makes it one more.
  std::vector<std::function<void()>> graph_destructors;

  std::map<uintptr_t, size_t> allocations;
  std::map<uintptr_t, uintptr_t> stream_of_event;
  std::vector<QueuedKernel> kernels;
  std::vector<std::string> order;  ///< "kernel on 1" and "1 waits for 2".
};

[[gnu::visibility("default")]] FakeGpu& fake_gpu();

}  // namespace warptune::test
