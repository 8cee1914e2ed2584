// An NVIDIA driver whose GPU is the CPU. Its memory is the host's, its modules are shared objects, work runs as soon as
// it is queued unless it is captured, and time passes only by what kernels take: 10 us, and their longest sleep.
#include <cuda.h>
#include <dlfcn.h>

#include <bit>
#include <cstdlib>
#include <cstring>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "test/driver_export.h"

namespace warptune::test {

using Work = std::function<void()>;
using Graph = std::vector<Work>;

struct Stream {
  bool is_blocking;
};

struct Event {
  double time_us = 0;
  Stream* captured_on = nullptr;
};

struct Function {
  std::string name;
  unsigned (*run)(unsigned blocks, unsigned threads, void** parameters);
  size_t (*size_of_parameter)(size_t index);
};

namespace {

struct Capture {
  Stream* origin;
  Graph graph;
  std::map<Stream*, bool> forks;  ///< Whether each has work that the origin has not joined.
  bool is_invalid = false;

  [[nodiscard]] bool holds(Stream* stream) const { return stream == origin || forks.contains(stream); }
};

double now_us = 0;
std::optional<Capture> capture;

int enqueue(Stream* stream, Work work) {
  if (capture && stream == nullptr && capture->origin->is_blocking) {
    capture->is_invalid = true;
    return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
  }
  if (capture && capture->holds(stream)) {
    capture->graph.push_back(std::move(work));
    if (stream != capture->origin) capture->forks[stream] = true;
  } else {
    work();
  }
  return CUDA_SUCCESS;
}

int copy(void* to, const void* from, size_t bytes, Stream* stream) {
  return enqueue(stream, [=] { std::memcpy(to, from, bytes); });
}

int launch(const Function* function, unsigned blocks, unsigned threads, Stream* stream, void** parameters) {
  constexpr double kLaunchUs = 10;
  std::vector<std::vector<uint64_t>> values;
  for (size_t size = 0; (size = function->size_of_parameter(values.size())) > 0;) {
    const void* value = parameters[values.size()];
    std::memcpy(values.emplace_back(size / 8 + 1).data(), value, size);
  }
  return enqueue(stream, [=]() mutable {
    // These two read clocks. Nothing else shares this GPU.
    if (function->name == "watch") *std::bit_cast<uint64_t*>(values[0][0]) = 0;
    if (function->name == "watch" || function->name == "flush_and_hold") return;
    std::vector<void*> addresses(values.size());
    for (size_t n = 0; n < values.size(); ++n) addresses[n] = values[n].data();
    now_us += kLaunchUs + function->run(blocks, threads, addresses.data()) / 1e3;
  });
}

}  // namespace

WARPTUNE_EXPORT(cuInit) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuThreadExchangeStreamCaptureMode) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuCtxSynchronize) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuStreamSynchronize) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuEventSynchronize) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuGraphUpload) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuModuleUnload) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuFuncGetAttribute) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuDeviceGet) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuDeviceGetUuid) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuDeviceGetUuid_v2) { return CUDA_SUCCESS; }  // As CUDA 13 calls it.
WARPTUNE_EXPORT(cuDriverGetVersion, int* version) { return give(version, 13000); }
WARPTUNE_EXPORT(cuGetErrorString, int, const char** text) { return give(text, "refused"); }
WARPTUNE_EXPORT(cuCtxGetCurrent, intptr_t* context) { return give(context, intptr_t{1}); }
WARPTUNE_EXPORT(cuCtxGetDevice, int* device) { return give(device, 0); }
WARPTUNE_EXPORT(cuCtxGetId, intptr_t, uint64_t* id) { return give(id, uint64_t{1}); }
WARPTUNE_EXPORT(cuPointerGetAttribute, int* ordinal) { return give(ordinal, 0); }
WARPTUNE_EXPORT(cuDeviceTotalMem_v2, size_t* bytes) { return give(bytes, size_t{1} << 32); }
WARPTUNE_EXPORT(cuMemGetInfo_v2, size_t* free) { return give(free, size_t{1} << 32); }
WARPTUNE_EXPORT(cuDeviceGetName, char* name) { return give(name, 'X'); }

WARPTUNE_EXPORT(cuDeviceGetAttribute, int* value, CUdevice_attribute which) {
  static const std::map<CUdevice_attribute, int> kValues = {
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 1},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, 8},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, 96 << 10},
      {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, 96 << 10},
      {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 16 << 10},
      {CU_DEVICE_ATTRIBUTE_CLOCK_RATE, 1'000'000},
      {CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE, 1'000'000},  // With the bus, 8 GB/s.
      {CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH, 32}};
  return give(value, kValues.contains(which) ? kValues.at(which) : 0);
}

WARPTUNE_EXPORT(cuMemAlloc_v2, void** memory, size_t bytes) {
  return give(memory, std::aligned_alloc(256, bytes / 256 * 256 + 256));
}
WARPTUNE_EXPORT(cuMemHostAlloc, void** memory, size_t bytes) { return fake_cuMemAlloc_v2(memory, bytes); }
WARPTUNE_EXPORT(cuMemFree_v2, void* memory) {
  std::free(memory);
  return CUDA_SUCCESS;
}
WARPTUNE_EXPORT(cuMemFreeHost, void* memory) { return fake_cuMemFree_v2(memory); }

