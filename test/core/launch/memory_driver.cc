#include "test/core/launch/memory_driver.h"

#include <cuda.h>

#include <bit>

#include "test/driver_export.h"

namespace warptune::test {

FakeGpu& fake_gpu() {
  static FakeGpu gpu;
  return gpu;
}

namespace {

uintptr_t new_handle() {
  static uintptr_t last = uintptr_t{1} << 50;
  return last += uintptr_t{1} << 32;
}

int allocate(uintptr_t* address, size_t bytes) {
  fake_gpu().allocations[*address = new_handle()] = bytes;
  return CUDA_SUCCESS;
}

int release(uintptr_t address) {
  return fake_gpu().allocations.erase(address) == 1 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUstreamCaptureStatus status_of(uintptr_t stream) {
  return stream == fake_gpu().captured_stream ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
}

}  // namespace

WARPTUNE_EXPORT(cuInit) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuThreadExchangeStreamCaptureMode) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuCtxPushCurrent_v2) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuCtxPopCurrent_v2) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuStreamGetCtx) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuStreamSynchronize) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuMemsetD8Async) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuMemcpyDtoDAsync_v2) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuFuncGetAttribute) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuGraphRetainUserObject) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuDriverGetVersion, int* version) { return give(version, 13000); }
WARPTUNE_EXPORT(cuGetErrorString, int, const char** text) { return give(text, "refused"); }
WARPTUNE_EXPORT(cuCtxGetCurrent, uintptr_t* context) { return give(context, uintptr_t{1}); }
WARPTUNE_EXPORT(cuCtxGetDevice, int* device) { return give(device, 0); }
WARPTUNE_EXPORT(cuCtxGetId, uintptr_t, uint64_t* id) { return give(id, fake_gpu().context_id); }
WARPTUNE_EXPORT(cuDeviceGetAttribute, int* value) { return give(value, fake_gpu().has_memory_pools ? 1 : 0); }

WARPTUNE_EXPORT(cuPointerGetAttribute, int* ordinal, int, uintptr_t address) {
  return fake_gpu().unmapped_addresses.contains(address) ? CUDA_ERROR_INVALID_VALUE : give(ordinal, 0);
}

WARPTUNE_EXPORT(cuMemAlloc_v2, uintptr_t* address, size_t bytes) { return allocate(address, bytes); }
WARPTUNE_EXPORT(cuMemFree_v2, uintptr_t address) { return release(address); }
WARPTUNE_EXPORT(cuMemAllocAsync, uintptr_t* address, size_t bytes) {
  return fake_gpu().has_memory_pools ? allocate(address, bytes) : CUDA_ERROR_NOT_SUPPORTED;
}
WARPTUNE_EXPORT(cuMemFreeAsync, uintptr_t address) {
  return fake_gpu().has_memory_pools ? release(address) : CUDA_ERROR_NOT_SUPPORTED;
}

WARPTUNE_EXPORT(cuStreamCreate, uintptr_t* stream) { return give(stream, new_handle()); }
WARPTUNE_EXPORT(cuStreamGetId, uintptr_t stream, uint64_t* id) { return give(id, uint64_t{stream}); }
WARPTUNE_EXPORT(cuStreamIsCapturing, uintptr_t stream, CUstreamCaptureStatus* status) {
  return give(status, status_of(stream));
}
WARPTUNE_EXPORT(cuStreamGetCaptureInfo_v2, uintptr_t stream, CUstreamCaptureStatus* status, uint64_t* id,
                uintptr_t* graph, uintptr_t** last_nodes, size_t* count) {
  if (id != nullptr) *id = *graph = fake_gpu().capture_id;
  if (last_nodes != nullptr) {
    *last_nodes = &fake_gpu().last_node;
    *count = 1;
  }
  return give(status, status_of(stream));
}
WARPTUNE_EXPORT(cuUserObjectCreate, void*, void* object, CUhostFn destroy) {
  fake_gpu().graph_destructors.emplace_back([=] { destroy(object); });
  return CUDA_SUCCESS;
}

WARPTUNE_EXPORT(cuEventCreate, uintptr_t* event) { return give(event, new_handle()); }
WARPTUNE_EXPORT(cuEventDestroy_v2, uintptr_t event) {
  fake_gpu().stream_of_event.erase(event);
  return CUDA_SUCCESS;
}
WARPTUNE_EXPORT(cuEventRecord, uintptr_t event, uintptr_t stream) {
  return give(&fake_gpu().stream_of_event[event], stream);
}
WARPTUNE_EXPORT(cuEventQuery, uintptr_t event) {
  return fake_gpu().busy_streams.contains(fake_gpu().stream_of_event.at(event)) ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS;
}
WARPTUNE_EXPORT(cuStreamWaitEvent, uintptr_t stream, uintptr_t event) {
  fake_gpu().order.push_back(std::to_string(stream) + " waits for " +
                             std::to_string(fake_gpu().stream_of_event.at(event)));
  return CUDA_SUCCESS;
}

// A function's handle is its module's.
WARPTUNE_EXPORT(cuModuleLoadData, uintptr_t* module) {
  return fake_gpu().modules_that_fit-- > 0 ? give(module, new_handle()) : CUDA_ERROR_OUT_OF_MEMORY;
}
WARPTUNE_EXPORT(cuModuleGetFunction, uintptr_t* function, uintptr_t module) { return give(function, module); }
WARPTUNE_EXPORT(cuFuncGetModule, uintptr_t* module, uintptr_t function) { return give(module, function); }
WARPTUNE_EXPORT(cuModuleGetGlobal_v2, void*, size_t* bytes) { return give(bytes, size_t{1} << 16); }

WARPTUNE_EXPORT(cuLaunchKernelEx, const CUlaunchConfig* config, uintptr_t function, uintptr_t** parameters) {
  fake_gpu().kernels.push_back({function, *parameters[0], config->numAttrs > 0});
  ++fake_gpu().last_node;
  fake_gpu().order.push_back("kernel on " + std::to_string(std::bit_cast<uintptr_t>(config->hStream)));
  return CUDA_SUCCESS;
}

}  // namespace warptune::test
