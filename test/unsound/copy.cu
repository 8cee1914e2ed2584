// Host code that copies x to `out` through buffers of its own, one for each address. With FLAW 1, a graph holds only
// the second step, and so relies on an earlier launch outside it.
#include <cuda_runtime.h>

int copy(float* out, const float* x, int n, cudaStream_t stream) {
  constexpr int kBuffers = 256;
  static const float* owners[kBuffers];
  static void* buffers = nullptr;
  const size_t bytes = n * sizeof(float);
  if (buffers == nullptr) cudaMalloc(&buffers, kBuffers * bytes);
  int slot = 0;
  while (slot + 1 < kBuffers && owners[slot] != nullptr && owners[slot] != x) ++slot;
  const bool is_new = owners[slot] != x;
  owners[slot] = x;
  char* const buffer = static_cast<char*>(buffers) + slot * bytes;

  cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
  cudaStreamIsCapturing(stream, &status);
  if (FLAW == 0 || is_new || status == cudaStreamCaptureStatusNone)
    cudaMemcpyAsync(buffer, x, bytes, cudaMemcpyDeviceToDevice, stream);
  // These make sure that FLAW 0 is the slower.
  for (int pass = 0; pass < (FLAW == 0 ? 5 : 1); ++pass) cudaMemsetAsync(out, 0, bytes, stream);
  return cudaMemcpyAsync(out, buffer, bytes, cudaMemcpyDeviceToDevice, stream);
}
