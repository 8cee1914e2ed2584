#pragma once

#include "server/devices/devices.h"
#include "server/results/results.h"
#include "server/store/store.h"

namespace warptune::server {

/// Serves ImportResults. A result that is not valid is refused by itself, and the others are stored in one transaction.
v1::ImportResultsResponse import_results(const v1::ImportResultsRequest& request, Devices& devices,
                                         const Results& results, Store& store);

}  // namespace warptune::server
