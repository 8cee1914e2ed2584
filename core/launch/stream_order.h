// Orders a launch against other streams, for arrays that another library fills or reads on a stream of its own.
#pragma once

#include "core/launch/driver.h"

namespace warptune::launch {

/// Makes what is queued on `later` from now on wait for what is on `earlier` now. The context must be current.
/// It does nothing if only one of the two is being captured: a graph runs when its user launches it.
void order_streams(CUstream earlier, CUstream later);

/// A new event behind the work on `stream`, for await_event. Null if the stream is being captured.
CUevent event_behind(CUstream stream);

/// Sleeps until the event has happened, and destroys it. Any thread may call it.
void await_event(CUevent event);

}  // namespace warptune::launch
