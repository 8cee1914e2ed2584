#pragma once

#include <optional>
#include <string>

#include "warptune/v1/results.pb.h"

namespace warptune::client {

/// The model of the GPU that holds an address, as the server names it. It starts the driver, and makes no context.
std::string device_holding(const void* address);

/// The model of the GPU with that ordinal.
std::string device_numbered(int ordinal);

/// For a server that may not know this model: the description of such a GPU here, once one of the functions above has
/// named a GPU. Empty for a model that every server knows.
std::optional<v1::Device> description_to_send(const std::string& name);

}  // namespace warptune::client
