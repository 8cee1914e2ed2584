// The formulas of a spec: Python expressions without attributes or imports, which the host evaluates.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/spec/value.h"

namespace warptune::spec {

/// The variables that a formula may read. A later entry hides an earlier one of the same name.
using Names = std::vector<std::pair<std::string, Value>>;

/// Every method throws kInvalidArgument for a mistake, and quotes the formula in the message.
class HostFormula {
 public:
  explicit HostFormula(std::string_view text);

  [[nodiscard]] Value operator()(const Names& names) const;
  [[nodiscard]] int64_t integer(const Names& names) const;

  /// Throws if the formula uses a name that is not among `names`, even in a branch that is never taken.
  void check_names(const Names& names) const;

  /// The variables that it may read.
  [[nodiscard]] std::set<std::string> free_names() const { return free_names_; }

  struct Evaluation;
  using Node = std::function<Value(Evaluation&)>;

 private:
  std::string error_context_;
  std::set<std::string> free_names_;
  Node root_;
};

}  // namespace warptune::spec
