#pragma once

#include <string>

namespace warptune::client {

/// The model of the GPU that holds an address, as the server names it. It starts the driver, and makes no context.
std::string device_holding(const void* address);

/// The model of the GPU with that ordinal.
std::string device_numbered(int ordinal);

}  // namespace warptune::client
