// The formulas of a spec: Python's expressions, without attributes, imports or anything else that reaches outside.
// Epilogues have a language of their own, with no texts or lists, because they run on the GPU.
#pragma once

#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "core/spec/value.h"

namespace warptune::spec {

/// A later name hides an earlier one.
using Names = std::vector<std::pair<std::string, Value>>;

/// Everything throws kInvalidArgument, with the formula's text.
class Formula {
 public:
  explicit Formula(std::string_view text);

  [[nodiscard]] Value operator()(const Names& names) const;
  [[nodiscard]] int64_t integer(const Names& names) const;

  /// Throws if it uses a name that is not among these, even in a branch that they would not take.
  void check_names(const Names& names) const;

  struct Evaluation;
  using Node = std::function<Value(Evaluation&)>;

 private:
  std::string text_;
  std::set<std::string> free_names_;
  Node root_;
};

}  // namespace warptune::spec
