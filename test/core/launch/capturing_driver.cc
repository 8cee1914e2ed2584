#include "test/core/launch/capturing_driver.h"

#include <cuda.h>

#include <bit>

#include "test/driver_export.h"

namespace warptune::test {

Capture& capture() {
  static Capture state;
  return state;
}

WARPTUNE_EXPORT(cuInit) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuThreadExchangeStreamCaptureMode) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuModuleLoadData) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuFuncSetAttribute) { return CUDA_SUCCESS; }
WARPTUNE_EXPORT(cuGetErrorName, int, const char** name) { return give(name, "REFUSED"); }
WARPTUNE_EXPORT(cuGetErrorString, int, const char** text) { return give(text, "refused"); }
WARPTUNE_EXPORT(cuPointerGetAttribute, int* ordinal) { return give(ordinal, 0); }
WARPTUNE_EXPORT(cuCtxGetCurrent, intptr_t* context) { return give(context, intptr_t{1}); }
WARPTUNE_EXPORT(cuCtxGetDevice, int* device) { return give(device, 0); }
WARPTUNE_EXPORT(cuCtxGetId, intptr_t, uint64_t* id) { return give(id, uint64_t{1}); }
WARPTUNE_EXPORT(cuModuleGetFunction, intptr_t* function) { return give(function, intptr_t{1}); }
WARPTUNE_EXPORT(cuGraphGetNodes, intptr_t, void*, size_t* count) { return give(count, capture().nodes.size()); }

WARPTUNE_EXPORT(cuDeviceGetAttribute, int* value, CUdevice_attribute which) {
  return give(value, which == CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE ? 128 * kL2Lines : 9);
}

WARPTUNE_EXPORT(cuStreamGetCaptureInfo_v2, intptr_t stream, CUstreamCaptureStatus* status, uint64_t* id, void*,
                intptr_t** nodes, size_t* count) {
  *status = capture().id == 0 ? CU_STREAM_CAPTURE_STATUS_NONE : CU_STREAM_CAPTURE_STATUS_ACTIVE;
  if (id != nullptr) *id = capture().id;
  *nodes = capture().last_nodes.at(stream).data();
  return give(count, capture().last_nodes.at(stream).size());
}

WARPTUNE_EXPORT(cuStreamUpdateCaptureDependencies, intptr_t stream, const intptr_t* nodes, size_t count) {
  capture().last_nodes.at(stream).assign(nodes, nodes + count);
  return CUDA_SUCCESS;
}

WARPTUNE_EXPORT(cuLaunchKernelEx, const CUlaunchConfig* config, intptr_t, unsigned** parameters) {
  if (capture().refuses_launches) return CUDA_ERROR_INVALID_VALUE;
  capture().add(std::bit_cast<intptr_t>(config->hStream), *parameters[1]);
  return CUDA_SUCCESS;
}

}  // namespace warptune::test
