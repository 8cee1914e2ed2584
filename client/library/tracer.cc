#include "client/library/tracer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <utility>

#include "core/base/fail.h"
#include "core/launch/describe_device.h"
#include "core/launch/gpu_state.h"

namespace warptune::client {
namespace {

/// A client has no compiler but the driver's. `sweep` reads `count` pieces of 16 bytes. `watch` reads the clock for
/// `count` nanoseconds, and stores how long that took and the longest gap.
constexpr const char* kKernels = R"(
.version 7.0
.target sm_70
.address_size 64

.visible .entry sweep(.param .u64 data, .param .u64 count) {
  .reg .u32 block, threads, thread, blocks;
  .reg .u64 base, limit, piece, step, address, low, high;
  .reg .pred is_done;
  ld.param.u64 base, [data];
  ld.param.u64 limit, [count];
  mov.u32 block, %ctaid.x;
  mov.u32 threads, %ntid.x;
  mov.u32 thread, %tid.x;
  mov.u32 blocks, %nctaid.x;
  cvt.u64.u32 piece, thread;
  mad.wide.u32 piece, block, threads, piece;
  mul.wide.u32 step, blocks, threads;
next:
  setp.ge.u64 is_done, piece, limit;
  @is_done ret;
  mad.lo.u64 address, piece, 16, base;
  ld.volatile.global.v2.b64 {low, high}, [address];
  add.u64 piece, piece, step;
  bra next;
}

.visible .entry watch(.param .u64 data, .param .u64 count) {
  .reg .u64 base, limit, start, last, now, gap, longest, span;
  .reg .pred goes_on;
  ld.param.u64 base, [data];
  ld.param.u64 limit, [count];
  mov.u64 start, %globaltimer;
  mov.u64 last, start;
  mov.u64 longest, 0;
next:
  mov.u64 now, %globaltimer;
  sub.u64 gap, now, last;
  max.u64 longest, longest, gap;
  mov.u64 last, now;
  sub.u64 span, now, start;
  setp.lt.u64 goes_on, span, limit;
  @goes_on bra next;
  st.global.v2.u64 [base], {span, longest};
  ret;
}
)";

CUdevice current_gpu() {
  CUcontext context = nullptr;
  CUdevice device = 0;
  WARPTUNE_CUDA(cuCtxGetCurrent, &context);
  if (context == nullptr)
    fail(Code::kFailedPrecondition, "this thread has used no GPU; give functions that queue work on one");
  WARPTUNE_CUDA(cuCtxGetDevice, &device);
  return device;
}

void* load_kernels() {
  CUmodule module = nullptr;
  WARPTUNE_CUDA(cuModuleLoadData, &module, kKernels);
  return module;
}

void* allocate(size_t bytes) {
  CUdeviceptr memory = 0;
  WARPTUNE_CUDA(cuMemAlloc, &memory, bytes);
  return std::bit_cast<void*>(memory);
}

}  // namespace

Tracer::Tracer()
    : gpu_(current_gpu()),
      device_(launch::describe_device(gpu_)),
      sweep_bytes_(3 * device_.l2_bytes()),
      module_(load_kernels(), [](void* module) { WARPTUNE_DRIVER(cuModuleUnload)(static_cast<CUmodule>(module)); }),
      sweep_(allocate(sweep_bytes_),
             [](void* memory) { WARPTUNE_DRIVER(cuMemFree)(std::bit_cast<CUdeviceptr>(memory)); }) {
  device_.set_driver(launch::driver_version());
  begin_sample();
  watch();
}

void Tracer::run(const char* kernel, unsigned blocks, unsigned threads, unsigned long long count) {
  CUfunction function = nullptr;
  void* data = sweep_.get();
  std::array<void*, 2> parameters = {static_cast<void*>(&data), &count};
  WARPTUNE_CUDA(cuModuleGetFunction, &function, static_cast<CUmodule>(module_.get()), kernel);
  WARPTUNE_CUDA(cuLaunchKernel, function, blocks, 1, 1, threads, 1, 1, 0, nullptr, parameters.data(), nullptr);
  WARPTUNE_CUDA(cuCtxSynchronize);
}

void Tracer::watch() {
  run("watch", 1, 1, launch::kWatchedNs);
  const std::vector<Activity> traced = recorder_.take();
  std::array<unsigned long long, 2> span_and_gap{};
  WARPTUNE_CUDA(cuMemcpyDtoH, span_and_gap.data(), std::bit_cast<CUdeviceptr>(sweep_.get()), sizeof span_and_gap);
  was_shared_ |= span_and_gap[1] > launch::kShortestTurnNs;
  if (traced.size() != 1 || traced[0].end <= traced[0].start) {
    fail(Code::kFailedPrecondition,
         "CUPTI saw {} operations where there was one; stop any profiler, and other threads' work on the GPU",
         traced.size());
  }
  // The kernel's start and end take a few microseconds beyond its span.
  const double ns_in_tick = static_cast<double>(span_and_gap[0]) / static_cast<double>(traced[0].end - traced[0].start);
  us_in_tick_ = (std::abs(ns_in_tick - 1) < 0.01 ? 1 : ns_in_tick) / 1e3;
}

void Tracer::begin_sample() {
  constexpr unsigned kThreads = 256, kBlocksOnSm = 8;
  WARPTUNE_CUDA(cuCtxSynchronize);
  run("sweep", kBlocksOnSm * device_.sm_count(), kThreads, sweep_bytes_ / 16);
  recorder_.take();
}

Tracer::Sample Tracer::end_sample() {
  WARPTUNE_CUDA(cuCtxSynchronize);
  std::vector<Activity> traced = recorder_.take();
  std::ranges::sort(traced, {}, &Activity::start);
  uint64_t busy = 0, covered = 0;
  for (const Activity& each : traced) {
    if (std::cmp_not_equal(each.device, gpu_) || each.start == 0 || each.end < each.start)
      fail(Code::kInvalidArgument,
           "it has work that is not on the current GPU, number {}; make its GPU the current one", gpu_);
    busy += std::max(each.end, covered) - std::max(each.start, covered);
    covered = std::max(each.end, covered);
  }
  return {static_cast<double>(busy) * us_in_tick_, std::ssize(traced)};
}

v1::RecordTimingsRequest Tracer::describe() {
  v1::RecordTimingsRequest described;
  *described.mutable_device() = device_;
  *described.mutable_conditions() = launch::read_conditions(launch::uuid_of(gpu_));
  begin_sample();
  watch();
  described.mutable_conditions()->set_shared(was_shared_);
  return described;
}

}  // namespace warptune::client
