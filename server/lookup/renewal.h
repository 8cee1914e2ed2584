#pragma once

#include <thread>

#include "server/devices/devices.h"

namespace warptune::server {

/// Plans the stored results again that another program, compiler or device description planned. Until it has, their
/// lookups plan for themselves. The references must outlive the thread.
std::jthread renew_in_background(Store& store, const Devices& devices);

}  // namespace warptune::server
