// Results in the T4 format, which Kernel Tuner and KTT write.
#pragma once

#include "client/rpc/connection.h"

namespace warptune::cli {

/// Writes every trial of a stored result.
void write_t4(client::Connection& connection, const v1::Result& result, const std::string& path);

}  // namespace warptune::cli
