#pragma once

#include <string>

namespace warptune::server {

/// Logs to stderr: as text, or as one JSON object a line with `time`, `level` and `message`.
void start_logging(const std::string& level, bool json);

}  // namespace warptune::server
