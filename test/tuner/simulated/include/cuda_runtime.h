// As much of CUDA's runtime as the tests' host code calls, on the simulated driver.
#pragma once

#include <cstddef>

// NOLINTBEGIN
using cudaStream_t = struct CUstream_st*;
using cudaEvent_t = struct CUevent_st*;
using cudaError_t = int;
constexpr int cudaSuccess = 0, cudaStreamNonBlocking = 1, cudaEventDisableTiming = 2;
enum cudaStreamCaptureStatus { cudaStreamCaptureStatusNone, cudaStreamCaptureStatusActive };
enum cudaMemcpyKind { cudaMemcpyDeviceToDevice };

int cudaStreamCreateWithFlags(cudaStream_t*, unsigned) __asm__("cuStreamCreate");
int cudaEventCreateWithFlags(cudaEvent_t*, unsigned) __asm__("cuEventCreate");
int cudaEventRecord(cudaEvent_t, cudaStream_t) __asm__("cuEventRecord");
int cudaStreamWaitEvent(cudaStream_t, cudaEvent_t, unsigned) __asm__("cuStreamWaitEvent");
int cudaMemsetAsync(void*, int, size_t, cudaStream_t) __asm__("cuMemsetD8Async");
int cudaMalloc(void**, size_t) __asm__("cuMemAlloc_v2");
int cudaStreamIsCapturing(cudaStream_t, cudaStreamCaptureStatus*) __asm__("cuStreamIsCapturing");
int copy_on_device(void*, const void*, size_t, cudaStream_t) __asm__("cuMemcpyDtoDAsync_v2");
inline int cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind, cudaStream_t stream) {
  return copy_on_device(to, from, bytes, stream);
}
inline int cudaGetLastError() { return 0; }
inline const char* cudaGetErrorString(int) { return "refused"; }
// NOLINTEND
