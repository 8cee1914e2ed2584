// The problems in a file of any format that docs/workloads.md lists.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "warptune/v1/problem.pb.h"

namespace warptune::workloads {

/// The values of --tokens, --tp and --dtype, which supply what a file does not state.
struct ReadOptions {
  std::string tokens;
  std::optional<int64_t> tp;
  std::string dtype;
  /// Takes a config.json whose type is not known, and returns the JSON that warptune._models makes of it.
  std::function<std::string(const std::string&)> build_model = nullptr;
};

struct Workload {
  std::vector<v1::Problem> problems;  ///< The problems are distinct. There may be none.
  std::vector<std::string> remarks;   ///< What was skipped or assumed: "FILE:LINE: skipped: REASON".
  bool complete = true;               ///< Whether nothing was skipped.
};

/// Detects the format from the content. Throws kInvalidArgument if the file as a whole cannot be read, if an option
/// does not apply to it, or for any mistake in a file of problem lines.
Workload read_workload(std::string_view bytes, std::string_view file_name, const ReadOptions& options);

}  // namespace warptune::workloads
