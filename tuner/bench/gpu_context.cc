#include "tuner/bench/gpu_context.h"

#include <algorithm>
#include <bit>

#include "core/base/fail.h"
#include "core/launch/workspace.h"
#include "tuner/bench/gpus.h"
#include "tuner/check/device/arguments.h"
#include "tuner/check/sources.h"

namespace warptune::tuner {

DeviceBuffer::DeviceBuffer(int64_t bytes) : bytes_(bytes) {
  CUdeviceptr address = 0;
  WARPTUNE_CUDA(cuMemAlloc, &address, std::max<int64_t>(bytes, 1));
  memory_ = {std::bit_cast<void*>(address),
             [](void* memory) { return WARPTUNE_DRIVER(cuMemFree)(std::bit_cast<CUdeviceptr>(memory)); }};
}

GpuContext::GpuContext(int ordinal, jit::Compiler& compiler)
    : compiler_(compiler),
      device_(describe_gpu(ordinal).device),
      context_(ordinal),
      common_(load(common_source(device_.architecture()))) {
  CUstream stream = nullptr;
  WARPTUNE_CUDA(cuStreamCreate, &stream, CU_STREAM_NON_BLOCKING);
  stream_ = {stream, WARPTUNE_DRIVER(cuStreamDestroy)};
}

int64_t GpuContext::free_bytes() {
  size_t free = 0, total = 0;
  WARPTUNE_CUDA(cuMemGetInfo, &free, &total);
  return static_cast<int64_t>(free);
}

void GpuContext::discard_counters() const {
  WARPTUNE_CUDA(cuCtxSynchronize);
  launch::free_idle_workspaces(context_id());
}

int64_t GpuContext::blocks_for(int64_t items) const {
  return std::min<int64_t>(items / reference::kThreads + 1, int64_t{8} * device_.sm_count());
}

void GpuContext::add_checksum(std::span<const char> memory, unsigned long long* sum) {
  run("checksum", blocks_for(std::ssize(memory) / 64),
      reference::ChecksumArguments{memory.data(), std::ssize(memory) / 16 * 16, sum});
}

unsigned long long GpuContext::checksum_of(const std::vector<std::span<const char>>& regions) {
  set_bytes(checksum_.data(), 0, checksum_.bytes());
  for (const std::span<const char> region : regions) add_checksum(region, checksum_.data<unsigned long long>());
  return fetch(checksum_.data<unsigned long long>());
}

void GpuContext::set_bytes(void* to, unsigned char value, int64_t bytes) const {
  if (bytes > 0) WARPTUNE_CUDA(cuMemsetD8Async, std::bit_cast<CUdeviceptr>(to), value, bytes, stream());
}

void GpuContext::upload(void* to, const void* from, size_t bytes) const {
  if (bytes > 0) WARPTUNE_CUDA(cuMemcpyHtoDAsync, std::bit_cast<CUdeviceptr>(to), from, bytes, stream());
}

void GpuContext::copy(void* to, const void* from, size_t bytes) const {
  if (bytes > 0)
    WARPTUNE_CUDA(cuMemcpyDtoDAsync, std::bit_cast<CUdeviceptr>(to), std::bit_cast<CUdeviceptr>(from), bytes, stream());
}

void GpuContext::download(void* to, const void* from, size_t bytes) const {
  WARPTUNE_CUDA(cuMemcpyDtoHAsync, to, std::bit_cast<CUdeviceptr>(from), bytes, stream());
  WARPTUNE_CUDA(cuStreamSynchronize, stream());
}

CUmodule GpuContext::load(const jit::Source& source) {
  const std::string key = jit::key_of(source);
  if (const auto found = modules_.find(key); found != modules_.end()) return found->second.get();

  const std::shared_ptr<const jit::Cubin> cubin = compiler_.request(source, jit::Urgency::kNeeded, {}).get();
  if (cubin->image.empty()) fail(Code::kInternal, "the reference kernel did not compile: {}", cubin->defect);
  CUmodule module = nullptr;
  WARPTUNE_CUDA(cuModuleLoadData, &module, cubin->image.data());
  modules_.try_emplace(key, module, WARPTUNE_DRIVER(cuModuleUnload));
  return module;
}

void GpuContext::start(CUmodule module, const char* entry, int64_t blocks, void* arguments) const {
  if (blocks == 0) return;
  CUfunction function = nullptr;
  WARPTUNE_CUDA(cuModuleGetFunction, &function, module, entry);
  WARPTUNE_CUDA(cuLaunchKernel, function, static_cast<unsigned>(blocks), 1, 1, reference::kThreads, 1, 1, 0, stream(),
                &arguments, nullptr);
}

}  // namespace warptune::tuner
