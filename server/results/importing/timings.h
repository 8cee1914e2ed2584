#pragma once

#include "server/devices/devices.h"
#include "server/store/store.h"

namespace warptune::server {

/// Stores the times as the results of a new job, and returns its id. Throws kInvalidArgument before it stores anything.
int64_t record_timings(const v1::RecordTimingsRequest& request, const Devices& devices, Store& store);

}  // namespace warptune::server
