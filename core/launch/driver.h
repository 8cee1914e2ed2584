// The CUDA driver, opened at run time.
#pragma once

#include <cuda.h>

#include "core/base/shared_library.h"
#include "warptune/error.h"

/// A function of the driver, in the version that cuda.h declares: its macros rename `name` on the way.
#define WARPTUNE_DRIVER(name) WARPTUNE_FUNCTION(::warptune::launch::driver(), decltype(name), name)

/// Calls the driver, and throws a DriverError if that fails.
#define WARPTUNE_CUDA(name, ...) ::warptune::launch::check_driver(WARPTUNE_DRIVER(name)(__VA_ARGS__), #name)

namespace warptune::launch {

class DriverError : public Error {
 public:
  DriverError(CUresult result, const char* call);

  [[nodiscard]] CUresult result() const noexcept { return result_; }

 private:
  CUresult result_;
};

/// Opens and starts the driver. Throws kFailedPrecondition if there is none, or no GPU.
const SharedLibrary& driver();

inline void check_driver(CUresult result, const char* call) {
  if (result != CUDA_SUCCESS) throw DriverError(result, call);
}

/// cuda.h gives cuStreamGetCaptureInfo different signatures in different releases. Every driver has this one.
inline CUresult get_capture_info(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id, CUgraph* graph,
                                 const CUgraphNode** last_nodes, size_t* count) {
  static auto* const kFunction = driver().function<decltype(get_capture_info)>("cuStreamGetCaptureInfo_v2");
  return kFunction(stream, status, id, graph, last_nodes, count);
}

/// The default stream's query fails while a blocking stream is captured. It is then not captured itself.
inline bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return WARPTUNE_DRIVER(cuStreamIsCapturing)(stream, &status) == CUDA_SUCCESS &&
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

/// Makes a context of a GPU current for its lifetime: the thread's own if that is on this GPU, else the primary one.
class ContextScope {
 public:
  explicit ContextScope(int ordinal);
  ~ContextScope();
  ContextScope(const ContextScope&) = delete;
  ContextScope& operator=(const ContextScope&) = delete;

  /// Unique for the life of the process, unlike a context's handle.
  [[nodiscard]] unsigned long long id() const { return id_; }

 private:
  bool pushed_ = false;
  unsigned long long id_ = 0;
};

/// Lets this thread load and allocate while a stream is being captured.
class CaptureExemption {
 public:
  CaptureExemption() { WARPTUNE_CUDA(cuThreadExchangeStreamCaptureMode, &mode_); }
  ~CaptureExemption() { WARPTUNE_DRIVER(cuThreadExchangeStreamCaptureMode)(&mode_); }
  CaptureExemption(const CaptureExemption&) = delete;
  CaptureExemption& operator=(const CaptureExemption&) = delete;

 private:
  CUstreamCaptureMode mode_ = CU_STREAM_CAPTURE_MODE_RELAXED;
};

}  // namespace warptune::launch
