// What the tests of expressions and of problems share.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <cstdint>
#include <sstream>
#include <string>
#include <vector>

#include "core/expr/functions.h"
#include "warptune/error.h"

namespace warptune {

/// The message of the kInvalidArgument that `action` throws.
template <class Action>
std::string refusal_of(Action action) {
  try {
    action();
  } catch (const Error& error) {
    EXPECT_EQ(error.code(), Code::kInvalidArgument) << error.what();
    return error.what();
  }
  return "(accepted)";
}

/// Runs a RapidCheck property over the same cases every time.
template <class Property>
void check_property(int cases, Property property) {
  rc::detail::TestParams params;
  params.seed = 1;
  params.maxSuccess = cases;
  const rc::detail::TestResult result = rc::detail::checkTestable(property, rc::detail::TestMetadata(), params);
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  EXPECT_TRUE(result.template is<rc::detail::SuccessResult>()) << report.str();
}

// These draw values inside a property.

/// From `low` to just below `high`.
inline int64_t draw(int64_t low, int64_t high) {
  return *rc::gen::resize(rc::kNominalSize, rc::gen::inRange(low, high));
}

template <class T>
T draw_from(const std::vector<T>& choices) {
  return choices[draw(0, std::ssize(choices))];
}

/// A tree of the epilogue's functions over these leaves.
inline v1::Expr draw_tree(const std::vector<v1::Expr>& leaves, int depth) {
  if (depth == 0 || draw(0, 5) == 0) return draw_from(leaves);
  const expr::Function& function = expr::all_functions()[draw(0, std::ssize(expr::all_functions()))];
  if (function.is_for_spaces_only()) return draw_tree(leaves, depth);
  v1::Expr tree;
  tree.mutable_call()->set_function(std::string(function.name));
  for (int i = 0; i < function.arity; ++i) *tree.mutable_call()->add_arguments() = draw_tree(leaves, depth - 1);
  return tree;
}

}  // namespace warptune
