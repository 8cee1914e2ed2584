// `warptune tune --space-file`, which the `warptune` program hands to warptune-worker.
#pragma once

#include <span>

namespace warptune::strategy {

/// Takes the words file=, strategy=, trials=, seed= and format=. Prints the outcome, and returns the exit status.
int run_space_file_command(std::span<char* const> arguments);

}  // namespace warptune::strategy
