#pragma once

#include <string>
#include <vector>

namespace warptune {

struct ProgramOutcome {
  bool succeeded = false;
  bool was_killed = false;
  std::string output;  ///< Its stdout and stderr.
};

/// Runs a program, by its path and with no shell, to its end. Throws kFailedPrecondition if it cannot start.
ProgramOutcome run_program(std::vector<std::string> command);

}  // namespace warptune
