#pragma once

#include <memory>

#include "client/cli/options.h"
#include "client/rpc/connection.h"

namespace warptune::cli {

/// Submits the job of `tune` or `bench`. Unless --detach is given, waits for the job and prints its outcome.
ExitStatus submit_job(const Options& options, v1::JobKind kind);

/// Shows a progress bar until the job ends, and returns its last state.
v1::Job follow_to_end(const std::shared_ptr<client::Connection>& connection, v1::Job job);

}  // namespace warptune::cli
