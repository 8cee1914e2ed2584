#include "tuner/measure/timer.h"

#include <algorithm>
#include <cmath>

#include "kernels/problem/problem.h"

namespace warptune::tuner {
namespace {

constexpr double kMostSets = 128;
constexpr double kMostLaunches = 40;
constexpr double kRotationUs = 1000;
/// Of 16-bit operands on Hopper, in a clock of an SM. It only has to size the rotation.
constexpr double kFlopsPerClock = 3000;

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

template <class Queue>
DriverHandle<CUgraph> record_graph(CUstream stream, Queue queue) {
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

}  // namespace

Timer::Timer(Workshop& workshop)
    : workshop_(workshop),
      sweep_(2 * workshop.device().l2_bytes()),
      start_(make_event()),
      end_(make_event()),
      gate_(make_gate()) {
  workshop.set_bytes(sweep_.data(), 1, sweep_.bytes());
}

int64_t Timer::sets_for(const v1::Problem& problem) const {
  const double wanted = 3 * static_cast<double>(workshop_.device().l2_bytes()) / (traffic_bytes_of(problem) + 1);
  return static_cast<int64_t>(std::clamp(std::ceil(wanted), 2.0, kMostSets));
}

Rotation Timer::capture(const v1::Problem& problem, const launch::Launcher& launcher, std::span<const TensorSet> sets,
                        const DeviceBuffer& scratch) const {
  const v1::Device& device = workshop_.device();
  const double least_us = std::max({flops_of(problem) / (kFlopsPerClock * device.sm_count() * device.sm_clock_mhz()),
                                    traffic_bytes_of(problem) / (1e3 * device.memory_gb_per_s()), 1.0});
  // One launch is enough of a product that takes many milliseconds, since L2 cannot matter to it.
  const int64_t fewest = least_us > 5 * kRotationUs ? 1 : std::ssize(sets);
  const int64_t launches = std::max(fewest, static_cast<int64_t>(std::min(kMostLaunches, kRotationUs / least_us)));

  const std::vector<double> scalars = scalars_for(problem);
  const DriverHandle<CUgraph> graph = record_graph(workshop_.stream(), [&] {
    for (int64_t n = 0; n < launches; ++n) {
      launcher.run({sets[n % sets.size()].tensors(), scalars, workshop_.stream(), scratch.data(),
                    static_cast<size_t>(scratch.bytes())});
    }
  });
  CUgraphExec executable = nullptr;
  WARPTUNE_CUDA(cuGraphInstantiateWithFlags, &executable, graph.get(), 0);
  Rotation rotation{{executable, WARPTUNE_DRIVER(cuGraphExecDestroy)}, launches};
  WARPTUNE_CUDA(cuGraphUpload, executable, workshop_.stream());
  return rotation;
}

double Timer::sample_us(const Rotation& rotation) {
  auto* gate = static_cast<volatile unsigned*>(gate_.get());
  workshop_.run("settle", workshop_.blocks_for(sweep_.bytes() / 16),
                reference::SettleArguments{sweep_.data(), sweep_.bytes(), gate, ++ticket_});
  WARPTUNE_CUDA(cuEventRecord, start_.get(), workshop_.stream());
  WARPTUNE_CUDA(cuGraphLaunch, rotation.graph.get(), workshop_.stream());
  WARPTUNE_CUDA(cuEventRecord, end_.get(), workshop_.stream());
  *gate = ticket_;
  WARPTUNE_CUDA(cuEventSynchronize, end_.get());

  // cuda.h renames this function in some releases. Every driver has this name.
  static auto* const kElapsed = launch::driver().function<CUresult(float*, CUevent, CUevent)>("cuEventElapsedTime");
  float milliseconds = 0;
  launch::check_driver(kElapsed(&milliseconds, start_.get(), end_.get()), "cuEventElapsedTime");
  return 1e3 * milliseconds / static_cast<double>(rotation.launches);
}

}  // namespace warptune::tuner
