// The lists of modules in a quantization_config.
#pragma once

#include <map>
#include <regex>
#include <set>
#include <string>
#include <vector>

#include "client/cli/workloads/linear_layer.h"

namespace warptune::workloads {

/// A pattern is "re:" and a regular expression for the start of a path, or else whole components of a path, in which
/// `*` stands for anything. So `mlp.gate` names a router and not gate_proj, and `layers.1` all that is in that block.
class ModulePatterns {
 public:
  /// Throws kInvalidArgument.
  void add(const std::string& pattern);

  [[nodiscard]] bool empty() const { return names_.empty() && wildcards_.empty() && expressions_.empty(); }

  /// Whether any pattern names the module. It remembers those that do.
  bool match(const ModulePaths& module);

  /// The patterns that have named no module so far.
  [[nodiscard]] const std::set<std::string>& unmatched() const { return unmatched_; }

 private:
  // Each is kept with the pattern as it was written.
  std::multimap<std::string, std::string> names_;
  std::vector<std::pair<std::string, std::string>> wildcards_;
  std::vector<std::pair<std::regex, std::string>> expressions_;
  std::set<std::string> unmatched_;
};

}  // namespace warptune::workloads
