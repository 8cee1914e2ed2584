// A stand-in for the NVIDIA driver, which only records what is captured on two streams.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace warptune::test {

struct CapturedNode {
  std::vector<intptr_t> follows;
  unsigned preloaded_lines = 0;
};

/// A node's handle is its index, and so is a stream's.
struct Capture {
  uint64_t id = 0;  ///< 0 outside a capture.
  std::vector<CapturedNode> nodes;
  std::array<std::vector<intptr_t>, 2> last_nodes;
  bool refuses_launches = false;

  void add(intptr_t stream, unsigned preloaded_lines = 0) {
    nodes.push_back({last_nodes.at(stream), preloaded_lines});
    last_nodes.at(stream) = {std::ssize(nodes) - 1};
  }
};

constexpr int kL2Lines = 1000;

[[gnu::visibility("default")]] Capture& capture();

}  // namespace warptune::test
