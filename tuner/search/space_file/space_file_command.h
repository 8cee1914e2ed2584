// `warptune tune --space-file`, which the `warptune` program hands to warptune-worker.
#pragma once

#include <span>

namespace warptune::strategy {

/// The arguments are FILE STRATEGY TRIALS SEED and `json` or `text`. Prints the outcome, and returns the exit status.
int run_space_file_command(std::span<char* const> arguments);

}  // namespace warptune::strategy
