#include "tuner/timing/timer.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "core/launch/gpu_state.h"
#include "core/problem/dtype.h"
#include "core/problem/problem.h"

namespace warptune::tuner {
namespace {

constexpr double kMostSets = 128;
constexpr int kSamplesOfMedian = 7;
constexpr int64_t kSeparatorBytes = 16 << 10;
/// The separator is timed again after this long, since clocks drift.
constexpr std::chrono::milliseconds kSeparatorTimeLife(500);
/// A launch that does nothing may seem to take less than no time. The timer cannot tell anything shorter than this.
constexpr double kResolutionUs = 0.01;
/// What an SM of Hopper reaches in a clock, with 8-bit operands and with f32 or f64. They only have to be near.
constexpr double kByteFlopsPerClock = 6000, kWideFlopsPerClock = 220;

DriverHandle<CUevent> make_event() {
  CUevent event = nullptr;
  WARPTUNE_CUDA(cuEventCreate, &event, CU_EVENT_DEFAULT);
  return {event, WARPTUNE_DRIVER(cuEventDestroy)};
}

DriverHandle<void*> make_gate() {
  void* memory = nullptr;
  WARPTUNE_CUDA(cuMemHostAlloc, &memory, sizeof(unsigned), CU_MEMHOSTALLOC_DEVICEMAP);
  *static_cast<unsigned*>(memory) = 0;
  return {memory, WARPTUNE_DRIVER(cuMemFreeHost)};
}

}  // namespace

DriverHandle<CUgraph> record_graph(CUstream stream, const std::function<void()>& queue) {
  CUgraph graph = nullptr;
  WARPTUNE_CUDA(cuStreamBeginCapture, stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  try {
    queue();
  } catch (...) {
    if (WARPTUNE_DRIVER(cuStreamEndCapture)(stream, &graph) == CUDA_SUCCESS) WARPTUNE_DRIVER(cuGraphDestroy)(graph);
    throw;
  }
  WARPTUNE_CUDA(cuStreamEndCapture, stream, &graph);
  return {graph, WARPTUNE_DRIVER(cuGraphDestroy)};
}

Timer::Timer(GpuContext& gpu)
    : gpu_(gpu),
      sweep_(2 * gpu.device().l2_bytes()),
      separator_data_(kSeparatorBytes),
      start_(make_event()),
      end_(make_event()),
      gate_(make_gate()) {
  gpu.set_bytes(sweep_.data(), 1, sweep_.bytes());
  gpu.set_bytes(separator_data_.data(), 0, separator_data_.bytes());
}

int64_t Timer::sets_for(const v1::Problem& problem) const {
  const double wanted = 3 * static_cast<double>(gpu_.device().l2_bytes()) / (traffic_bytes_of(problem) + 1);
  const auto sets = static_cast<int64_t>(std::clamp(std::ceil(wanted), 2.0, kMostSets));
  return problem.inplace().empty() ? sets : usual_launches(problem, sets);
}

double Timer::arithmetic_us(const v1::Problem& problem) const {
  const v1::DataType type = problem.tensors(0).dtype();
  const bool is_wide = type == v1::DATA_TYPE_F64 || (type == v1::DATA_TYPE_F32 && !problem.tf32());
  const double per_clock = is_wide ? kWideFlopsPerClock : kByteFlopsPerClock / dtype_bytes(type);
  return flops_of(problem) / (per_clock * gpu_.device().sm_count() * gpu_.device().sm_clock_mhz());
}

double Timer::least_us(const v1::Problem& problem) const {
  return std::max({arithmetic_us(problem), traffic_bytes_of(problem) / (1e3 * gpu_.device().memory_gb_per_s()), 1.0});
}

double Timer::intensity_of(const v1::Problem& problem) const { return arithmetic_us(problem) / least_us(problem); }

int64_t Timer::usual_launches(const v1::Problem& problem, int64_t sets) const {
  return std::max(sets, static_cast<int64_t>(std::min(kGraphLaunches, kGraphUs / least_us(problem))));
}

double Timer::copy_us(const v1::Problem& problem, std::span<char> memory) {
  const auto bytes = static_cast<int64_t>(traffic_bytes_of(problem) / 2);
  const int64_t half = (bytes + kGuardBytes - 1) / kGuardBytes * kGuardBytes;
  if (bytes == 0 || 2 * half > std::ssize(memory)) return 0;
  const int64_t places = std::min(std::ssize(memory) / (2 * half), sets_for(problem));
  const TimedGraph graph = graph_of(usual_launches(problem, places), places, Spacing::kSeparated, [&](int64_t place) {
    char* from = memory.data() + place * 2 * half;
    const int64_t pieces = (bytes + 15) / 16, per_block = int64_t{reference::kCopyPieces} * reference::kThreads;
    gpu_.run("copy", (pieces + per_block - 1) / per_block, reference::CopyArguments{from + half, from, pieces});
  });
  return without_separator(median_us(graph), graph);
}

double Timer::median_us(const TimedGraph& graph) {
  std::array<double, kSamplesOfMedian> samples{};
  for (double& sample : samples) sample = sample_us(graph);
  std::ranges::sort(samples);
  return samples[kSamplesOfMedian / 2];
}

bool Timer::is_gpu_shared() {
  auto* const stored = sweep_.data<unsigned long long>();
  gpu_.run("watch", 1, reference::WatchArguments{stored, launch::kWatchedNs});
  return gpu_.fetch(stored) > launch::kShortestTurnNs;
}

TimedGraph Timer::capture(const v1::Problem& problem, int64_t sets, Spacing spacing,
                          const std::function<void(int64_t)>& launch) {
  const int64_t usual = problem.inplace().empty() ? usual_launches(problem, sets) : sets;
  // A launch that is timed alone may have to load its kernels first, so a slow one gets a second chance.
  double affordable = 0;
  const int attempts = least_us(problem) < kLongestGraphUs ? 2 : 0;
  for (int attempt = 0; attempt < attempts && affordable < static_cast<double>(usual); ++attempt)
    affordable = kLongestGraphUs / time_us([&] { launch(0); });
  return graph_of(static_cast<int64_t>(std::clamp(affordable, 1.0, static_cast<double>(usual))), sets, spacing, launch);
}

TimedGraph Timer::graph_of(int64_t launches, int64_t copies, Spacing spacing,
                           const std::function<void(int64_t)>& launch) const {
  const DriverHandle<CUgraph> recorded = record_graph(gpu_.stream(), [&] {
    for (int64_t n = 0; n < launches; ++n) {
      if (spacing == Spacing::kSeparated)
        gpu_.run("separate", kSeparatorBytes / 16 / reference::kThreads, separator_data_.data());
      launch(n % copies);
    }
  });
  CUgraphExec executable = nullptr;
  WARPTUNE_CUDA(cuGraphInstantiateWithFlags, &executable, recorded.get(), 0);
  TimedGraph graph{{executable, WARPTUNE_DRIVER(cuGraphExecDestroy)}, launches, std::min(launches, copies), spacing};
  WARPTUNE_CUDA(cuGraphUpload, executable, gpu_.stream());
  return graph;
}

double Timer::sample_us(const TimedGraph& graph) {
  const double us = time_us([&] { graph.replay(gpu_.stream()); });
  return us / static_cast<double>(graph.launches);
}

double Timer::without_separator(double sample_us, const TimedGraph& graph) {
  if (graph.spacing == Spacing::kChained) return sample_us;
  SeparatorTime& alone = separator_times_[graph.launches];
  if (const auto now = std::chrono::steady_clock::now(); now > alone.expiry)
    alone = {median_us(graph_of(graph.launches, 1, Spacing::kSeparated, [](int64_t) {})), now + kSeparatorTimeLife};
  return std::max(sample_us - alone.us, kResolutionUs);
}

double Timer::time_us(const std::function<void()>& queue) {
  auto* gate = static_cast<volatile unsigned*>(gate_.get());
  gpu_.run("flush_and_hold", gpu_.blocks_for(sweep_.bytes() / 16),
           reference::FlushArguments{sweep_.data(), sweep_.bytes(), gate, ++release_});
  WARPTUNE_CUDA(cuEventRecord, start_.get(), gpu_.stream());
  queue();
  WARPTUNE_CUDA(cuEventRecord, end_.get(), gpu_.stream());
  *gate = release_;
  WARPTUNE_CUDA(cuEventSynchronize, end_.get());

  // cuda.h renames this function in some releases. Every driver has this name.
  static auto* const kElapsed = launch::driver().function<CUresult(float*, CUevent, CUevent)>("cuEventElapsedTime");
  float milliseconds = 0;
  launch::check_driver(kElapsed(&milliseconds, start_.get(), end_.get()), "cuEventElapsedTime");
  return 1e3 * milliseconds;
}

}  // namespace warptune::tuner
