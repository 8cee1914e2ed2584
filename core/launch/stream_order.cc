#include "core/launch/stream_order.h"

#include <memory>

namespace warptune::launch {
namespace {

struct DestroyEvent {
  void operator()(CUevent event) const { WARPTUNE_DRIVER(cuEventDestroy)(event); }
};
using OwnedEvent = std::unique_ptr<CUevent_st, DestroyEvent>;

OwnedEvent record_event(CUstream stream, unsigned flags) {
  CUevent event = nullptr;
  WARPTUNE_CUDA(cuEventCreate, &event, CU_EVENT_DISABLE_TIMING | flags);
  OwnedEvent owned(event);
  WARPTUNE_CUDA(cuEventRecord, event, stream);
  return owned;
}

}  // namespace

void order_streams(CUstream earlier, CUstream later) {
  if (is_capturing(earlier) != is_capturing(later)) return;
  WARPTUNE_CUDA(cuStreamWaitEvent, later, record_event(earlier, 0).get(), 0);
}

CUevent event_behind(CUstream stream) {
  return is_capturing(stream) ? nullptr : record_event(stream, CU_EVENT_BLOCKING_SYNC).release();
}

void await_event(CUevent event) {
  const OwnedEvent owned(event);
  const CaptureExemption exemption;
  WARPTUNE_CUDA(cuEventSynchronize, event);
}

}  // namespace warptune::launch
