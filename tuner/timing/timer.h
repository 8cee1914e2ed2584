// Times launches with CUDA events around a graph that rotates over more data than L2 holds.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <span>

#include "core/launch/launcher.h"
#include "tuner/bench/tensor_set.h"

namespace warptune::tuner {

/// A timed graph aims at kGraphUs with at most kGraphLaunches, unless it has more copies. Slow launches cut it short at
/// kLongestGraphUs.
inline constexpr double kGraphUs = 1000, kLongestGraphUs = 6000, kGraphLaunches = 40;

/// What comes between two launches of a timed graph.
enum class Spacing {
  kSeparated,  ///< A small ordinary kernel, the separator, as another library's does in a model.
  kChained,    ///< Nothing, so that a launch may overlap the next.
};

/// A CUDA graph of launches that follow each other, ready to be replayed.
struct TimedGraph {
  DriverHandle<CUgraphExec> executable;
  int64_t launches;
  int64_t copies;  ///< How many copies of the tensors they use.
  Spacing spacing;

  void replay(CUstream stream) const { WARPTUNE_CUDA(cuGraphLaunch, executable.get(), stream); }
};

/// Captures what `queue` puts on the stream.
DriverHandle<CUgraph> record_graph(CUstream stream, const std::function<void()>& queue);

class Timer {
 public:
  explicit Timer(GpuContext& gpu);

  /// How many sets keep each launch from finding its data in L2. A launch that updates in place needs a set of its
  /// own, or its result could not be verified.
  [[nodiscard]] int64_t sets_for(const v1::Problem& problem) const;

  /// How much of the problem's least time is arithmetic, from 0 to 1.
  [[nodiscard]] double intensity_of(const v1::Problem& problem) const;

  /// Every candidate of a problem gets the same number of launches: about a millisecond's, and each set at least once.
  /// Only one that turns out far slower gets fewer.
  /// `launch` queues one on the set that it is given.
  TimedGraph capture(const v1::Problem& problem, int64_t sets, Spacing spacing,
                     const std::function<void(int64_t)>& launch);

  /// The time of one launch together with its separator.
  double sample_us(const TimedGraph& graph);

  /// What is left of such a sample when the time that the separators take alone is taken off.
  double without_separator(double sample_us, const TimedGraph& graph);

  /// The time of a device copy that moves the problem's bytes, half in and half out. It rotates over `memory`, which
  /// it overwrites.
  double copy_us(const v1::Problem& problem, std::span<char> memory);

  /// Whether another process takes turns on the GPU now. One that merely holds a context does not. It takes 5 ms.
  bool is_gpu_shared();

  // These two serve launches of which nothing is known in advance.

  /// `launch` queues one on the copy that it is given.
  [[nodiscard]] TimedGraph graph_of(int64_t launches, int64_t copies, Spacing spacing,
                                    const std::function<void(int64_t)>& launch) const;
  double time_us(const std::function<void()>& queue);

 private:
  struct SeparatorTime {
    double us = 0;
    std::chrono::steady_clock::time_point expiry;
  };

  double median_us(const TimedGraph& graph);
  [[nodiscard]] int64_t usual_launches(const v1::Problem& problem, int64_t sets) const;
  [[nodiscard]] double arithmetic_us(const v1::Problem& problem) const;
  [[nodiscard]] double least_us(const v1::Problem& problem) const;

  GpuContext& gpu_;
  DeviceBuffer sweep_;
  DeviceBuffer separator_data_;
  std::map<int64_t, SeparatorTime> separator_times_;  ///< They are keyed by the launches of a graph.
  DriverHandle<CUevent> start_, end_;
  DriverHandle<void*> gate_;  ///< Host memory that the GPU reads.
  unsigned release_ = 0;
};

}  // namespace warptune::tuner
