// A built-in launch as CUDA source with a host function, which nvcc builds with nothing of warptune's.
#pragma once

#include <string>

#include "warptune/v1/tuner.pb.h"

namespace warptune::cli {

struct Standalone {
  std::string name;  ///< Of the host function, and of the two files without their endings.
  std::string header;
  std::string source;
};

/// `shown` must have each kernel's source. `pedigree` is a sentence for the header.
Standalone standalone_of(const v1::ShowCandidateResponse& shown, int architecture, std::string_view pedigree);

}  // namespace warptune::cli
