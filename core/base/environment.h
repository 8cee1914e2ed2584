#pragma once

#include <cstdlib>
#include <string>

namespace warptune {

/// The value of an environment variable. Empty if it is not set.
inline std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace warptune
