#pragma once

#include <string>

#include "warptune/v1/results.pb.h"

namespace warptune::server {

/// False for a custom kernel whose configurations were compared only with each other, or with nothing.
inline bool is_checked_by_reference(const v1::Result& result) {
  const std::string& reference = result.reference();
  return reference != "majority" && reference != "first" && reference != "none";
}

}  // namespace warptune::server
