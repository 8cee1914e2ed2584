// Waiting for a job, on a terminal.
#pragma once

#include <memory>

#include "client/rpc/connection.h"

namespace warptune::cli {

/// Makes the first Ctrl-C cancel the job that is followed. A second one ends the program.
void cancel_on_interrupt();
bool is_interrupted();

/// Shows a progress bar until the job ends, and returns its last state.
v1::Job follow_to_end(const std::shared_ptr<client::Connection>& connection, v1::Job job);

}  // namespace warptune::cli
