// What the A and the B of `compare` stand for.
#pragma once

#include <string>

#include "client/cli/options.h"
#include "client/cli/report.h"

namespace warptune::cli {

struct Side {
  std::string label;
  Repeated<v1::Result> results;  ///< Of problems that the filters allow.
  bool is_bench = false;         ///< A bench is about its own kernel, even where the library won.
};

/// `word` is a job's number, a database's path or a device's name. Throws kInvalidArgument or kNotFound.
Side read_side(const std::string& word, const Options& options);

}  // namespace warptune::cli
