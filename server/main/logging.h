#pragma once

#include <string>

namespace warptune::server {

/// Logs to stderr: as text, or as one JSON object a line with `time`, `level` and `message`. Control characters
/// are escaped, so that users' text can neither forge a line nor steer a terminal.
void start_logging(const std::string& level, bool json);

}  // namespace warptune::server