WARPTUNE_EXPORT(cuMemsetD8Async, void* to, unsigned char value, size_t bytes, Stream* stream) {
  return enqueue(stream, [=] {
    std::memset(to, value, bytes);
    now_us += 2;
  });
}
WARPTUNE_EXPORT(cuMemcpyHtoDAsync_v2, void* to, void* from, size_t bytes, Stream* on) {
  return copy(to, from, bytes, on);
}
WARPTUNE_EXPORT(cuMemcpyDtoHAsync_v2, void* to, void* from, size_t bytes, Stream* on) {
  return copy(to, from, bytes, on);
}
WARPTUNE_EXPORT(cuMemcpyDtoDAsync_v2, void* to, void* from, size_t bytes, Stream* on) {
  return copy(to, from, bytes, on);
}

WARPTUNE_EXPORT(cuStreamCreate, Stream** stream, unsigned flags) { return give(stream, new Stream{flags == 0}); }
WARPTUNE_EXPORT(cuStreamDestroy_v2, Stream* stream) {
  delete stream;
  return CUDA_SUCCESS;
}

WARPTUNE_EXPORT(cuEventCreate, Event** event) { return give(event, new Event); }
WARPTUNE_EXPORT(cuEventDestroy_v2, Event* event) {
  delete event;
  return CUDA_SUCCESS;
}
WARPTUNE_EXPORT(cuEventRecord, Event* event, Stream* stream) {
  return give(event, Event{now_us, capture && capture->holds(stream) ? stream : nullptr});
}
WARPTUNE_EXPORT(cuEventElapsedTime, float* ms, Event* start, Event* end) {
  return give(ms, static_cast<float>((end->time_us - start->time_us) / 1e3));
}
WARPTUNE_EXPORT(cuStreamWaitEvent, Stream* stream, Event* event) {
  if (!capture || event->captured_on == nullptr) return CUDA_SUCCESS;
  capture->forks[stream == capture->origin ? event->captured_on : stream] = false;
  return CUDA_SUCCESS;
}

WARPTUNE_EXPORT(cuStreamBeginCapture_v2, Stream* stream) {
  capture = {stream};
  return CUDA_SUCCESS;
}
WARPTUNE_EXPORT(cuStreamIsCapturing, Stream* stream, int* status) {
  return give(status, capture && capture->holds(stream) ? 1 : 0);
}
WARPTUNE_EXPORT(cuStreamGetCaptureInfo_v2, Stream* stream, int* status) {
  return give(status, capture && capture->holds(stream) ? 1 : 0);
}
WARPTUNE_EXPORT(cuStreamEndCapture, Stream*, Graph** graph) {
  if (!capture) return CUDA_ERROR_ILLEGAL_STATE;
  Capture ended = std::move(*capture);
  capture.reset();
  if (ended.is_invalid) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  for (const auto& [stream, is_unjoined] : ended.forks) {
    if (is_unjoined) return CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
  }
  return give(graph, new Graph(std::move(ended.graph)));
}
WARPTUNE_EXPORT(cuGraphInstantiateWithFlags, Graph** executable, Graph* graph) {
  return give(executable, new Graph(*graph));
}
WARPTUNE_EXPORT(cuGraphDestroy, Graph* graph) {
  delete graph;
  return CUDA_SUCCESS;
}
WARPTUNE_EXPORT(cuGraphExecDestroy, Graph* graph) { return fake_cuGraphDestroy(graph); }
WARPTUNE_EXPORT(cuGraphLaunch, Graph* graph) {
  for (const Work& work : *graph) work();
  return CUDA_SUCCESS;
}

// An image is the path of a shared object.
WARPTUNE_EXPORT(cuModuleLoadData, void** module, const char* image) {
  *module = dlopen(image, RTLD_NOW | RTLD_LOCAL);
  return *module == nullptr ? CUDA_ERROR_INVALID_IMAGE : CUDA_SUCCESS;
}
WARPTUNE_EXPORT(cuModuleGetFunction, Function** function, void* module, const char* name) {
  static std::map<std::pair<void*, std::string>, Function> functions;
  Function& found = functions[{module, name}];
  if (found.run == nullptr) {
    found = {
        name, reinterpret_cast<decltype(found.run)>(dlsym(module, (std::string("run_") + name).c_str())),
        reinterpret_cast<decltype(found.size_of_parameter)>(dlsym(module, (std::string("sizes_") + name).c_str()))};
  }
  return found.run == nullptr ? CUDA_ERROR_NOT_FOUND : give(function, &found);
}
WARPTUNE_EXPORT(cuFuncGetParamInfo, Function* function, size_t index, size_t*, size_t* size) {
  *size = function->size_of_parameter(index);
  return *size == 0 ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}
WARPTUNE_EXPORT(cuLaunchKernel, Function* function, unsigned blocks, unsigned, unsigned, unsigned threads, unsigned,
                unsigned, unsigned, Stream* stream, void** parameters) {
  return launch(function, blocks, threads, stream, parameters);
}
WARPTUNE_EXPORT(cuLaunchKernelEx, const CUlaunchConfig* config, Function* function, void** parameters) {
  return launch(function, config->gridDimX, config->blockDimX, std::bit_cast<Stream*>(config->hStream), parameters);
}

}  // namespace warptune::test
